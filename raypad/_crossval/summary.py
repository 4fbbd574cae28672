"""The rates of each fold, and their mean and spread."""

import statistics
from collections.abc import Sequence

from raypad._metrics.keys import ThresholdKey, ThresholdKind
from raypad.results import CrossValidation, Fold, Result, Spread


def rates_of(result: Result) -> dict[str, float]:
    """A fold with one class has only that class's errors. An unranked model counts, or the mean would flatter."""
    overall = result.overall
    rates = overall.pooled.values() if overall.pooled else {}
    for threshold, errors in overall.at.items():
        if ThresholdKey.parse(threshold).kind not in (ThresholdKind.DEVELOPMENT, ThresholdKind.GIVEN):
            continue
        for name, value in (("apcer", errors.apcer), ("bpcer", errors.bpcer), ("hter", errors.hter)):
            if value is not None:
                rates[f"{threshold}/{name}"] = value
    return rates


def summarise(hold_out: str, folds: Sequence[Fold]) -> CrossValidation:
    names = dict.fromkeys(name for fold in folds for name in fold.rates)
    summary = {name: _spread([fold.rates[name] for fold in folds if name in fold.rates]) for name in names}
    return CrossValidation(hold_out=hold_out, folds=list(folds), summary=summary)


def _spread(values: Sequence[float]) -> Spread:
    return Spread(
        folds=len(values),
        mean=statistics.fmean(values),
        standard_deviation=statistics.stdev(values) if len(values) > 1 else None,
        lowest=min(values),
        highest=max(values),
    )
