"""Results and their curves as pandas DataFrames."""

from collections.abc import Sequence

import pandas as pd

from raypad._metrics.curve import Curve
from raypad._metrics.keys import OVERALL, main_threshold
from raypad._metrics.thresholds import describe_point, threshold_at
from raypad._reporting import rate_rows
from raypad._reporting.formatting import HEADLINE
from raypad._reporting.leaderboard import informative_breakdowns, slices_of
from raypad._reporting.rate_rows import Row
from raypad._runtime.console import some
from raypad.errors import InputError
from raypad.results import Result, Run

NO_CURVES = "There is no curve: it takes scores of both classes, and a result that was read from a file has none."


def of_result(result: Result) -> pd.DataFrame:
    names = _rate_names(result)
    threshold = main_threshold(result.thresholds)
    slices = {OVERALL: result.overall} | slices_of(informative_breakdowns(result.by))
    rows = []
    for key, slice_ in slices.items():
        rows += [_identity(result) | row for row in rate_rows.of_views(key, slice_, names, threshold)]
    return frame(rows, optional=["perturbation"])


def of_run(run: Run) -> pd.DataFrame:
    return frame([_summary_row(result) for result in run.results], optional=["perturbation", "unranked"])


def _identity(result: Result) -> Row:
    return {"model": result.model, "dataset": result.dataset, "perturbation": result.perturbation}


def _summary_row(result: Result) -> Row:
    """A model that shows as N/A has no rates here either."""
    overall = None if result.unranked else result.overall
    pooled = overall.pooled if overall else None
    return {
        **_identity(result),
        "rank": result.rank,
        "baseline": result.baseline,
        "bona_fide": result.overall.bona_fide,
        "attacks": result.overall.attacks,
        "failed": result.overall.failed,
        **rate_rows.on_curve(pooled, _rate_names(result)),
        "auc": pooled.auc if pooled else None,
        **rate_rows.at_threshold(overall, main_threshold(result.thresholds)),
        "unranked": result.unranked,
    }


def _rate_names(result: Result) -> list[str]:
    """With those of --ap and --bpcer. AUC has no interval, so it comes apart."""
    computed = result.overall.pooled.values() if result.overall.pooled else {}
    return [name for name in dict.fromkeys([*HEADLINE, *computed]) if name != "auc"]


def frame(rows: Sequence[Row], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Intervals and `optional` columns are left out if they are empty. Any other empty column is one of numbers."""
    table = pd.DataFrame(rows)
    empty = [name for name in table.columns if table[name].isna().all()]
    left_out = [name for name in empty if name in optional or name.endswith(("_low", "_high"))]
    return table.astype(dict.fromkeys(empty, float)).drop(columns=left_out)


def of_curve(result: Result, species: str | None) -> pd.DataFrame:
    curves = result._curves.by_species
    if curves and species not in curves:
        known = result.overall.species
        raise InputError(
            f"There is no species {species!r}. Give one of {some(known, len(known), 20)}, or none for all."
        )
    return of_points(curves.get(species), result.higher)


def of_points(curve: Curve | None, higher: str) -> pd.DataFrame:
    """From the strictest threshold to the most lenient. No threshold reaches a point that accepts failures."""
    if curve is None:
        raise InputError(NO_CURVES)
    rows = []
    for point in range(len(curve)):
        if not curve.accepts_failures(point):
            errors = describe_point(curve, point, higher).model_dump(exclude={"threshold", "infinity"})
            rows.append({"threshold": threshold_at(curve, point, higher), **errors})
    return pd.DataFrame(rows)
