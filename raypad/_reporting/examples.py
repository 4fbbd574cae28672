"""A model's errors at its main threshold, group by group, each beside an image that it got right."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.detail import Example
from raypad._metrics.keys import OVERALL, SliceKey
from raypad._metrics.thresholds import threshold_value
from raypad._reporting.formatting import label_name
from raypad._reporting.leaderboard import Entry
from raypad._reporting.weak_spots import group_name, verdict

_FEWEST_DIGITS = 4
_DIGITS_OF_A_FLOAT = 17


class Shown(NamedTuple):
    """An image, or with --per a clip. `outcome` reads as `print accepted`."""

    name: str
    score: str
    outcome: str
    is_error: bool


@dataclass(frozen=True)
class Gallery:
    """One group's worst errors, and then a correct example if there is one. `counts` reads as `3 of 9 accepted`."""

    title: str
    counts: str
    images: Sequence[Shown]


@dataclass(frozen=True)
class _Judge:
    threshold: float
    higher: str

    def accepts(self, score: float) -> bool:
        return (score >= self.threshold) == (self.higher == "bona_fide")

    def is_error(self, example: Example) -> bool:
        return self.accepts(example.score) != (example.label == BONA_FIDE)

    def shown(self, examples: Sequence[Example]) -> list[Shown]:
        digits = self._digits({example.score for example in examples})
        shown = []
        for example in examples:
            outcome = f"{label_name(example.label)} {'accepted' if self.accepts(example.score) else 'rejected'}"
            shown.append(Shown(example.filename, _written(example.score, digits), outcome, self.is_error(example)))
        return shown

    def _digits(self, scores: Collection[float]) -> int:
        """Enough to tell the scores apart, and to leave each on its own side of the threshold."""
        for digits in range(_FEWEST_DIGITS, _DIGITS_OF_A_FLOAT):
            rounded = {float(_written(score, digits)): score for score in scores}
            keeps_sides = all(self.accepts(near) == self.accepts(score) for near, score in rounded.items())
            if len(rounded) == len(scores) and keeps_sides:
                return digits
        return _DIGITS_OF_A_FLOAT


def _written(score: float, digits: int) -> str:
    return repr(float(f"{score:.{digits}g}"))


def galleries(entry: Entry) -> list[Gallery]:
    """Of each label among all images, and then of the slices, the weakest first. A group with no error has none."""
    result = entry.result
    if entry.threshold is None or not entry.detail.worst:
        return []
    judge = _Judge(threshold_value(result, entry.threshold), result.higher)
    groups: defaultdict[tuple[SliceKey, str | None], list[Example]] = defaultdict(list)
    for example in entry.detail.worst:
        groups[(example.breakdown, example.value), None if example.pooled else example.label].append(example)

    found = []
    for (key, label), examples in groups.items():
        errors = [example for example in examples if judge.is_error(example)]
        if not errors:
            continue
        # The best come last. A slice with nothing right borrows from all images.
        candidates = [*groups.get((OVERALL, errors[0].label), ()), *examples]
        correct = [example for example in candidates if not judge.is_error(example)][-1:]
        counts = _counts(entry, entry.threshold, key, label)
        found.append(Gallery(group_name(result, key, label), counts, judge.shown([*errors, *correct])))
    return found


def _counts(entry: Entry, threshold: str, key: SliceKey, label: str | None) -> str:
    """A crossing that was not asked for is counted only in its weak spot."""
    for spot in entry.result.weak_spots or ():
        if ((spot.breakdown, spot.value), spot.label) == (key, label):
            return f"{spot.errors:,} of {spot.total:,} {verdict(label)}"
    slice_ = entry.slice(key)
    if slice_ is None:
        return ""
    errors = slice_.at[threshold]
    by_label = {BONA_FIDE: errors.bona_fide, **errors.species_counts}
    counts = errors.attacks if label is None else by_label[label]
    return f"{counts.errors:,} of {counts.total:,} {verdict(label)}"
