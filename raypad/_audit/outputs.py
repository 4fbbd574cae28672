"""What an audit hands to the publisher: the facts of each dataset, its page, and what MLflow is told."""

from collections import Counter
from collections.abc import Iterator, Mapping

import pyarrow as pa

from raypad._audit import report_tables
from raypad._audit.images import LABEL, each_dataset, folded_codes
from raypad._audit.shortcuts import MOST_PER_CLASS
from raypad._datasets.labels import BONA_FIDE
from raypad._reporting import page
from raypad._reporting.escaping import as_key
from raypad._reporting.tracking import Tracker
from raypad._runtime.console import say
from raypad._runtime.files import redacted
from raypad._store.measure_tables import UNREADABLE
from raypad._store.plan import Dataset
from raypad._store.runs import results_json
from raypad.audit_results import AuditedDataset, AuditRun, Cue


def described(dataset: Dataset, all_images: pa.Table, cues: list[Cue]) -> AuditedDataset:
    images = dict(each_dataset(all_images))[dataset.name]
    labels = Counter(images[LABEL].drop_null().to_pylist())
    _, subjects = folded_codes(images["subject"])
    return AuditedDataset(
        name=dataset.name,
        location=dataset.location,
        images=len(images),
        bona_fide=labels[BONA_FIDE],
        attacks=labels.total() - labels[BONA_FIDE],
        subjects=len(list(filter(None, subjects))),
        unreadable=len(images) - images[UNREADABLE].null_count,
        cues=cues,
    )


def render_report(run: AuditRun) -> bytes:
    """The contents of `report.html`."""
    statement = {"title": f"Audit of {_names(run)}"}
    return page.filled("audit.html", statement, run=run, tables=report_tables, most_per_class=MOST_PER_CLASS)


def artifacts_without_images(run: AuditRun, *, with_report: bool = True) -> dict[str, bytes]:
    """MLflow gets the results and the report without the lists of images, which stay in the run's folder."""
    findings = [finding.model_copy(update={"images": [], "details": []}) for finding in run.findings]
    unnamed = run.model_copy(update={"findings": findings})
    artifacts = {"results.json": results_json(unnamed)}
    if with_report:
        artifacts["report.html"] = render_report(unnamed)
    return artifacts


def log_run(run: AuditRun, tracker: Tracker, artifacts: Mapping[str, bytes]) -> None:
    artifacts = {**artifacts, **artifacts_without_images(run, with_report="report.html" in artifacts)}
    tags = {"raypad.run": run.run, "raypad.kind": "audit", "raypad.status": run.status}
    tracker.log_plain(f"audit of {_names(run)}", tags, run.config, _metrics(run), artifacts)
    say(f"Logged to MLflow at {redacted(tracker.uri)}")


def _names(run: AuditRun) -> str:
    return ", ".join(dataset.name for dataset in run.datasets)


def _metrics(run: AuditRun) -> Iterator[tuple[str, float]]:
    for severity in ("error", "warning"):
        yield f"{severity}s", sum(finding.severity == severity for finding in run.findings)
    for check, count in Counter(finding.check for finding in run.findings).items():
        yield f"findings/{check}", count
    yield "measured", run.measured
    for dataset in run.datasets:
        prefix = f"dataset/{as_key(dataset.name)}/"
        for name in ("images", "bona_fide", "attacks", "subjects", "unreadable"):
            yield prefix + name, getattr(dataset, name)
        for cue in dataset.cues:
            species = f"species/{as_key(cue.species)}/" if cue.species else ""
            yield f"{prefix}{species}auc/{cue.name}", cue.auc
