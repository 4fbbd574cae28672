import numpy as np
import pytest

from raypad._metrics.hashing import mix
from raypad._metrics.shortcuts import Images, auc, predictions, sample_rows


def images_of(is_attack, subjects):
    is_attack = np.asarray(is_attack, bool)
    return Images(is_attack, mix(np.asarray(subjects, np.uint64)), is_attack.astype(np.uint64))


def predicted(values, is_attack, subjects):
    return predictions({"cue": [np.asarray(values, float)]}, images_of(is_attack, subjects), false_alarms=0.01)["cue"]


def test_ties_count_half_in_the_auc():
    assert auc(np.array([0, 1, 1, 2]), np.array([False, False, True, True])) == 0.875


def test_a_shortcut_need_not_be_monotone():
    widths = np.resize([640, 1280, 1920], 60)
    assert predicted(widths, widths == 1280, range(60)) == (1.0, True)


def test_the_auc_is_close_to_that_of_the_population():
    is_attack = np.arange(2000) % 2
    values = np.random.default_rng(0).normal(size=2000) + is_attack
    assert predicted(values, is_attack, range(2000)) == (pytest.approx(0.760, abs=0.025), True)


def test_what_only_recognises_a_subject_is_no_shortcut():
    subjects = np.repeat(range(30), 20)
    widths = np.random.default_rng(0).permutation(30)[subjects]
    assert not predicted(widths, subjects % 2, subjects).beats_chance
    assert predicted(widths, subjects % 2, range(600)).auc > 0.9


def test_a_shortcut_within_subjects_is_found():
    is_attack = np.arange(200) % 2
    assert predicted(is_attack, is_attack, np.repeat(range(10), 20)) == (1.0, True)


def test_six_subjects_are_too_few_to_tell():
    subjects = np.repeat(range(6), 100)
    assert predicted(subjects % 2, subjects % 2, subjects).beats_chance is None


@pytest.mark.parametrize(("subjects", "frames", "captures"), [(14, 1, 1), (14, 20, 1), (8, 10, 2)])
def test_shuffled_labels_beat_chance_no_more_often_than_is_allowed(subjects, frames, captures):
    """With 20% allowed, a wrong shuffle shows in few sets. Shuffling single frames would flag over half."""
    random = np.random.default_rng(0)
    flagged = 0
    for _ in range(60):
        is_attack = np.repeat(random.permutation(subjects * captures) % 2, frames)
        cues = {name: [np.repeat(random.integers(3, size=subjects * captures), frames) * 1.0] for name in "abc"}
        images = images_of(is_attack, np.repeat(range(subjects), captures * frames))
        flagged += any(cue.beats_chance for cue in predictions(cues, images, false_alarms=0.2).values())
    assert flagged <= 12


def test_a_sample_keeps_the_rare_class_and_every_subject():
    images = images_of(np.arange(10_000) < 30, [*range(30), *np.resize(range(30, 80), 9970)])
    sample = images.take(sample_rows(images, most_per_class=200))
    assert (sample.is_attack.sum(), (~sample.is_attack).sum()) == (30, 200)
    assert len(set(sample.subjects)) >= 70
