"""What a result says of its labels and scores, and the shapes that `rates()` takes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from raypad._reduction.compare import of_table
from raypad._reduction.label_join import LabelJoin, open_labels
from raypad._reduction.request import request_from
from raypad._runtime.options import RateOptions, TableReading
from raypad.errors import InputError
from raypad.metrics import rates


def quick(*arguments, **options):
    return rates(*arguments, bootstrap=0, **options)


def readings(result):
    return [(reading.written, reading.label, reading.count) for reading in result.labels]


def test_each_spelling_is_counted_with_its_meaning():
    result = quick(range(6), ["Real", "live", "live", None, "Paper", "screen"], label_map=["paper=print", "=real"])
    assert readings(result) == [
        ("", "bona_fide", 1),
        ("Real", "bona_fide", 1),
        ("live", "bona_fide", 2),
        ("Paper", "print", 1),
        ("screen", "screen", 1),
    ]
    assert result.notes == []


def test_bare_numbers_get_a_note_until_they_are_mapped():
    (note,) = quick([1, 2], [0, 1]).notes
    assert "--label-map 1=bona_fide" in note
    assert quick([1, 2], ["1.0", "0.0"], label_map={"1": "real", "0": "print"}).notes == []


def test_options_that_match_nothing_are_named():
    table = {"score": [1, 2, 3], "label": ["real", "print", "print"], "split": ["test", "test", "train"]}
    result = quick(table, label_map=["paper=print"], where=["split!=train", "split!=vall"])
    of_map, of_where = result.notes
    assert "'paper=print' matches no label" in of_map
    assert "'split!=vall'" in of_where
    assert result.images.total == 2
    assert "where:split!=train;split!=vall" in result.signature


class AsIngested:
    def apply(self, scores, workers):
        return replace(scores, ingested=True, perturbation="jpeg=50")


def test_a_doubtful_label_of_a_dataset_is_warned_of_but_one_of_the_labels_is_refused(tmp_path):
    filenames = pa.array(["a", "b", "c"], pa.large_string())
    table = {"filename": filenames, "score": [1.0, 2.0, 3.0], "label": ["real", "non-spoof", "print"]}
    request = request_from(RateOptions(bootstrap=0), ["model"])
    result = of_table(table, request=request, transforms=[AsIngested()])
    assert result.overall.labels == {"bona_fide": 1, "non-spoof": 1, "print": 1}
    assert "may mean bona fide: 'non-spoof'" in result.notes[0]
    assert result.perturbation == "jpeg=50"

    (tmp_path / "l.csv").write_text("filename,label\na,pristine\n")
    join = LabelJoin.of(open_labels(str(tmp_path / "l.csv"), TableReading()), request, complete=False, shared=False)
    with pytest.raises(InputError, match=r"l\.csv: The label 'pristine'"):
        of_table(table, request=request, transforms=[AsIngested(), join])


def test_reversed_scores_are_told_from_attacks_that_beat_the_model():
    labels = ["real"] * 2 + ["print"] + ["deepfake"] * 3
    reversed_warning = quick([5, 6, 1, 2, 3, 4], labels).overall.notes[0]
    assert "look reversed" in reversed_warning
    assert "--label-map" in reversed_warning
    beaten_warning = quick([5, 6, 9, 2, 3, 4], labels).overall.notes[0]
    assert "tells 'print' from bona fide, but finds 'deepfake' less suspect" in beaten_warning
    assert "higher" not in beaten_warning
    near_chance = quick(range(24), ["print", "real"] * 12).overall.notes[0]
    assert near_chance == "AUC is 0.458: on these images, the model is no better than chance."
    of_known_direction = quick([[0.1, 0.9], [0.8, 0.2]], ["real", "print"], probability=["real", "print"]).overall.notes
    assert "worse than chance" in of_known_direction[0]


@pytest.mark.parametrize(
    ("scores", "higher", "start"),
    [
        ([0.2, 1, 1, 1], "attack", "75% of the scores tie at 1.0 across both classes (1 bona fide, 2 attacks)"),
        ([1, 0, 0, 0.3], "bona_fide", "50% of the scores tie at 0.0 across both classes (1 bona fide, 1 attack)"),
        ([0, 0, 1, 1], "attack", None),
        ([-3, 1, 1, 1], "attack", None),
    ],
)
def test_probabilities_that_tie_across_classes_get_a_note(scores, higher, start):
    notes = quick(scores, ["real", "real", "print", "print"], higher=higher).notes
    assert [note.partition(". No")[0] for note in notes] == ([start] if start else [])


KINDS = {
    "score": range(6),
    "label": ["real", "real", "real", "fake", "fake", "fake"],
    "kind": ["none", None, "print", "Print", "replay", None],
}


def test_a_species_column_divides_the_attacks_only():
    result = quick(KINDS, species="kind")
    assert result.overall.labels == {"bona_fide": 3, "fake": 1, "print": 1, "replay": 1}
    assert "disagree on 1 row" in result.notes[0]
    assert "species:kind" in result.signature


def test_a_species_column_shows_up_labels_that_are_the_wrong_way_round():
    with pytest.raises(InputError, match="--label-map '1=bona_fide'"):
        quick({"score": [1, 2], "label": [1, 0], "kind": ["live", "print"]}, species="kind")


def test_a_breakdown_by_species_offers_the_option():
    (note,) = quick({"score": [1, 2], "label": ["real", "fake"], "kind": ["none", "print"]}, by="kind").notes
    assert "--species kind" in note


@pytest.mark.parametrize("as_column", [lambda values: np.array(values)[:, None], lambda values: [[v] for v in values]])
def test_a_column_vector_is_one_value_for_each_image(as_column):
    assert quick(as_column([0.1, 0.9]), as_column(["real", "print"])).overall.pooled.eer == 0


def test_class_probabilities_stay_apart_where_their_sum_rounds_to_one():
    probabilities = np.array([[0.4, 1e-20, 0.6], [0.5, 1e-30, 0.5], [1, 0, 0], [0, 1, 0], [0, 0, 0]])
    labels = ["real", "print", "print", "real", "print"]
    result = quick(probabilities, labels, probability=["print", "real", "screen"])
    assert result.overall.pooled.eer == 0
    assert result.thresholds["eer"].value == pytest.approx(30 * np.log(10))
    assert result.images.failed == 1


@pytest.mark.parametrize(
    ("scores", "options", "words"),
    [
        ([[0.1, 0.9], [0.8, 0.2]], {}, r"shape \(2, 2\).*probability="),
        ([[0.1, 0.9], [0.8, 0.2]], {"probability": ["real", "print", "screen"]}, "names 3 classes"),
        ([[0.1, 0.9], [0.8, 0.2]], {"probability": ["print", "screen"]}, "the column of bona fide"),
        ([[0.1, 0.9], [0.8, 0.2]], {"probability": ["real", "print"], "higher": "bona_fide"}, "Leave --higher out"),
        ([[-1.5, 0.9], [0.8, 0.2]], {"probability": ["real", "print"]}, "-1.5, which is no probability"),
    ],
)
def test_an_array_with_several_columns_is_not_guessed_at(scores, options, words):
    with pytest.raises(InputError, match=words):
        quick(scores, ["real", "print"], **options)
