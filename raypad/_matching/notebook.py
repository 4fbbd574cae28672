"""A matching result and a run in a notebook: what they show, and their DataFrames."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from raypad._matching import opening, plots, report_tables
from raypad._matching.evaluation import MatcherEvaluation
from raypad._metrics.keys import OVERALL, SliceKey
from raypad._reporting.display import Block, Figure
from raypad._reporting.formatting import resampling
from raypad._reporting.leaderboard import informative_breakdowns, slices_of
from raypad._reporting.notebook import detail_of
from raypad._reporting.rate_rows import Row
from raypad.matching_results import MatchingResult, MatchSlice

if TYPE_CHECKING:
    import pandas as pd

_AT_THRESHOLD = ("fmr", "fnmr", "far", "frr", "gfar", "gfrr", "iapmr")
_NEED_MORE_INPUT = ("gfar", "gfrr", "iapmr", "rank1")
_CURVE_COLUMNS = {
    "apcer": "fmr",
    "bpcer": "fnmr",
    "attacks_accepted": "false_matches",
    "bona_fide_rejected": "false_non_matches",
}


def blocks(results: Sequence[MatchingResult]) -> Iterator[Block]:
    """A lone matcher also shows its errors at each threshold."""
    answer = opening.answer(results)
    yield " ".join([answer.headline, *answer.paragraphs])
    yield f"A higher score means {results[0].higher}. All rates are errors, so lower is better."
    for warning, matchers in opening.warnings(results).items():
        yield f"Warning: {matchers}: {warning}"
    yield report_tables.overview(results)
    yield resampling(results[0])

    evaluations = [MatcherEvaluation(result, detail_of(result._curves.by_species), None) for result in results]
    yield Figure(plots.det(evaluations), results[0].dataset)
    if any(result.overall.eer is not None and not result._curves.by_species for result in results):
        yield "A result that was read from a file has no curves. Its run's report.html shows them."
    if len(results) == 1:
        yield from report_tables.summary(results[0], with_slices=False)


def frame_of_slices(result: MatchingResult) -> "pd.DataFrame":
    from raypad._reporting import frames

    slices = {OVERALL: result.overall} | slices_of(informative_breakdowns(result.by))
    rows = [_identity(result) | _slice_names(key) | _rates(result, rates) for key, rates in slices.items()]
    return frames.frame(rows, optional=_NEED_MORE_INPUT)


def frame_of_matchers(results: Sequence[MatchingResult]) -> "pd.DataFrame":
    from raypad._reporting import frames

    rows = []
    for result in results:
        cmc = result.identification.cmc if result.identification else []
        rows.append(_identity(result) | _rates(result, result.overall) | {"rank1": cmc[0] if cmc else None})
    return frames.frame(rows, optional=_NEED_MORE_INPUT)


def frame_of_curve(result: MatchingResult) -> "pd.DataFrame":
    from raypad._reporting import frames

    higher = "bona_fide" if result.higher == "genuine" else "attack"
    return frames.of_points(result._curves.by_species.get(None), higher).rename(columns=_CURVE_COLUMNS)


def _identity(result: MatchingResult) -> Row:
    return {"model": result.model, "dataset": result.dataset}


def _slice_names(key: SliceKey) -> Row:
    breakdown, value = key
    return {"by": breakdown, "slice": value}


def _rates(result: MatchingResult, rates: MatchSlice) -> Row:
    row: Row = {"genuine": rates.genuine, "impostor": rates.impostor, "fta": rates.fta}
    # By the key of its interval, each rate's column and its value.
    on_curve = {"eer": ("eer", rates.eer)}
    for fmr in result.overall.fnmr_at_fmr:
        on_curve[fmr] = (f"fnmr_at_fmr{fmr}", rates.fnmr_at_fmr.get(fmr))
    on_curve["transaction_eer"] = ("transaction_eer", rates.transaction_eer)
    for key, (name, value) in on_curve.items():
        low, high = rates.intervals.get(key, (None, None))
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}

    errors = rates.at.get(result.threshold or "")
    row["threshold"] = result.threshold
    return row | {name: getattr(errors, name, None) for name in _AT_THRESHOLD}
