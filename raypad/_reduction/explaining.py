"""What shows where a detector fails: its weak spots, its errors along a ladder of thresholds, and example images."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.detail import Detail, Example, SliceDetail
from raypad._metrics.keys import OVERALL, OWN_DECISIONS, SliceKey, main_threshold
from raypad._metrics.thresholds import cut_for, threshold_value
from raypad._reduction.describe import Evidence
from raypad._reduction.ladder import build_ladder, stand_ins
from raypad._reduction.reading import PreparedScores
from raypad._reduction.rows import Cell, RowSelection
from raypad._reduction.slices import SliceCells, cross_slices
from raypad._reduction.subject_errors import SubjectErrors
from raypad._reduction.weak_spots import WeakSpotSearch
from raypad._runtime.workers import Workers
from raypad.results import Result

# Beside those of all images.
_MOST_GROUPS_OF_EXAMPLES = 20

# A slice, and in it a label or None for all attacks.
_Group = tuple[SliceKey, str | None]


@dataclass(frozen=True)
class Explainer:
    """It works from what the reduce of one model on one dataset still holds."""

    prepared: PreparedScores
    selection: RowSelection
    workers: Workers
    cells: Sequence[Cell]
    slices: Mapping[SliceKey, SliceCells]
    evidence: Evidence

    def with_weak_spots(self, result: Result) -> Result:
        threshold = main_threshold(result.thresholds)
        if threshold is None:
            return result
        cut = cut_for(threshold_value(result, threshold), result.higher)
        search = WeakSpotSearch(
            threshold=threshold,
            slices=self._slices_and_crossings,
            accepted=self.evidence.accepted[threshold],
            kept=self.evidence.kept,
            independent_images=self._independent_images(cut),
        )
        return result.model_copy(update={"weak_spots": search.weak_spots()})

    def with_ladder_and_examples(self, detail: Detail, result: Result) -> Detail:
        merged = self.evidence.merged
        named = {name: threshold_value(result, name) for name in result.thresholds if name != OWN_DECISIONS}
        update = {"worst": list(self._examples(result)), "stand_ins": stand_ins(merged, named, result.higher)}
        view = self.slices[OVERALL].pooled_view
        if view is None:
            return detail.model_copy(update=update)

        ladder = build_ladder(merged, view, self.evidence.curves[view].curve, named, result.higher)

        def counted(key: SliceKey, slice_detail: SliceDetail) -> SliceDetail:
            return slice_detail.model_copy(update={"accepted": ladder.of_slice(self.slices[key])})

        by = {}
        for breakdown, slices in detail.by.items():
            by[breakdown] = {value: counted((breakdown, value), one) for value, one in slices.items()}
        counts = {"ladder": ladder.thresholds, "overall": counted(OVERALL, detail.overall), "by": by}
        return detail.model_copy(update={**update, **counts})

    @cached_property
    def _slices_and_crossings(self) -> dict[SliceKey, SliceCells]:
        """Those of fewer columns come first."""
        tally = self.prepared.tally
        crossings = cross_slices(self.cells, self.evidence.request, totals=tally.total, kept=tally.kept)
        all_slices = {**self.slices, **crossings}
        return {key: all_slices[key] for key in sorted(all_slices, key=lambda key: key[0].count(","))}

    def _independent_images(self, cut: float) -> Callable[[Sequence[int]], float]:
        """Subjects take another pass over the scores, so that waits until some slice looks weak."""
        if not self.evidence.has_subjects:
            return lambda cells: sum(self.evidence.kept[cell] for cell in cells)

        @cache
        def by_subject() -> SubjectErrors:
            return SubjectErrors(self.prepared.scores.parts, self.selection, self.cells, self.workers, cut)

        return lambda cells: by_subject().independent_images(cells)

    def _examples(self, result: Result) -> Iterator[Example]:
        """Of each label among all images, of the weak spots, and of the other slices with the most errors."""
        of_all_images: list[_Group] = [(OVERALL, label) for label in self.slices[OVERALL].present]
        weak: list[_Group] = [((spot.breakdown, spot.value), spot.label) for spot in result.weak_spots or ()]
        seen = set()
        for key, label in [*of_all_images, *weak, *_groups_with_errors(result)]:
            numbers = frozenset(self._slices_and_crossings[key].of_label(label))
            if key != OVERALL and (numbers in seen or numbers == set(self.slices[OVERALL].of_label(None))):
                continue
            seen.add(numbers)
            cells = [self.cells[number] for number in numbers]
            yield from self.prepared.tally.ends.examples(cells, key, pooled=label is None)
            if len(seen) == len(of_all_images) + _MOST_GROUPS_OF_EXAMPLES:
                return


def _groups_with_errors(result: Result) -> list[_Group]:
    """Each slice's bona fide and its attacks, at the main threshold, from the highest rate that its counts support."""
    threshold = main_threshold(result.thresholds)
    if threshold is None:
        return []
    lower_limits: dict[_Group, float] = {}
    for breakdown, slices in result.by.items():
        for value, slice_ in slices.items():
            errors = slice_.at[threshold]
            for label, counts in ((BONA_FIDE, errors.bona_fide), (None, errors.attacks)):
                if counts.errors and counts.interval:
                    lower_limits[(breakdown, value), label] = counts.interval[0]
    return sorted(lower_limits, key=lambda group: -lower_limits[group])
