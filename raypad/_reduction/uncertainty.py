"""A slice's confidence intervals: of the rates on its curves, and of those at fixed thresholds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics import bootstrap
from raypad._metrics.bootstrap import Replicates
from raypad._metrics.intervals import Interval, clustered_intervals
from raypad._metrics.keys import OWN_DECISIONS
from raypad._metrics.rate_intervals import Support, curve_intervals, extrapolated_rates
from raypad._metrics.rates import Questions
from raypad._metrics.subjects import ImagesBySubject, effective_sizes
from raypad._metrics.weights import SubjectWeights
from raypad._reduction.resample import Sampler
from raypad._reduction.slices import SliceCells
from raypad.results import AtThreshold, Proportion

_ROUNDING_ERROR = 1e-14


@dataclass(frozen=True)
class CurveIntervals:
    """The intervals of each view by rate, and what else the bootstrap found."""

    pooled: dict[str, Interval]
    species: dict[str, dict[str, Interval]]
    extrapolated: list[str] = field(default_factory=list)  # the rates with such an upper limit in some view
    weak_species: list[str] = field(default_factory=list)  # those that have one, if the pooled view has none
    replicates: Replicates = field(default_factory=dict)  # of the pooled rates
    subjects: int = 0  # of the smaller class


class SliceUncertainty:
    """Without `has_subjects`, each image is a subject of its own."""

    def __init__(self, cells: SliceCells, sampler: Sampler, *, has_subjects: bool) -> None:
        self._samples = sampler.samples(cells.present)
        self._species = cells.species
        self._by_subject = ImagesBySubject(self._samples) if has_subjects else None
        self._subjects: dict[tuple[str, ...], int] = {}
        for labels in {(label,) for label in cells.present} | {tuple(cells.species)} - {()}:
            subjects = self._images(labels)
            if has_subjects:
                their_cells = [cell for label in labels for cell in cells.present[label]]
                subjects = min(subjects, sampler.count_subjects(their_cells))
            self._subjects[labels] = subjects

    def _images(self, labels: Sequence[str]) -> int:
        return sum(self._samples[label].images for label in labels)

    def on_curves(
        self,
        pooled: Mapping[str, float],
        species: Mapping[str, Mapping[str, float]],
        questions: Questions,
        weights: SubjectWeights,
    ) -> CurveIntervals:
        """`pooled` and `species` hold the rates as they were measured."""
        attacks = {name: self._samples[name] for name in self._species}
        drawn = bootstrap.replicate(self._samples[BONA_FIDE], attacks, questions, weights)
        replicates = _centred(pooled, drawn.pooled)
        pooled_support = self._support(tuple(self._species))

        of_pooled = extrapolated_rates(questions, pooled_support.effective_attacks)
        species_intervals = {}
        of_species = {}
        for name, rates in species.items():
            support = self._support((name,))
            species_intervals[name] = curve_intervals(rates, _centred(rates, drawn.species[name]), questions, support)
            extrapolated = extrapolated_rates(questions, support.effective_attacks)
            if species_intervals[name] and extrapolated:
                of_species[name] = extrapolated
        return CurveIntervals(
            pooled=curve_intervals(pooled, replicates, questions, pooled_support),
            species=species_intervals,
            # Each list holds the strictest rates, so the longest includes the others.
            extrapolated=max([of_pooled, *of_species.values()], key=len),
            weak_species=[] if of_pooled else list(of_species),
            replicates=replicates,
            subjects=pooled_support.subjects,
        )

    def _support(self, species: tuple[str, ...]) -> Support:
        subjects = self._subjects[species]
        return Support(
            bona_fide_subjects=self._subjects[BONA_FIDE,],
            attack_subjects=subjects,
            effective_attacks=self._by_subject.effective_attacks(species, subjects) if self._by_subject else subjects,
        )

    def at_thresholds(self, binomial: dict[str, AtThreshold]) -> dict[str, AtThreshold]:
        """The same rates, with intervals that allow for subjects who have several images."""
        has_repeats = any(subjects < self._images(labels) for labels, subjects in self._subjects.items())
        if not (self._by_subject and has_repeats and binomial):
            return binomial

        proportions = self._proportions(binomial, self._by_subject, list(self._subjects))
        widened = {}
        for column, (name, rates) in enumerate(binomial.items()):
            by_label = {labels: row[column] for labels, row in proportions.items()}
            update = {
                "bona_fide": by_label.get((BONA_FIDE,), rates.bona_fide),
                "attacks": by_label.get(tuple(self._species), rates.attacks),
                "species_counts": {label: by_label[label,] for label in self._species},
            }
            widened[name] = rates.model_copy(update=update)
        return widened

    def _proportions(
        self, binomial: Mapping[str, AtThreshold], by_subject: ImagesBySubject, rows: Sequence[tuple[str, ...]]
    ) -> dict[tuple[str, ...], list[Proportion]]:
        """The errors of each set of labels in `rows`, at each threshold. All are worked out at once, for speed."""
        errors = {}
        accepted = {}
        for label, sample in self._samples.items():
            # Accepted and rejected images vary alike, so those that are accepted serve for both classes.
            if label == BONA_FIDE:
                errors[label] = np.array([rates.bona_fide.errors for rates in binomial.values()])
                accepted[label] = by_subject.lowest(label, (sample.images - errors[label]).tolist())
            else:
                errors[label] = np.array([rates.species_counts[label].errors for rates in binomial.values()])
                accepted[label] = by_subject.lowest(label, errors[label].tolist())

        def stacked(by_label: Mapping[str, np.ndarray]) -> np.ndarray:
            return np.array([reduce(np.add, [by_label[label] for label in labels]) for labels in rows])

        # The axes are row, threshold and subject.
        counts = stacked(errors)
        totals = stacked(by_subject.totals)[:, None]
        images = totals.sum(axis=-1)
        subjects = np.array([[self._subjects[labels]] for labels in rows], float)
        sizes = effective_sizes(stacked(accepted), totals, subjects)
        # The scores do not tell which images a model's own decisions got wrong, so assume whole subjects.
        sizes = np.where([name == OWN_DECISIONS for name in binomial], subjects, sizes)
        intervals = clustered_intervals(counts / images, sizes, images, subjects)

        proportions = {}
        for labels, row_counts, row_intervals in zip(rows, counts.tolist(), intervals.tolist(), strict=True):
            total = self._images(labels)
            proportions[labels] = [
                Proportion(errors=count, total=total, interval=interval)
                for count, interval in zip(row_counts, row_intervals, strict=True)
            ]
        return proportions


def _centred(estimates: Mapping[str, float], drawn: Replicates) -> Replicates:
    """Binning moves the unweighted value, at index 0, and the replicates alike. This moves the replicates back."""
    replicates = {}
    for name, values in drawn.items():
        shift = estimates[name] - float(values[0])
        replicates[name] = values[1:] + shift if abs(shift) > _ROUNDING_ERROR else values[1:]
    return replicates
