"""Verification rates, from the reduce's results for a matcher's comparisons and for its transactions.

FMR and FNMR are rates of comparisons, and leave out those that gave no score. FAR and FRR are rates of transactions,
and count one with no score as rejected.
"""

from dataclasses import dataclass
from functools import cached_property

from raypad._matching.options import MatchOptions
from raypad._matching.thresholds import fmr_threshold_name
from raypad._metrics.detail import Detail, SliceDetail
from raypad._metrics.keys import EER, OVERALL, RateKey, RateKind, SliceKey
from raypad._metrics.ranking import detail_of_slice, rates_of_slice
from raypad._metrics.thresholds import at_threshold
from raypad._runtime.console import counted
from raypad._runtime.text import folded
from raypad.matching_results import MatchErrors, MatchSlice
from raypad.results import AtThreshold, Result, Slice


def threshold_keys(comparisons: Result, options: MatchOptions) -> dict[str, str]:
    """The thresholds to report, by their names in a matching result, each with its key in the reduce's result."""
    keys = {}
    for key in comparisons.thresholds:
        rate = RateKey.parse(key)
        if rate is None or rate.kind is not RateKind.BPCER_AT_APCER:
            keys[key] = key
    # The reduce always gives PAD's usual limits on APCER. Only those that were asked for as an FMR are kept.
    for fmr, key in _rate_keys_by_fmr(options).items():
        if key in comparisons.thresholds:
            keys[fmr_threshold_name(fmr)] = key
    return keys


def _rate_keys_by_fmr(options: MatchOptions) -> dict[str, str]:
    return {fmr: str(RateKey.bpcer_at(ap)) for fmr, ap in options._ap_by_fmr().items()}


@dataclass(frozen=True)
class Verification:
    """Restates results of the reduce, which have the same thresholds, in the terms of matching."""

    comparisons: Result
    detail: Detail  # of the comparisons
    transactions: Result
    attacks: Result | None
    options: MatchOptions
    fte: float | None

    def overall(self) -> MatchSlice:
        return self._describe(OVERALL, self.comparisons.overall)

    def breakdowns(self) -> dict[str, dict[str, MatchSlice]]:
        described = {}
        for breakdown, slices in self.comparisons.by.items():
            described[breakdown] = {value: self._describe((breakdown, value), rates) for value, rates in slices.items()}
        return described

    @cached_property
    def _attack_slices(self) -> dict[SliceKey, Slice]:
        """By folded value, since the attacks may spell one otherwise than the comparisons."""
        if self.attacks is None:
            return {}
        slices = {OVERALL: self.attacks.overall}
        for breakdown, by_value in self.attacks.by.items():
            slices |= {(breakdown, folded(value)): rates for value, rates in by_value.items()}
        return slices

    @cached_property
    def _threshold_keys(self) -> dict[str, str]:
        return threshold_keys(self.comparisons, self.options)

    def _describe(self, slice_key: SliceKey, comparisons: Slice) -> MatchSlice:
        breakdown, value = slice_key
        # A transaction is in the slice of its first attempt, so a slice of later attempts has none.
        transactions = rates_of_slice(self.transactions, slice_key)
        attacks = self._attack_slices.get((breakdown, folded(value)))
        errors = {}
        for name, key in self._threshold_keys.items():
            of_transactions = transactions.at[key] if transactions else at_threshold(bona_fide=(0, 0), species={})
            errors[name] = self._errors(comparisons.at[key], of_transactions, attacks.at[key] if attacks else None)

        rates = comparisons.pooled
        transaction_rates = transactions.pooled if transactions else None
        fnmr_at_fmr = {}
        intervals = {}
        if rates:
            values = rates.values()
            intervals["eer"] = rates.intervals.get(EER)
            for fmr, key in _rate_keys_by_fmr(self.options).items():
                fnmr_at_fmr[fmr] = values[key]
                intervals[fmr] = rates.intervals.get(key)
        if transaction_rates:
            intervals["transaction_eer"] = transaction_rates.intervals.get(EER)

        attempts = comparisons.bona_fide + comparisons.attacks + comparisons.failed
        return MatchSlice(
            genuine=comparisons.bona_fide,
            impostor=comparisons.attacks,
            fta=comparisons.failed / attempts,
            eer=rates.eer if rates else None,
            transaction_eer=transaction_rates.eer if transaction_rates else None,
            fnmr_at_fmr=fnmr_at_fmr,
            intervals={name: interval for name, interval in intervals.items() if interval},
            at=errors,
            notes=self._notes(comparisons, detail_of_slice(self.detail, slice_key)) + _notes_on_attacks(attacks),
            attacks=attacks.attacks if attacks else 0,
        )

    def _errors(self, comparisons: AtThreshold, transactions: AtThreshold, attacks: AtThreshold | None) -> MatchErrors:
        return MatchErrors(
            fmr=comparisons.apcer,
            fnmr=comparisons.bpcer,
            far=transactions.apcer,
            frr=transactions.bpcer,
            gfar=self._generalised_far(transactions.apcer),
            gfrr=self._generalised_frr(transactions.bpcer),
            false_matches=comparisons.attacks,
            false_non_matches=comparisons.bona_fide,
            false_accepts=transactions.attacks,
            false_rejects=transactions.bona_fide,
            iapmr=attacks.apcer if attacks else None,
            attack_matches=attacks.attacks if attacks else None,
            species_matches=attacks.species_counts if attacks else {},
        )

    def _generalised_far(self, far: float | None) -> float | None:
        """A false accept needs the victim to have enrolled, and perhaps the impostor too."""
        if self.fte is None or far is None:
            return None
        enrolments_needed = 2 if self.options.impostors_enrol else 1
        return far * (1 - self.fte) ** enrolments_needed

    def _generalised_frr(self, frr: float | None) -> float | None:
        """Whoever could not enrol is rejected too."""
        if self.fte is None or frr is None:
            return None
        return self.fte + (1 - self.fte) * frr

    def _notes(self, comparisons: Slice, detail: SliceDetail) -> list[str]:
        rates = comparisons.pooled
        if rates is None:
            return ["No genuine or no impostor comparisons, so no EER."]
        notes = too_few_impostors(comparisons.attacks, self.options)
        weak_fmrs = [fmr for fmr, key in _rate_keys_by_fmr(self.options).items() if key in detail.extrapolated]
        if weak_fmrs and rates.intervals:
            fmrs = " or ".join(weak_fmrs)
            notes.append(f"Intervals may be too narrow at an FMR of {fmrs}: they need more impostors.")
        if rates.auc < 0.5:
            higher = self.options.higher
            notes.append(f"The scores look reversed: AUC is {rates.auc:.3f} with higher = {higher}. Check --higher.")
        return notes


def too_few_impostors(impostors: int, options: MatchOptions) -> list[str]:
    fmrs = " or ".join(fmr for fmr, ap in options._ap_by_fmr().items() if impostors < ap)
    if not fmrs:
        return []
    return [f"There are only {impostors:,} impostor comparisons, too few to measure an FMR of {fmrs}."]


def _notes_on_attacks(attacks: Slice | None) -> list[str]:
    if attacks and attacks.failed:
        return [f"The IAPMR leaves out {counted(attacks.failed, 'attack')} with no score."]
    return []
