"""A run's reports, made again from what its folder is to hold. Their libraries are slow to import, so that is late."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from raypad._metrics.detail import Detail, Details
from raypad._reporting.leaderboard import entries_of, leaderboards_of, leaderboards_of_run
from raypad._store.runs import StoredRun
from raypad.audit_results import AuditRun
from raypad.matching_results import MatchingRun
from raypad.results import Run


def page_of(record: Mapping[str, Any], details: Mapping[str, Any] | None, users: Mapping[str, pa.Table]) -> bytes:
    """`users` are a matching run's tables, by their paths."""
    if record["kind"] == "audit":
        from raypad._audit.outputs import render_report

        return render_report(AuditRun.model_validate(record))

    # A matching run of the first release stored no curves.
    curves = Details.model_validate(details).results if details else [Detail()] * len(record["results"])
    if record["kind"] == "matching":
        return _matching_page(MatchingRun.model_validate(record), curves, users)

    from raypad._reporting import page

    return page.render(leaderboards_of(entries_of([StoredRun(Run.model_validate(record), curves, None)])))


def _matching_page(run: MatchingRun, details: list[Detail], users: Mapping[str, pa.Table]) -> bytes:
    from raypad._matching import outputs
    from raypad._matching.evaluation import MatcherEvaluation

    evaluations = [
        MatcherEvaluation(result, detail, users.get(outputs.users_path(result.model)))
        for result, detail in zip(run.results, details, strict=True)
    ]
    return outputs.render_report(run, evaluations)


def matrix_of(record: Mapping[str, Any]) -> bytes:
    from raypad._reporting import exports

    return exports.matrix(leaderboards_of_run(Run.model_validate(record)))


def made_for_mlflow(record: Mapping[str, Any]) -> dict[str, bytes]:
    """The artifacts that are not the files of the run's folder."""
    if record["kind"] != "audit":
        return {}
    from raypad._audit.outputs import artifacts_without_images

    return artifacts_without_images(AuditRun.model_validate(record))
