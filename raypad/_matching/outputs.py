"""What a matching run hands to the publisher: its page, its tables of users, and its metrics for MLflow."""

import io
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import pyarrow.parquet as pq

from raypad._matching import opening, plots, report_tables
from raypad._matching.evaluation import MatcherEvaluation
from raypad._matching.thresholds import match_rule
from raypad._metrics.detail import Details
from raypad._reporting import page, svg_file
from raypad._reporting.escaping import as_csv, as_key
from raypad._reporting.rendering import Rendering
from raypad._reporting.tracked_runs import DET_FIGURE, THRESHOLDS
from raypad._reporting.tracking import Tracker
from raypad.matching_results import Identification, MatchingResult, MatchingRun, MatchSlice, WholeSystem

_Metric = tuple[str, float | None]


def render_report(run: MatchingRun, evaluations: Sequence[MatcherEvaluation]) -> bytes:
    """The contents of `report.html`."""
    crew_sizes = [f"{result.zoo.users:,} subjects" for result in run.results if result.zoo]
    policies = [f"A transaction is {result.policy}" for result in run.results]
    statement = {
        "title": opening.title(run.results),
        "system": ", ".join(result.model for result in run.results),
        "crew_size": ", ".join(dict.fromkeys(crew_sizes)),
        "transaction_policy": ", ".join(dict.fromkeys(policies)),
    }
    statement |= run.config.get("report", {})
    return page.filled(
        "matching.html", statement, run=run, evaluations=evaluations, opening=opening, tables=report_tables, plots=plots
    )


def users_path(model: str) -> str:
    return f"users/{as_key(model)}.parquet"


def private_files(evaluations: Sequence[MatcherEvaluation]) -> dict[str, bytes]:
    """By their paths in the run's folder. With the curves, the page can be made again after an erasure."""
    details = Details(results=[evaluation.detail for evaluation in evaluations])
    return {"details.json": details.model_dump_json().encode(), **_user_tables(evaluations)}


def _user_tables(evaluations: Sequence[MatcherEvaluation]) -> dict[str, bytes]:
    """Each matcher's table of users as a Parquet file, by its path in the run's folder."""
    contents = {}
    for evaluation in evaluations:
        if evaluation.users is not None:
            buffer = io.BytesIO()
            pq.write_table(evaluation.users, buffer)
            contents[users_path(evaluation.result.model)] = buffer.getvalue()
    return contents


def log_results(
    run: MatchingRun, evaluations: Sequence[MatcherEvaluation], tracker: Tracker, artifacts: Mapping[str, bytes]
) -> None:
    """Make one MLflow run for each matcher, with its own figure and thresholds. These name no subject."""
    rendering = Rendering()
    for evaluation in evaluations:
        result = evaluation.result
        title = f"{result.model} on {result.dataset}"
        tags = {"raypad.run": run.run, "raypad.kind": "matching", "raypad.signature": result.signature}
        parameters = run.config | result.provenance | {"model": result.model}
        renderers = {}
        if result.overall.eer is not None:
            renderers[DET_FIGURE] = partial(_det_figure, evaluation, title)
        if result.thresholds:
            renderers[THRESHOLDS] = partial(_thresholds_csv, result)
        tracker.log_plain(title, tags, parameters, _metrics(result), {**artifacts, **rendering.make(renderers)})
    rendering.raise_first_fault()


def _det_figure(evaluation: MatcherEvaluation, title: str) -> bytes:
    return svg_file.draw(plots.det([evaluation]), title)


def _thresholds_csv(result: MatchingResult) -> bytes:
    rows: list[Sequence[object]] = [["name", "threshold", "a_match_is", "source", "fmr", "fnmr", "far", "frr"]]
    for name, threshold in result.thresholds.items():
        errors = result.overall.at[name]
        value = float(threshold.infinity) if threshold.infinity else threshold.value
        rule = match_rule(result, name)
        rows.append([name, value, rule, threshold.source, errors.fmr, errors.fnmr, errors.far, errors.frr])
    return as_csv(rows)


def _metrics(result: MatchingResult) -> Iterator[_Metric]:
    yield "fte", result.fte
    yield from _slice_metrics("", result.overall)
    for name, threshold in result.thresholds.items():
        yield f"at/{name}/threshold", threshold.value
    for breakdown, slices in result.by.items():
        for value, rates in slices.items():
            yield from _slice_metrics(f"by/{as_key(breakdown)}/{as_key(value)}/", rates)
    if result.identification:
        yield from _identification_metrics(result.identification)
    if result.whole_system:
        yield from _whole_system_metrics(result.whole_system)


def _slice_metrics(prefix: str, rates: MatchSlice) -> Iterator[_Metric]:
    for name in ("genuine", "impostor", "fta", "eer", "transaction_eer"):
        yield prefix + name, getattr(rates, name)
    for fmr, fnmr in rates.fnmr_at_fmr.items():
        yield f"{prefix}fnmr_at_fmr{fmr}", fnmr
    for threshold, errors in rates.at.items():
        for name in ("fmr", "fnmr", "far", "frr", "gfar", "gfrr", "iapmr"):
            yield f"{prefix}at/{threshold}/{name}", getattr(errors, name)
        for species, matches in errors.species_matches.items():
            yield f"{prefix}at/{threshold}/species/{as_key(species)}/iapmr", matches.errors / matches.total


def _identification_metrics(identification: Identification) -> Iterator[_Metric]:
    if identification.cmc:
        yield "identification/rank1", identification.cmc[0]
    for threshold, errors in identification.at.items():
        yield f"identification/{threshold}/fpir", errors.fpir
        for rank, fnir in errors.fnir.items():
            yield f"identification/{threshold}/fnir{rank}", fnir


def _whole_system_metrics(whole_system: WholeSystem) -> Iterator[_Metric]:
    proportions = {"turned_away": whole_system.turned_away, "attacks_through": whole_system.attacks_through}
    for name, counts in proportions.items():
        rate = counts.errors / counts.total if counts.total else None
        yield f"whole_system/{name}", rate
