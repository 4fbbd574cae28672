"""Which of a classifier's outputs is bona fide. That is read from its labels or told by the user, and never guessed."""

from collections.abc import Mapping, Sequence
from typing import Any

from raypad._datasets.labels import BONA_FIDE, doubtful_labels, is_bona_fide
from raypad._runtime.console import counted, some
from raypad.errors import InputError

BONA_FIDE_KEY = "bona_fide"
# A classifier with more classes than this is hardly a detector.
_MOST_CLASSES_OF_A_DETECTOR = 50


def classes_from(labels: Sequence[str], values: Mapping[str, Any], place: str) -> Sequence[str] | None:
    """None where neither the model's `labels` nor the user's `values` tell."""
    if not labels:
        return None
    if BONA_FIDE_KEY in values:
        if "classes" in values:
            raise InputError(f"{place} has both 'classes' and 'bona_fide'. Leave one out.")
        return _with_bona_fide_at(_position(labels, values[BONA_FIDE_KEY], place), labels)
    if isinstance(classes := values.get("classes"), list):
        _require_agreement(labels, classes, place)
        return classes
    is_clear = len(labels) > 1 and sum(map(is_bona_fide, labels)) == 1 and not doubtful_labels(labels, {})
    return list(labels) if is_clear and "classes" not in values else None


def why_unclear(labels: Sequence[str], location: str) -> str:
    if len(labels) <= _MOST_CLASSES_OF_A_DETECTOR:
        return f"The labels of {location} do not make clear which one is bona fide: {some(labels, len(labels))}."
    return (
        f"{location} has {len(labels):,} classes, such as {labels[0]!r}, so it is hardly a detector. "
        "`raypad train` makes one from your own images. To use it as it is, say which class is bona fide."
    )


def _position(labels: Sequence[str], written: object, place: str) -> int:
    if len(labels) == 1:
        raise InputError(f"{place} has 'bona_fide', but the model has a single output. Give 'higher' instead.")
    if labels.count(str(written)) == 1:
        return labels.index(str(written))
    if str(written) in map(str, range(len(labels))):
        return int(str(written))
    raise InputError(
        f"In {place}: 'bona_fide' cannot be {written!r}. Give one of the model's labels ({some(labels, len(labels))}), "
        f"or a number from 0 to {len(labels) - 1}."
    )


def _with_bona_fide_at(position: int, labels: Sequence[str]) -> list[str]:
    classes = ["attack" if is_bona_fide(label) else label for label in labels]
    classes[position] = BONA_FIDE
    return classes


def _require_agreement(labels: Sequence[str], classes: Sequence[Any], place: str) -> None:
    if len(classes) != len(labels):
        raise InputError(
            f"{place} lists {len(classes)} classes, and the model has {counted(len(labels), 'output')}: "
            f"{some(labels, len(labels))}. List one for each, in order."
        )
    given = [position for position, name in enumerate(classes) if is_bona_fide(str(name))]
    own = [position for position, label in enumerate(labels) if is_bona_fide(label)]
    if given and own and given[0] not in own:
        raise InputError(
            f"{place} takes output {given[0]} for bona fide, but the model calls that {labels[given[0]]!r}, and output "
            f"{own[0]} {labels[own[0]]!r}. Leave 'classes' out. If its labels are wrong, write `bona_fide: {given[0]}`."
        )
