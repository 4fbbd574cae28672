"""Verification rates, from the reduce's results for a matcher's comparisons and for its transactions.

FMR and FNMR are rates of comparisons, and leave out those that gave no score. FAR and FRR are rates of transactions,
and count one with no score as rejected.
"""

from dataclasses import dataclass
from functools import cached_property

from raypad._matching.options import MatchOptions
from raypad._matching.thresholds import fmr_threshold_name
from raypad._metrics.keys import EER, RateKey, RateKind
from raypad._metrics.thresholds import at_threshold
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
    """Restates two results of the reduce, which have the same thresholds, in the terms of matching."""

    comparisons: Result
    transactions: Result
    options: MatchOptions
    fte: float | None

    def overall(self) -> MatchSlice:
        return self._describe(self.comparisons.overall, self.transactions.overall)

    def breakdowns(self) -> dict[str, dict[str, MatchSlice]]:
        described = {}
        for breakdown, slices in self.comparisons.by.items():
            transaction_slices = self.transactions.by[breakdown]
            described[breakdown] = {
                value: self._describe(comparisons, transaction_slices.get(value))
                for value, comparisons in slices.items()
            }
        return described

    @cached_property
    def _threshold_keys(self) -> dict[str, str]:
        return threshold_keys(self.comparisons, self.options)

    def _describe(self, comparisons: Slice, transactions: Slice | None) -> MatchSlice:
        """A transaction is in the slice of its first attempt, so a slice of later attempts has no `transactions`."""
        errors = {}
        for name, key in self._threshold_keys.items():
            of_transactions = transactions.at[key] if transactions else at_threshold(bona_fide=(0, 0), species={})
            errors[name] = self._errors(comparisons.at[key], of_transactions)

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
            notes=self._notes(comparisons),
        )

    def _errors(self, comparisons: AtThreshold, transactions: AtThreshold) -> MatchErrors:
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

    def _notes(self, comparisons: Slice) -> list[str]:
        rates = comparisons.pooled
        if rates is None:
            return ["No genuine or no impostor comparisons, so no EER."]
        notes = []
        impostors = comparisons.attacks
        unmeasurable_fmrs = [fmr for fmr, ap in self.options._ap_by_fmr().items() if impostors < ap]
        if unmeasurable_fmrs:
            fmrs = " or ".join(unmeasurable_fmrs)
            notes.append(f"There are only {impostors:,} impostor comparisons, too few to measure an FMR of {fmrs}.")
        if rates.auc < 0.5:
            higher = self.options.higher
            notes.append(f"The scores look reversed: AUC is {rates.auc:.3f} with higher = {higher}. Check --higher.")
        return notes
