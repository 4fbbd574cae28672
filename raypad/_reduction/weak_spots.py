"""The slices, species and crossings that one threshold gets wrong more often than the rest of their kind."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.excess import Errors, chance_of_excess, deviations
from raypad._metrics.keys import OVERALL, SliceKey, is_identifying
from raypad._reduction.slices import SliceCells
from raypad.results import WeakSpot

# The chance of naming anything where all images of a class are alike. All comparisons share it (Bonferroni).
_FALSE_ALARMS = 0.05
# Counts that differ by fewer standard errors cannot pass the test, and only the most promising others are put to it.
_LEAST_DEVIATIONS = 1.5
_MOST_TESTED = 200
_MOST_NAMED = 10

Cells = frozenset[int]


@dataclass(frozen=True)
class _Group:
    """The images of one label in one slice. The label None stands for all attacks."""

    key: SliceKey
    label: str | None
    cells: Cells
    errors: int
    total: int

    def as_counted(self) -> Errors:
        return Errors(self.errors / self.total, self.total)


@dataclass(frozen=True, kw_only=True)
class WeakSpotSearch:
    """`accepted`, at the threshold, and `kept` count the images of each cell.

    `independent_images` says what some cells' images are worth as evidence, since those of one subject are alike.
    """

    threshold: str
    slices: Mapping[SliceKey, SliceCells]
    accepted: Sequence[int]
    kept: Sequence[int]
    independent_images: Callable[[Sequence[int]], float]

    def weak_spots(self) -> list[WeakSpot]:
        """The weakest first. Part of a weak spot is one too only if it is weaker than the rest of that spot."""
        groups = [group for group in self._distinct_groups() if group.total < self._whole(group).total]
        promise = {group: _promise(group, self._whole(group)) for group in groups}
        promising = [group for group in groups if promise[group] >= _LEAST_DEVIATIONS]
        promising.sort(key=lambda group: -promise[group])

        weak: list[_Group] = []
        for group in sorted(promising[:_MOST_TESTED], key=lambda group: -group.total):
            wholes = [self._whole(group), *(larger for larger in weak if group.cells < larger.cells)]
            if all(self._chance(group, whole) < _FALSE_ALARMS / len(groups) for whole in wholes):
                weak.append(group)
        weak.sort(key=lambda group: -self._errors(group.cells, group.errors, group.total).lower_limit())
        return [self._weak_spot(group, self._whole(group)) for group in weak[:_MOST_NAMED]]

    @cached_property
    def _of_all_images(self) -> dict[str | None, _Group]:
        return {label: self._group(OVERALL, label) for label in (*self.slices[OVERALL].present, None)}

    def _whole(self, group: _Group) -> _Group:
        """What it is compared within: its label among all images, and for a whole species all attacks."""
        is_whole_species = group.key == OVERALL and group.label != BONA_FIDE
        return self._of_all_images[None if is_whole_species else group.label]

    def _distinct_groups(self) -> Iterator[_Group]:
        """Images that go by several names get the first, which is the plainest."""
        seen = set()
        for key, slice_cells in self.slices.items():
            if is_identifying(key[0]):
                continue
            for label in (*slice_cells.present, None):
                group = self._group(key, label)
                if group.total and group.cells not in seen:
                    seen.add(group.cells)
                    yield group

    def _group(self, key: SliceKey, label: str | None) -> _Group:
        cells = self.slices[key].of_label(label)
        total = sum(self.kept[cell] for cell in cells)
        accepted = sum(self.accepted[cell] for cell in cells)
        errors = total - accepted if label == BONA_FIDE else accepted
        return _Group(key, label, frozenset(cells), errors, total)

    def _errors(self, cells: Cells, errors: int, total: int) -> Errors:
        return Errors(errors / total, self.independent_images(list(cells)))

    def _chance(self, group: _Group, whole: _Group) -> float:
        rest = self._errors(whole.cells - group.cells, whole.errors - group.errors, whole.total - group.total)
        return chance_of_excess(self._errors(group.cells, group.errors, group.total), rest)

    def _weak_spot(self, group: _Group, whole: _Group) -> WeakSpot:
        breakdown, value = group.key
        return WeakSpot(
            threshold=self.threshold,
            breakdown=breakdown,
            value=value,
            label=group.label,
            errors=group.errors,
            total=group.total,
            other_errors=whole.errors - group.errors,
            other_total=whole.total - group.total,
        )


def _promise(group: _Group, whole: _Group) -> float:
    """How far its rate is above that of the rest, if all images were independent."""
    others = whole.total - group.total
    return deviations(group.as_counted(), Errors((whole.errors - group.errors) / others, others))
