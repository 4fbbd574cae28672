"""Repeated filenames among scores that carry their own labels."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raypad._datasets import tables
from raypad._reduction import prepare, repeats
from raypad.metrics import MetricsConfig, metrics


def result_for(filenames, folder, **options):
    """The rows alternate between bona fide and print."""
    rows = np.arange(len(filenames))
    table = pa.table({"filename": filenames, "score": rows, "label": np.where(rows % 2, "print", "real")})
    pq.write_table(table, folder / "scores.parquet", row_group_size=4)
    (result,) = metrics(MetricsConfig(scores=folder / "scores.parquet", bootstrap=0, **options)).results
    return result


@pytest.mark.parametrize("part_rows", [4, 1000])
def test_repeats_are_named_wherever_they_lie_and_each_row_counts(tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(tables, "PART_ROWS", part_rows)
    filenames = [f"{number}.jpg" for number in (*range(20), 3, 19, 3)]
    result = result_for(filenames, tmp_path)
    assert result.images.repeated == 2
    assert result.images.total == 23
    (note,) = result.notes
    assert note.startswith("2 filenames repeated, each row counted as an image: '19.jpg', '3.jpg'.")
    assert "--per filename" in note


@pytest.mark.parametrize(
    "spellings",
    [
        ["a/b.jpg", "a\\b.jpg"],
        ["b.jpg", "./b.jpg"],
        ["b.jpg", " b.jpg"],
        ["b.jpg", "b.jpg\t"],
        ["\N{LATIN SMALL LETTER E WITH ACUTE}.jpg", "e\N{COMBINING ACUTE ACCENT}.jpg"],
    ],
)
def test_two_spellings_of_one_filename_are_a_repeat(tmp_path, spellings):
    assert result_for(spellings, tmp_path).images.repeated == 1


@pytest.mark.parametrize("nameless", ["", None])
def test_rows_without_a_filename_repeat_nothing(tmp_path, nameless):
    assert result_for(["a.jpg", nameless, nameless], tmp_path).images.repeated == 0


def test_rows_that_where_leaves_out_are_checked_too(tmp_path):
    result = result_for(["a.jpg", "a.jpg", "b.jpg"], tmp_path, where="label=0")
    assert result.images.total == 2
    assert result.images.repeated == 1


def test_names_that_only_share_a_hash_are_no_repeat(tmp_path, monkeypatch):
    for module in (prepare, repeats):
        monkeypatch.setattr(module, "hashes", lambda text: np.zeros(len(text), np.uint64))
    assert result_for(["a.jpg", "b.jpg", "c.jpg"], tmp_path).images.repeated == 0
