import random

import pytest

from raypad._crossval.folds import cut_folds
from raypad._crossval.images import Image
from raypad.errors import InputError

LABELS = ("bona_fide", "print", "screen")


def image(subject, label, value, *, digest=None, testing_only=False):
    name = f"{subject}-{label}-{value}"
    return Image("d", name, digest or name, label, str(subject), value, testing_only)


def cards(subjects, value=None, labels=LABELS):
    """Each subject has every label. With no `value`, the label is what is held out."""
    return [image(subject, label, label if value is None else value) for subject in subjects for label in labels]


def cut(images, *, chosen=(), seed=0):
    """By value held out: the training images, the test images and the notes."""
    folds = cut_folds(images, "country", chosen=chosen, test_share=0.3, seed=seed)
    return {
        fold.held_out: ([images[position] for position in fold.training], list(fold.test), " ".join(fold.notes))
        for fold in folds
    }


def subjects(images):
    return {image.subject for image in images}


@pytest.mark.parametrize("seed", range(30))
def test_no_subject_file_or_held_out_value_is_on_both_sides(seed):
    draw = random.Random(seed)
    images = []
    for _ in range(150):
        label = draw.choice(LABELS)
        value = label if seed % 2 else draw.choice(["CHL", "MEX", "PAN", ""])
        digest = str(draw.randrange(400))
        images.append(image(draw.randrange(50), label, value, digest=digest, testing_only=draw.random() < seed / 200))

    for value, (training, test, _) in cut(images, seed=seed).items():
        assert training
        assert test
        assert not subjects(training) & subjects(test)
        assert not {image.digest for image in training} & {image.digest for image in test}
        assert not any(image.value == value or image.is_for_testing_only for image in training)
        assert {image.value for image in test} <= {value, "bona_fide"}


def test_a_value_with_subjects_of_its_own_is_tested_whole_on_all_the_rest():
    chile, mexico = cards(range(5), "CHL"), cards(range(5, 9), "MEX")
    assert cut(chile + mexico) == {"CHL": (mexico, chile, ""), "MEX": (chile, mexico, "")}


def test_each_species_is_tested_against_the_bona_fide_images_of_the_same_test_subjects():
    folds = cut(cards(range(20)))

    assert list(folds) == ["print", "screen"]
    training, test, notes = folds["print"]
    assert set(test) == set(cards(subjects(test), labels=("bona_fide", "print")))
    assert set(training) == set(cards(subjects(training), labels=("bona_fide", "screen")))
    assert (len(subjects(test)), len(subjects(training))) == (6, 14)
    assert "the test took 6 and the training 14" in notes
    assert subjects(folds["screen"][1]) == subjects(test)
    assert subjects(cut(cards(range(20)), seed=1)["print"][1]) != subjects(test)


def test_a_split_column_names_the_test_subjects():
    images = [card._replace(is_for_testing_only=card.subject in ("3", "4")) for card in cards(range(20))]
    training, test, _ = cut(images)["print"]
    assert subjects(test) == {"3", "4"}
    assert len(subjects(training)) == 18


@pytest.mark.parametrize("of_bona_fide", ["", "none"])
def test_a_column_that_describes_only_attacks_is_held_out_like_the_label(of_bona_fide):
    images = cards(range(10), of_bona_fide, ["bona_fide"])
    images += cards(range(10, 14), "inkjet", ["print"]) + cards(range(14, 18), "laser", ["print"])
    folds = cut(images)
    assert list(folds) == ["inkjet", "laser"]
    assert sorted(image.value for image in folds["laser"][1]) == sorted([of_bona_fide] * 3 + ["laser"] * 4)


def test_a_copy_of_a_test_image_leaves_the_training_and_not_the_test():
    chile, mexico = cards(range(3), "CHL"), cards(range(3, 6), "MEX")
    copy = image(9, "print", "MEX", digest=chile[1].digest)
    training, test, notes = cut([*chile, *mexico, copy])["CHL"]
    assert (training, test) == (mexico, chile)
    assert "left out 1 file" in notes


def test_images_with_no_value_only_train():
    chile, unknown = cards(range(3), "CHL"), cards(range(3, 5), "")
    assert cut(chile + unknown) == {"CHL": (unknown, chile, "No fold tests the 6 images with no country.")}


def test_test_images_with_no_subject_are_warned_of():
    nameless = [card._replace(has_subject=False) for card in cards(range(3), "CHL")]
    folds = cut(nameless + cards(range(3, 6), "MEX"))
    assert "no subject" in folds["CHL"][2]
    assert not folds["MEX"][2]


def test_a_single_value_or_species_is_refused():
    with pytest.raises(InputError, match="only 'CHL'"):
        cut(cards(range(4), "CHL"))
    with pytest.raises(InputError, match="only 'print'"):
        cut(cards(range(4), labels=("bona_fide", "print")))


def test_of_very_many_values_some_must_be_chosen():
    images = [card for number in range(101) for card in cards([number], f"Design {number}")]
    with pytest.raises(InputError, match="101 models"):
        cut(images)
    assert list(cut(images, chosen=["design 7"])) == ["Design 7"]
    with pytest.raises(InputError, match="--fold cannot be 'x'"):
        cut(images, chosen=["x"])
