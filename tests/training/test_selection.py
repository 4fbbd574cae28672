from collections import Counter
from pathlib import Path

import pytest

from raypad._runtime.options import read_yaml
from raypad._training.options import Recipe
from raypad._training.selection import select
from raypad.errors import InputError
from tests.support.data import grey_rows, write_dataset

CONFIGS = Path(__file__).parents[2] / "configs"


def split(tmp_path, rows, **options):
    """The rows that train, and those that validate."""
    selection = select(Recipe(dataset=write_dataset(tmp_path / "d", rows, shards=1), **options))
    training = [rows[example.row] for example in selection.train[0]]
    validation = [rows[example.row] for example in selection.validation[0]]
    return training, validation


def subjects(rows):
    return {row["subject"] for row in rows}


def rows_with_a_split():
    """Eight each to train, to validate and to test."""
    return [row | {"split": ("Train", "val", "test")[index // 8]} for index, row in enumerate(grey_rows(24))]


def test_fifteen_percent_of_subjects_validate_and_none_is_on_both_sides(tmp_path):
    training, validation = split(tmp_path, grey_rows(240))
    assert len(subjects(training)) == 102
    assert len(subjects(validation)) == 18
    assert not subjects(training) & subjects(validation)


def test_the_seed_chooses_the_subjects_that_validate(tmp_path):
    _, validation = split(tmp_path, grey_rows(240))
    _, other_validation = split(tmp_path, grey_rows(240), seed=1)
    assert subjects(other_validation) != subjects(validation)


def test_the_split_column_is_followed_and_test_rows_are_left_alone(tmp_path):
    rows = rows_with_a_split()
    assert split(tmp_path, rows) == (rows[:8], rows[8:16])


def test_a_subject_on_both_sides_is_refused(tmp_path):
    rows = rows_with_a_split()
    rows[0]["split"] = "val"
    with pytest.raises(InputError, match="1 subject on both sides: '0'"):
        split(tmp_path, rows)


def test_attacks_alone_are_refused(tmp_path):
    with pytest.raises(InputError, match="both bona fide and attacks"):
        split(tmp_path, grey_rows(40), take={"d": ["print"]})


def test_where_means_what_it_does_in_evaluate(tmp_path):
    where = {"country": ["chl", " MEX"], "label": ["Bona Fide", "print"]}
    training, validation = split(tmp_path, grey_rows(120), where=where)
    assert {row["country"] for row in training + validation} == {"CHL", "MEX"}
    assert {row["label"] for row in training + validation} == {"bona_fide", "print"}


@pytest.mark.parametrize(
    ("number", "totals"),
    [
        (1, {"bona_fide": 20, "print": 40, "screen": 20}),
        (2, {"bona_fide": 20, "composite": 20, "print": 40}),
        (3, {"bona_fide": 20, "composite": 20, "print": 80, "screen": 20}),
    ],
)
def test_each_baseline_takes_its_labels_from_its_datasets(tmp_path, number, totals):
    labels = {
        "private": ["bona_fide", "print", "pvc", "screen"],
        "midv500": ["specimen"],
        "midv_holo": ["bona_fide", "copy_without_holo", "photo_replacement"],
    }
    config = read_yaml((CONFIGS / f"baseline{number}.yaml").read_text(), "")
    datasets = {}
    for name in config["dataset"]:
        rows = grey_rows(20 * len(labels[name]), prefix=name, labels=labels[name])
        datasets[name] = write_dataset(tmp_path / name, rows)

    selection = select(Recipe(dataset=datasets, take=config["take"]))

    counts = Counter()
    for examples in [*selection.train.values(), *selection.validation.values()]:
        counts.update(selection.classes[example.target] for example in examples)
    assert counts == totals
    assert list(selection.classes) == list(totals)
