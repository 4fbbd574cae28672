import pyarrow as pa
import pytest

from raypad._datasets import tables
from raypad._reduction.compare import of_table
from raypad._reporting import crop_table
from raypad._store.score_tables import CONFIDENCE_COLUMN
from raypad.results import CropCounts


def table_of(*groups):
    """Each group is a label, and how many of its crops are sure, doubtful and not found."""
    rows = []
    for label, sure, doubtful, not_found in groups:
        for count, confidence in ((sure, 0.9), (doubtful, 0.3), (not_found, 0.0)):
            rows += [{"label": label, "whole_frame": confidence < 0.5, CONFIDENCE_COLUMN: confidence}] * count
    return pa.Table.from_pylist(rows).append_column("score", pa.array(range(len(rows)), pa.float64()))


def test_crops_are_counted_by_label_across_parts_and_spellings(monkeypatch):
    monkeypatch.setattr(tables, "PART_ROWS", 4)
    result = of_table(table_of(("print", 1, 2, 3), ("real", 4, 1, 0), ("Bona Fide", 1, 0, 1)))
    assert result.images.crops == {
        "bona_fide": CropCounts(total=7, doubtful=1, not_found=1),
        "print": CropCounts(total=6, doubtful=2, not_found=3),
    }
    assert result.images.whole_frame == 7
    assert "doubtful in 3 images, so the whole frame was scored. By label: bona fide 1 of 7" in " ".join(result.notes)


def test_scores_from_before_there_was_a_confidence_count_as_not_found():
    result = of_table(table_of(("real", 2, 0, 0), ("print", 1, 0, 1)).drop_columns(CONFIDENCE_COLUMN))
    assert result.images.crops["print"] == CropCounts(total=2, not_found=1)


@pytest.mark.parametrize(
    ("groups", "warning"),
    [
        ([("real", 99, 1, 0), ("print", 99, 1, 0), ("screen", 70, 20, 10)], "30% of screen images and 1% of bona"),
        ([("real", 70, 0, 30), ("print", 100, 0, 0)], "0% of print images and 30% of bona"),
        ([("real", 60, 0, 0), *((label, 8, 2, 0) for label in ("print", "screen", "paper", "mask"))], "20% of attacks"),
        ([("real", 9, 0, 0), ("print", 7, 2, 0)], None),  # Too few to tell.
        ([("real", 2000, 0, 0), ("print", 1960, 40, 0)], None),  # Too small a gap to use.
    ],
)
def test_a_finder_that_fails_clearly_more_on_one_class_is_a_warning(groups, warning):
    notes = [note for note in of_table(table_of(*groups)).notes if "The card finder fails" in note]
    assert [warning in note for note in notes] == ([True] if warning else [])


def test_the_table_has_a_row_for_each_label_of_a_model_that_aligns():
    images = table_of(("real", 3, 1, 0), ("print", 1, 0, 1))
    table = crop_table.whole_frames([of_table(images), of_table(images.select(["label", "score"]))])
    assert [[field.small_print for field in row[2:]] for row in table.rows] == [
        ["1 of 4", "0 of 4"],
        ["0 of 2", "1 of 2"],
    ]
