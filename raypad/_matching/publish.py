"""A matching run to its folder, and then to MLflow."""

import io
from collections.abc import Iterator, Sequence

import pyarrow.parquet as pq
import yaml

from raypad._matching import plots, report_tables
from raypad._matching.verification import Matched
from raypad._reporting import page
from raypad._reporting.escaping import as_key
from raypad._reporting.tracking import Tracker
from raypad._runtime import files
from raypad._runtime.console import say
from raypad._store.layout import Store
from raypad._store.runs import results_json
from raypad.errors import RunError
from raypad.matching_results import MatchingResult, MatchingRun, MatchSlice


def publish(run: MatchingRun, systems: Sequence[Matched], store: Store, tracker: Tracker | None) -> None:
    stated = {
        "system": ", ".join(result.model for result in run.results),
        "crew_size": ", ".join(dict.fromkeys(f"{each.zoo.users:,} subjects" for each in run.results if each.zoo)),
        "transaction_policy": ", ".join(dict.fromkeys(f"A transaction is {each.policy}" for each in run.results)),
    } | run.config.get("report", {})
    report = page.filled(
        "matching.html",
        {"title": "Face matching"} | stated,
        run=run,
        systems=systems,
        sheets=report_tables,
        plots=plots,
    )
    tracked = {
        "config.yaml": yaml.safe_dump(run.config, allow_unicode=True, sort_keys=False).encode(),
        "report.html": report,
        "results.json": results_json(run),
    }
    folder = store.run(run.run)
    for each in systems:
        if each.users is not None:
            pq.write_table(each.users, data := io.BytesIO())
            files.write(f"{folder}/users/{as_key(each.result.model)}.parquet", data.getvalue())
    for name, written in tracked.items():
        files.write(f"{folder}/{name}", written)
    say(f"Results and report.html are in {files.redacted(folder)}")
    if tracker:
        for result in run.results:
            tags = {"raypad.run": run.run, "raypad.kind": "matching", "raypad.signature": result.signature}
            parameters = run.config | result.provenance | {"model": result.model}
            try:
                tracker.log_plain(f"{result.model} on {result.dataset}", tags, parameters, _metrics(result), tracked)
            except RunError as error:
                raise RunError(f"{error} The results are written. Run again to log them.") from None


def _of_slice(prefix: str, found: MatchSlice) -> Iterator[tuple[str, float | None]]:
    yield from (
        (prefix + name, getattr(found, name)) for name in ("genuine", "impostor", "fta", "eer", "transaction_eer")
    )
    yield from ((f"{prefix}fnmr_at_fmr{rate}", value) for rate, value in found.fnmr_at_fmr.items())
    for name, at in found.at.items():
        yield from (
            (f"{prefix}at/{name}/{rate}", getattr(at, rate)) for rate in ("fmr", "fnmr", "far", "frr", "gfar", "gfrr")
        )


def _metrics(result: MatchingResult) -> Iterator[tuple[str, float | None]]:
    yield "fte", result.fte
    yield from _of_slice("", result.overall)
    for breakdown, slices in result.by.items():
        for value, each in slices.items():
            yield from _of_slice(f"by/{as_key(breakdown)}/{as_key(value)}/", each)
    if found := result.identification:
        yield from (("identification/rank1", share) for share in found.cmc[:1])
        for name, at in found.at.items():
            yield f"identification/{name}/fpir", at.fpir
            yield from ((f"identification/{name}/fnir{rank}", rate) for rank, rate in at.fnir.items())
    if both := result.whole_system:
        for name, counts in (("turned_away", both.turned_away), ("attacks_through", both.attacks_through)):
            yield f"whole_system/{name}", counts.errors / counts.total if counts.total else None
