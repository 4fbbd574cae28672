"""What MLflow's copy of a run must lose to agree with the run's folder. No name is needed for that."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from raypad._erasure.pages import made_for_mlflow
from raypad._erasure.run_folders import EDITED, Record, RunFolder
from raypad._erasure.runs import LISTS_OF_IMAGES
from raypad._metrics.detail import Detail
from raypad._reporting.escaping import as_key
from raypad._reporting.mlflow_client import LONGEST_NAME, LONGEST_VALUE, TrackedRun
from raypad._reporting.rendering import Rendering
from raypad._reporting.tracked_runs import POSITION_TAG, tracked_runs
from raypad._store.runs import StoredRun
from raypad.results import Run

RUN_TAG = "raypad.run"
# The `revision` of the folder that a copy agrees with. It is set last.
REVISION_TAG = "raypad.edited"
NAME_TAG = "mlflow.runName"
PARENT_TAG = "mlflow.parentRunId"
_SIGNATURE_TAG = "raypad.signature"


@dataclass(frozen=True)
class Logged:
    """One of MLflow's runs, as it is."""

    id: str
    tags: Mapping[str, str]
    parameters: Mapping[str, str]
    metric_keys: Collection[str]


@dataclass(frozen=True)
class Correction:
    """The tags and the parameters that change, and the keys of the metrics that go."""

    tags: Mapping[str, str]
    parameters: Mapping[str, str]
    metric_keys: Collection[str]


def revision_of(folder: RunFolder) -> str | None:
    """None for a run that has lost nothing, or that did not get as far as MLflow."""
    edited = folder.read_json(EDITED)
    return edited["revision"] if edited and "results.json" in folder.listing else None


def due_artifacts(folder: RunFolder, names: Collection[str], tags: Mapping[str, str]) -> dict[str, bytes | None]:
    """What those of these artifacts that are raypad's must hold. None stands for one that the run has lost.

    `tags` are those of MLflow's run, and say which result it is about.
    """
    due: dict[str, bytes | None] = dict.fromkeys(LISTS_OF_IMAGES)
    due |= {name: folder.read(name) for name in names if name in folder.listing}
    due |= made_for_mlflow(folder.record or {})
    if POSITION_TAG in tags and folder.stored_run:
        due |= _own_files(folder.stored_run, names, tags)
    return {name: contents for name, contents in due.items() if name in names}


def _own_files(stored: StoredRun, names: Collection[str], tags: Mapping[str, str]) -> dict[str, bytes | None]:
    """Those that were made for one result alone. One that cannot be made again goes."""
    from raypad._reporting import result_files  # The page's libraries are slow to import.

    renderers = result_files.renderers(stored.run, stored.details, int(tags[POSITION_TAG]), is_child=PARENT_TAG in tags)
    logged = {name: render for name, render in renderers.items() if name in names}
    return dict.fromkeys(logged) | Rendering().make(logged)


def correction(logged: Logged, record: Record) -> Correction:
    due, result = _counterpart(logged, record)
    slices = set()
    for breakdown, by_value in result.get("by", {}).items():
        slices |= {(as_key(breakdown), as_key(value)) for value in by_value}
    tags = {**due.tags, NAME_TAG: due.name[:LONGEST_NAME] or logged.tags.get(NAME_TAG, "")}
    return Correction(
        tags=_differing(logged.tags, tags),
        parameters=_differing(logged.parameters, due.parameters),
        metric_keys={
            key for key in logged.metric_keys if key.startswith("by/") and tuple(key.split("/")[1:3]) not in slices
        },
    )


def _differing(logged: Mapping[str, str], due: Mapping[str, object]) -> dict[str, str]:
    texts = {key: str(due[key])[:LONGEST_VALUE] for key in logged.keys() & due.keys()}
    return {key: text for key, text in texts.items() if text != logged[key]}


def _counterpart(logged: Logged, record: Record) -> tuple[TrackedRun, Record]:
    """What would be logged now in the place of this run, and the result that it is about."""
    config = record.get("config", {})
    results: Sequence[Record] = record.get("results", [])
    if record["kind"] == "pad":
        (parent,) = tracked_runs(Run.model_validate(record), [Detail()] * len(results), {}, parent="")
        whole = TrackedRun("", {key: tag for key, tag in parent.tags.items() if key != "raypad.kind"}, config)
        candidates = parent.children
    else:
        whole = TrackedRun("", {}, config)
        candidates = [
            TrackedRun(
                f"{result['model']} on {result['dataset']}",
                {_SIGNATURE_TAG: result["signature"]},
                config | result["provenance"],
            )
            for result in results
        ]
    if _SIGNATURE_TAG not in logged.tags or not candidates:
        return whole, {}

    # Erasure may have changed a fold's name, or the conditions in a signature.
    def likeness(pair: tuple[TrackedRun, Record]) -> tuple[bool, int]:
        due, _ = pair
        shared = set(due.tags[_SIGNATURE_TAG].split("|")).intersection(logged.tags[_SIGNATURE_TAG].split("|"))
        return due.name[:LONGEST_NAME] == logged.tags.get(NAME_TAG), len(shared)

    return max(zip(candidates, results, strict=True), key=likeness)
