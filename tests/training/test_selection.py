from pathlib import Path

import numpy as np
import pytest

from raypad._images.augmentation import CHANCES, augmented
from raypad._runtime.options import read_yaml
from raypad._training.options import Recipe
from raypad._training.selection import select
from raypad.errors import InputError
from tests.support.data import grey_rows, write_dataset


def sides(tmp_path, rows, **options):
    chosen = select(Recipe(dataset=write_dataset(tmp_path / "d", rows, shards=1), **options))
    return [[rows[each.row] for each in side[0]] for side in (chosen.train, chosen.validation)]


def test_fifteen_percent_of_subjects_validate_and_none_is_on_both_sides(tmp_path):
    train, validation = ({row["subject"] for row in side} for side in sides(tmp_path, grey_rows(240)))
    assert (len(train), len(validation), train & validation) == (102, 18, set())
    assert {row["subject"] for row in sides(tmp_path, grey_rows(240), seed=1)[1]} != validation


def test_the_split_column_is_followed_and_test_rows_are_left_alone(tmp_path):
    rows = [row | {"split": ("Train", "val", "test")[at // 8]} for at, row in enumerate(grey_rows(24))]
    assert sides(tmp_path, rows) == [rows[:8], rows[8:16]]
    rows[0]["split"] = "val"
    with pytest.raises(InputError, match="1 subject on both sides: '0'"):
        sides(tmp_path, rows)


def test_attacks_alone_are_refused(tmp_path):
    with pytest.raises(InputError, match="both bona fide and attacks"):
        sides(tmp_path, grey_rows(40), take={"d": ["print"]})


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
    config = read_yaml((Path(__file__).parents[2] / "configs" / f"baseline{number}.yaml").read_text(), "")
    datasets = {
        name: write_dataset(tmp_path / name, grey_rows(20 * len(labels[name]), prefix=name, labels=labels[name]))
        for name in config["dataset"]
    }
    chosen = select(Recipe(dataset=datasets, take=config["take"]))
    targets = [each.target for side in (chosen.train, chosen.validation) for of in side.values() for each in of]
    assert dict(zip(chosen.classes, np.bincount(targets).tolist(), strict=True)) == totals


def test_all_seven_augmentations_change_an_image_and_follow_their_seed():
    image = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    original = image.copy()
    assert len(CHANCES) == 7
    for change in CHANCES:
        changed = change(image, np.random.default_rng(1))
        assert (changed.shape, changed.dtype, np.array_equal(changed, image)) == (image.shape, np.uint8, False), change
    assert np.array_equal(image, original)
    assert all(
        np.array_equal(augmented(image, np.random.default_rng(n)), augmented(image, np.random.default_rng(n)))
        for n in range(20)
    )
    assert len({augmented(image, np.random.default_rng(n)).tobytes() for n in range(20)}) > 10
