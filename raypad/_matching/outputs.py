"""What a matching run hands to the publisher: its page, its tables of users, and its metrics for MLflow."""

import io
from collections.abc import Iterator, Mapping, Sequence

import pyarrow.parquet as pq

from raypad._matching import plots, report_tables
from raypad._matching.evaluation import MatcherEvaluation
from raypad._metrics.detail import Details
from raypad._reporting import page
from raypad._reporting.escaping import as_key
from raypad._reporting.tracking import Tracker
from raypad.matching_results import Identification, MatchingResult, MatchingRun, MatchSlice, WholeSystem

_Metric = tuple[str, float | None]


def render_report(run: MatchingRun, evaluations: Sequence[MatcherEvaluation]) -> bytes:
    """The contents of `report.html`."""
    crew_sizes = [f"{result.zoo.users:,} subjects" for result in run.results if result.zoo]
    policies = [f"A transaction is {result.policy}" for result in run.results]
    statement = {
        "title": "Face matching",
        "system": ", ".join(result.model for result in run.results),
        "crew_size": ", ".join(dict.fromkeys(crew_sizes)),
        "transaction_policy": ", ".join(dict.fromkeys(policies)),
    }
    statement |= run.config.get("report", {})
    return page.filled("matching.html", statement, run=run, evaluations=evaluations, tables=report_tables, plots=plots)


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


def log_results(run: MatchingRun, tracker: Tracker, artifacts: Mapping[str, bytes]) -> None:
    """Make one MLflow run for each matcher."""
    for result in run.results:
        tags = {"raypad.run": run.run, "raypad.kind": "matching", "raypad.signature": result.signature}
        parameters = run.config | result.provenance | {"model": result.model}
        tracker.log_plain(f"{result.model} on {result.dataset}", tags, parameters, _metrics(result), artifacts)


def _metrics(result: MatchingResult) -> Iterator[_Metric]:
    yield "fte", result.fte
    yield from _slice_metrics("", result.overall)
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
