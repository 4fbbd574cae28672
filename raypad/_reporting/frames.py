"""Results and their curves as pandas DataFrames."""

from collections.abc import Sequence

import pandas as pd

from raypad._datasets.labels import BONA_FIDE
from raypad._metrics.curve import Curve
from raypad._metrics.detail import Detail
from raypad._metrics.keys import OVERALL, OWN_DECISIONS, main_threshold
from raypad._metrics.packed_counts import unpack
from raypad._metrics.thresholds import describe_point, threshold_at, threshold_value
from raypad._reporting import rate_rows
from raypad._reporting.formatting import HEADLINE
from raypad._reporting.leaderboard import informative_breakdowns, slices_of
from raypad._reporting.rate_rows import Row
from raypad._runtime.console import some
from raypad.errors import InputError
from raypad.results import Result, Run

_NO_CURVES = (
    "There is no curve: it takes scores of both classes, and a result that was read from a file has none. "
    "raypad.report.read_run() reads a stored PAD run with its curves."
)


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
    known = result.overall.species
    if species is not None and species not in known:
        raise InputError(
            f"There is no species {species!r}. Give one of {some(known, len(known), 20)}, or none for all."
        )
    if result._curves.stored and result.overall.pooled:
        return _of_counted_thresholds(result, result._curves.stored, [species] if species else list(known))
    return of_points(result._curves.by_species.get(species), result.higher)


def _of_counted_thresholds(result: Result, detail: Detail, species: Sequence[str]) -> pd.DataFrame:
    """A stored curve's points have no thresholds, so these are the points that the page lets its reader choose."""
    overall = result.overall
    accepted = {label: unpack(packed) for label, packed in detail.overall.accepted.items()}
    counts = {}
    for rung, threshold in enumerate(detail.ladder):
        attacks_accepted = sum(accepted[name][rung] for name in species)
        counts[threshold] = (attacks_accepted, overall.bona_fide - accepted[BONA_FIDE][rung])
    for key, errors in overall.at.items():
        if key != OWN_DECISIONS:
            attacks_accepted = sum(errors.species_counts[name].errors for name in species)
            counts[threshold_value(result, key)] = (attacks_accepted, errors.bona_fide.errors)

    attacks = sum(overall.labels[name] for name in species)
    rows = []
    for threshold in sorted(counts, reverse=result.higher == "bona_fide"):
        attacks_accepted, bona_fide_rejected = counts[threshold]
        rows.append(
            {
                "threshold": threshold,
                "apcer": attacks_accepted / attacks,
                "bpcer": bona_fide_rejected / overall.bona_fide,
                "attacks_accepted": attacks_accepted,
                "bona_fide_rejected": bona_fide_rejected,
            }
        )
    return pd.DataFrame(rows)


def of_points(curve: Curve | None, higher: str) -> pd.DataFrame:
    """From the strictest threshold to the most lenient. No threshold reaches a point that accepts failures."""
    if curve is None:
        raise InputError(_NO_CURVES)
    rows = []
    for point in range(len(curve)):
        if not curve.accepts_failures(point):
            errors = describe_point(curve, point, higher).model_dump(exclude={"threshold", "infinity"})
            rows.append({"threshold": threshold_at(curve, point, higher), **errors})
    return pd.DataFrame(rows)
