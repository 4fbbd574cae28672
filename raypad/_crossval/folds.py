"""Which images each fold trains on, and which it is tested on. No subject and no file is on both sides."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from raypad._crossval.images import Image
from raypad._datasets.labels import BONA_FIDE
from raypad._runtime import files
from raypad._runtime.console import counted, some
from raypad._runtime.text import folded
from raypad.errors import InputError

# Each fold is a training. With more values than this, the column is likelier a mistake.
_MOST_FOLDS = 100


@dataclass(frozen=True)
class FoldImages:
    """`training` holds positions among all images, those that will validate included.

    `training_fingerprint` stands for what those images hold, wherever they lie.
    """

    held_out: str
    training: Sequence[int]
    training_fingerprint: str
    test: Sequence[Image]
    notes: Sequence[str]


def cut_folds(
    images: Sequence[Image], column: str, *, chosen: Sequence[str], test_share: float, seed: int
) -> list[FoldImages]:
    """One for each of the `chosen` values, or else for each value that there is."""
    of_attacks = _describes_attacks_only(images)
    values = sorted({image.value for image in images if not (of_attacks and _is_bona_fide(image))} - {""})
    if not values or (len(values) == 1 and not _others_can_train(images, of_attacks=of_attacks)):
        found = f"only {values[0]!r}" if values else "none"
        raise InputError(
            f"--hold-out {column} needs a value to test on and another to train on, and the images have {found}. "
            "Add a dataset, or hold out another column."
        )
    if chosen:
        values = _chosen_values(chosen, values)
    elif len(values) > _MOST_FOLDS:
        raise InputError(
            f"--hold-out {column} would train {len(values):,} models, one for each value. "
            "Hold out a column with fewer values, or name the values with --fold."
        )

    # All folds draw their test subjects in this order, so they share as many as they can.
    subjects = sorted({image.subject for image in images}, key=lambda name: files.fingerprint("test", seed, name))
    cutter = _FoldCutter(images, column, subjects, test_share, shares_bona_fide=of_attacks)
    return [cutter.cut(value) for value in values]


def _is_bona_fide(image: Image) -> bool:
    return image.class_name == BONA_FIDE


def _describes_attacks_only(images: Sequence[Image]) -> bool:
    """As the label does, or a column of printers: all bona fide images have no value, or one that no attack has."""
    of_bona_fide = {image.value for image in images if _is_bona_fide(image)}
    of_attacks = {image.value for image in images if not _is_bona_fide(image)}
    of_bona_fide.discard("")
    return len(of_bona_fide) <= 1 and of_bona_fide.isdisjoint(of_attacks)


def _others_can_train(images: Sequence[Image], *, of_attacks: bool) -> bool:
    """Whether there are images with no value, apart from the bona fide ones that every fold shares."""
    return any(not image.value for image in images if not (of_attacks and _is_bona_fide(image)))


def _chosen_values(chosen: Sequence[str], values: Sequence[str]) -> list[str]:
    for name in chosen:
        if folded(name) not in map(folded, values):
            raise InputError(f"--fold cannot be {name!r}. Give one of {some(values, len(values), most=30)}.")
    return [value for value in values if folded(value) in map(folded, chosen)]


@dataclass(frozen=True)
class _FoldCutter:
    """If the folds share the bona fide images, each of these may be on either side."""

    images: Sequence[Image]
    column: str
    subjects: Sequence[str]
    test_share: float
    shares_bona_fide: bool

    def cut(self, value: str) -> FoldImages:
        may_test = [image for image in self.images if image.value == value or self._is_shared(image)]
        may_train = {
            position: image
            for position, image in enumerate(self.images)
            if image.value != value and not image.is_for_testing_only
        }
        spanning = {image.subject for image in may_test} & {image.subject for image in may_train.values()}
        tested = self._draw(spanning, may_test, may_train.values())
        test = [image for image in may_test if image.subject in tested or image.subject not in spanning]

        of_other_subjects = [position for position, image in may_train.items() if image.subject not in tested]
        test_digests = {image.digest for image in test}
        training = [position for position in of_other_subjects if self.images[position].digest not in test_digests]

        copies = len(of_other_subjects) - len(training)
        contents = [(self.images[position].digest, self.images[position].quad) for position in training]
        return FoldImages(
            held_out=value,
            training=training,
            training_fingerprint=files.fingerprint(contents),
            test=test,
            notes=list(self._notes(test, spanning=len(spanning), tested=len(tested), copies=copies)),
        )

    def _is_shared(self, image: Image) -> bool:
        return self.shares_bona_fide and _is_bona_fide(image)

    def _draw(self, spanning: set[str], may_test: Collection[Image], may_train: Collection[Image]) -> set[str]:
        """Those of the `spanning` subjects that are tested. They are drawn evenly among those that offer the same."""
        named_by_split = [image for image in may_test if image.is_for_testing_only and image.subject not in spanning]
        if set(map(_is_bona_fide, named_by_split)) == {True, False}:
            return set()

        offers = defaultdict(set)
        for side, images in (("test", may_test), ("training", may_train)):
            for image in images:
                offers[image.subject].add((side, _is_bona_fide(image)))
        groups = defaultdict(list)
        for subject in self.subjects:
            if subject in spanning:
                groups[frozenset(offers[subject])].append(subject)

        drawn: set[str] = set()
        for subjects in groups.values():
            wanted = math.ceil(len(subjects) * self.test_share - 1e-9)  # A rounding error must not add a subject.
            left_to_train = 1 if len(subjects) > 1 else 0
            drawn.update(subjects[: min(wanted, len(subjects) - left_to_train)])
        return drawn

    def _notes(self, test: Sequence[Image], *, spanning: int, tested: int, copies: int) -> Iterator[str]:
        if spanning:
            yield (
                f"{counted(spanning, 'subject')} had images for both sides. "
                f"Of them, the test took {tested:,} and the training {spanning - tested:,}."
            )
        if not all(image.has_subject for image in test):
            yield "There are test images with no subject, so other photos of the same cards may have been trained on."
        if copies:
            yield f"The training left out {counted(copies, 'file')} that the test has too, byte for byte."
        if without_value := sum(not image.value and not self._is_shared(image) for image in self.images):
            yield f"No fold tests the {counted(without_value, 'image')} with no {self.column}."
