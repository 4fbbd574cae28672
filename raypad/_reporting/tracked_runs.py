"""What MLflow is told of a PAD run: one run of its own for each model and dataset."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from raypad._metrics.detail import Detail
from raypad._reporting.escaping import as_key
from raypad._reporting.mlflow_client import Measurement, TrackedDataset, TrackedRun, measured_now
from raypad.results import CrossValidation, Gate, Rates, Result, Robustness, Run, Slice

DET_FIGURE = "det.svg"
THRESHOLDS = "thresholds.csv"
REPORT = "report.html"
# Where in `results.json` the result is that a run of MLflow's is about.
POSITION_TAG = "raypad.result"

_Values = Iterator[tuple[str, float | None]]

# These options list all of a run's models or datasets, or are no parameter of one result.
_OPTIONS_LEFT_OUT = ("model", "submission", "dataset", "scores", "report", "sandbox")
_IMAGE_COUNTS = ("total", "failed", "excluded", "whole_frame", "seen_in_training")
_LONGEST_DATASET_NAME = 500


def tracked_runs(
    run: Run,
    details: Sequence[Detail],
    artifacts: Mapping[str, bytes],
    parent: str | None,
    own_files: Callable[[int], Mapping[str, bytes]] = lambda position: {},
) -> list[TrackedRun]:
    """With a `parent`, there is one run of that kind, which has the artifacts and the results as its children.

    `own_files` gives the artifacts of the result at a position alone.
    """
    shared = artifacts if parent is None else {}
    results = []
    for position, (result, detail) in enumerate(zip(run.results, details, strict=True)):
        tracked = _tracked_result(run, result, detail)
        tags = {**tracked.tags, POSITION_TAG: str(position)}
        results.append(replace(tracked, tags=tags, artifacts={**shared, **own_files(position)}))
    if parent is None:
        return results
    tags = {"raypad.run": run.run, "raypad.kind": parent, **_gate_tags(run.gates)}
    tracked = TrackedRun(f"{parent} {run.run}", tags, artifacts=artifacts, children=results)
    if run.crossval:
        tracked = replace(tracked, parameters=_options(run), metrics=measured_now(_of_folds(run.crossval)))
    return [tracked]


def result_title(result: Result) -> str:
    title = f"{result.model} on {result.dataset}"
    return f"{title}, {result.perturbation}" if result.perturbation else title


def _of_folds(crossval: CrossValidation) -> _Values:
    for rate, spread in crossval.summary.items():
        for statistic, value in spread:
            yield f"{statistic}/{rate}", value


def _tracked_result(run: Run, result: Result, detail: Detail) -> TrackedRun:
    return TrackedRun(
        name=result_title(result),
        tags=_tags(run, result),
        parameters=_parameters(run, result),
        metrics=measured_now(_metrics(result)) + _history(detail),
        dataset=_dataset(result),
    )


def _tags(run: Run, result: Result) -> dict[str, str]:
    own_gates = [gate for gate in run.gates if gate.model == result.model and gate.dataset in ("", result.dataset)]
    return {
        "raypad.run": run.run,
        **_gate_tags(own_gates),
        "raypad.signature": result.signature,
        "raypad.training_run": result.provenance.get("training_run", ""),
        "raypad.unranked": result.unranked or "",
        "raypad.keys": json.dumps(_names_by_key(result), ensure_ascii=False),
    }


def _gate_tags(gates: Sequence[Gate]) -> dict[str, str]:
    failed = dict.fromkeys(gate.name for gate in gates if not gate.passed)
    if not failed:
        return {"raypad.status": "ok"}
    return {"raypad.status": "gate_failed", "raypad.failed_gates": ", ".join(failed)}


def _names_by_key(result: Result) -> dict[str, str]:
    """The names of species and slices that had to change to fit into a metric's key."""
    names = set(result.overall.species)
    for breakdown, slices in result.by.items():
        names |= {breakdown, *slices}
    return {as_key(name): name for name in sorted(names) if as_key(name) != name}


def _options(run: Run) -> dict[str, Any]:
    return {option: value for option, value in run.config.items() if option not in _OPTIONS_LEFT_OUT}


def _parameters(run: Run, result: Result) -> dict[str, Any]:
    parameters = _options(run)
    for key, value in result.provenance.items():
        # `model` and `dataset` are taken by their names.
        parameters[f"{key}_location" if key in ("model", "dataset") else key] = value
    parameters |= {"model": result.model, "dataset": result.dataset, "higher": result.higher}
    parameters |= {f"version.{library}": version for library, version in run.versions.items()}
    return parameters


def _dataset(result: Result) -> TrackedDataset:
    """The images, or for `raypad metrics` the file of scores."""
    provenance = result.provenance
    return TrackedDataset(
        name=result.dataset[:_LONGEST_DATASET_NAME],
        digest=provenance.get("dataset_fingerprint") or provenance["scores_fingerprint"],
        source=json.dumps({"uri": provenance.get("dataset") or provenance["scores"]}),
        profile=json.dumps({"num_rows": result.images.total}),
    )


def _history(detail: Detail) -> list[Measurement]:
    """The rates of each `rescore` run so far, as steps of one metric, so that MLflow draws their trend."""
    measurements = []
    for step, past in enumerate(detail.history):
        timestamp_ms = int(datetime.fromisoformat(past.created).timestamp() * 1000)
        for rate, value in past.rates.items():
            measurements.append(Measurement(f"history/{rate}", value, timestamp_ms, step))
    return measurements


def _metrics(result: Result) -> _Values:
    yield "rank", result.rank
    yield from _of_execution(result)
    yield from _of_robustness(result.robustness)
    yield from _of_slice("", result.overall)
    for name, fixed in result.thresholds.items():
        yield f"at/{name}/threshold", fixed.value
    if result.overall.pooled:
        for rate, (low, high) in result.overall.pooled.intervals.items():
            yield f"interval/{rate}/low", low
            yield f"interval/{rate}/high", high
    for breakdown, slices in result.by.items():
        for value, slice_ in slices.items():
            yield from _of_slice(f"by/{as_key(breakdown)}/{as_key(value)}/", slice_)
        for threshold, differential in result.differentials.get(breakdown, {}).items():
            yield f"differential/{as_key(breakdown)}/{threshold}/fdr", differential.fdr
            yield f"differential/{as_key(breakdown)}/{threshold}/garbe", differential.garbe


def _of_execution(result: Result) -> _Values:
    for name in _IMAGE_COUNTS:
        yield f"images/{name}", getattr(result.images, name)
    for label, counts in result.images.crops.items():
        for name, count in counts:
            yield f"crops/{as_key(label)}/{name}", count
    for name, value in result.execution:
        if isinstance(value, int | float):
            yield f"execution/{name}", value
    for stage, share in result.execution.time_shares.items():
        yield f"execution/time/{stage}", share
    for decoder, images in result.execution.decoders.items():
        yield f"execution/decoder/{as_key(decoder)}", images
    for name, value in result.drift or ():
        yield f"drift/{name}", value


def _of_robustness(robustness: Robustness | None) -> _Values:
    if robustness is None:
        return
    for rate, gap in robustness.gaps.items():
        yield f"gap/{rate}", gap.difference
        for end, value in zip(("low", "high"), gap.interval or (), strict=False):
            yield f"gap/{rate}/{end}", value
    for name, value in robustness.flips or ():
        if isinstance(value, int):
            yield f"flips/{name}", value


def _of_slice(prefix: str, slice_: Slice) -> _Values:
    yield f"{prefix}bona_fide", slice_.bona_fide
    yield f"{prefix}attacks", slice_.attacks
    yield f"{prefix}bpnrr", slice_.bpnrr
    for species, apnrr in slice_.apnrr.items():
        yield f"{prefix}species/{as_key(species)}/apnrr", apnrr
    yield from _of_view(prefix, slice_.pooled)
    yield from _of_view(f"{prefix}worst_species/", slice_.worst_species)
    for species, rates in slice_.species.items():
        yield from _of_view(f"{prefix}species/{as_key(species)}/", rates)
    for threshold, errors in slice_.at.items():
        for rate in ("apcer", "bpcer", "acer", "hter"):
            yield f"{prefix}at/{threshold}/{rate}", getattr(errors, rate)


def _of_view(prefix: str, rates: Rates | None) -> _Values:
    if rates:
        for rate, value in rates.values().items():
            yield prefix + rate, value
