"""`raypad audit`: what could make a dataset's error rates mislead, found before any model is run."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from raypad._audit import outputs
from raypad._audit.duplicates import duplicate_findings, picture_numbers
from raypad._audit.images import measured_images, plan_datasets
from raypad._audit.shortcuts import examine_shortcuts
from raypad._audit.small_slices import small_slice_findings
from raypad._audit.subjects import subject_findings
from raypad._audit.unreadable import unreadable_findings
from raypad._pipeline.publishing import publish_run, recorded_config, timestamp
from raypad._reduction.label_join import open_labels
from raypad._reduction.request import Request, request_from
from raypad._reporting.tracking import tracker_for
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.names import unions
from raypad._runtime.options import (
    ExecutorOptions,
    Location,
    Many,
    Pair,
    RunOptions,
    ServiceOptions,
    Share,
    TableOptions,
    option,
)
from raypad._store.fingerprints import versions
from raypad._store.layout import open_store
from raypad._store.runs import new_run_name
from raypad.audit_results import AuditRun

__all__ = ["AuditConfig", "audit"]


class AuditConfig(ServiceOptions, ExecutorOptions, TableOptions):
    """Look for shortcuts, duplicates, leaks, unreadable images and small slices. An error gives exit 3."""

    dataset: Many[Location] = option(..., "[NAME=]DATASET", "Parquet shards. A repeated NAME is a union.", min_length=1)
    out: Location | None = option(None, "STORE", "Keep the measures and the report here, and track the run.")
    labels: Location | None = option(None, "TABLE", "Labels and other columns, joined by filename.")
    join: Literal["filename", "stem"] = option("filename", "", "With stem, folders and extensions do not count.")
    where: Many[Pair] = option((), "COLUMN[!]=VALUE", "Audit only these rows, or with != all others.")
    by: Many[str] = option(("country",), "COLUMN[,COLUMN]", "Check the size of the slices by a column, or a crossing.")
    ap: Many[Annotated[int, Field(ge=1)]] = option((), "N", "Slices must be able to show an APCER of 1/N, and of 1%.")
    bpcer: Many[Share] = option((), "RATE", "Slices must be able to show this BPCER, as 0.01 or 1%.")


def audit(config: AuditConfig) -> AuditRun:
    """Only the images that the store has not measured are read. Without `out`, nothing is stored or tracked."""
    request = _request_for(config)
    labels = open_labels(config.labels, config._labels_reading())
    datasets = plan_datasets(unions(config.dataset), config, request, labels, config.out)
    tracker = tracker_for(config, files.output(config.out)) if config.out else None
    store = open_store(config.out) if config.out else None
    if tracker:
        tracker.prepare()

    with Cluster.from_options(config) as cluster:
        images, decoded = measured_images(datasets, store, request, labels, cluster.readers(config.executor))

    pictures = picture_numbers(images)
    cues, shortcut_findings = examine_shortcuts(images, pictures)
    findings = [
        *shortcut_findings,
        *duplicate_findings(images, pictures),
        *subject_findings(images),
        *unreadable_findings(images),
        *small_slice_findings(images, request),
    ]

    run = AuditRun(
        run=new_run_name(),
        status="check_failed" if any(finding.severity == "error" for finding in findings) else "ok",
        findings=sorted(findings, key=lambda finding: finding.severity != "error"),
        datasets=[outputs.described(dataset, images, cues[dataset.name]) for dataset in datasets],
        measured=decoded,
        created=timestamp(),
        versions=versions(),
        config=recorded_config(config),
    )
    if store:
        reports = {"report.html": partial(outputs.render_report, run)}
        publish_run(run, store, tracker, private_files={}, reports=reports, log=partial(outputs.log_run, run))
    return run


def _request_for(config: AuditConfig) -> Request:
    """The slices and rates that `evaluate` would be asked for with these options."""
    options = config.model_dump(include={"by", "where", "ap", "bpcer", "label_map", "join"})
    return request_from(RunOptions(**options), models=[])
