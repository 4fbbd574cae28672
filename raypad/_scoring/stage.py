"""The scoring stage as the driver sees it: settle the profile, find what is missing, score it, and check."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Literal

from raypad._datasets.tables import consecutive
from raypad._models.protocol import Profile
from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._scoring.coordinator import ModelStatus, Throughput
from raypad._scoring.options import ScoringOptions
from raypad._scoring.tasks import Backlog, shared_tasks, shuffled_tasks
from raypad._store import fingerprints, score_tables
from raypad._store.fingerprints import ResolvedModel
from raypad._store.layout import Store
from raypad._store.plan import Unit
from raypad.errors import InputError, RunError

_WEIGHTS_AT_ONCE = 2 << 30


@dataclass(frozen=True)
class Scored:
    """One model after the stage: a table for every unit, unless it is broken."""

    tables: Mapping[str, files.File]
    seconds: float
    model_status: ModelStatus
    throughput: Throughput = field(default_factory=Throughput)


def settle_device(options: ScoringOptions, cluster: Cluster) -> Literal["cpu", "cuda"]:
    wants_gpu = options.device == "cuda" or options.gpus_per_actor is not None
    if options.device == "cpu":
        if wants_gpu:
            raise InputError("--gpus-per-actor contradicts --device cpu. Leave one out.")
        return "cpu"
    _, gpus = cluster.capacity("GPU")
    if wants_gpu and not gpus:
        raise InputError("A GPU was asked for, but the cluster has none and can add none. Use --device cpu.")
    return "cuda" if gpus else "cpu"


def settle_profile(options: ScoringOptions, cluster: Cluster, kept: Profile | None = None) -> Profile:
    """What the options leave open follows the `kept` profile, if there is one."""
    if options.mode == "reference" and (options.compile or options.decoder != "auto"):
        raise InputError("--compile and --decoder are for --mode fast. Leave them out.")
    device = kept.device if kept and options.device in ("auto", kept.device) else settle_device(options, cluster)
    if options.mode == "reference" or device == "cpu":
        return replace(Profile.reference(device), compiled=options.compile)
    if options.decoder != "auto":
        return Profile(device, "float16", options.decoder, options.compile)
    if kept and kept.decoder != "pillow":
        return replace(kept, compiled=options.compile)
    installed = find_spec("nvidia") and find_spec("nvidia.nvimgcodec")
    return Profile(device, "float16", "nvimgcodec" if installed else "torchvision", options.compile)


def score(
    cluster: Cluster,
    store: Store,
    candidates: Mapping[str, ResolvedModel],
    units: Sequence[Unit],
    backlogs: Mapping[str, Backlog],
    options: ScoringOptions,
    *,
    strict: bool,
    hidden: Sequence[str],
) -> dict[str, Scored]:
    """Models are keyed by fingerprint. Those that fit together share each read, and the others take turns."""
    scored = {model: Scored(left.tables, 0, ModelStatus()) for model, left in backlogs.items()}
    for turn in _turns({model: candidates[model] for model, left in backlogs.items() if left.images}, options):
        from raypad._scoring.pool import run_pool

        together = {model: candidates[model] for model in turn}
        for resolved in together.values():
            fingerprints.record_model(store, resolved)
        started = time.monotonic()
        arrange = shuffled_tasks if candidates[turn[0]].model.is_isolated else shared_tasks
        tasks = arrange(units, {model: backlogs[model] for model in together})
        model_status, throughput = run_pool(cluster, store, together, tasks, options, strict=strict, hidden=hidden)
        seconds = time.monotonic() - started
        for model in together:
            scored[model] = Scored(
                score_tables.stored(store, model), seconds, model_status.get(model, ModelStatus()), throughput
            )

    # Completeness rests on the plan and the store, not on Ray's word.
    for model, outcome in scored.items():
        settled = outcome.tables.keys() | outcome.model_status.unreadable.keys()
        wanted = backlogs[model].images.keys() | backlogs[model].tables.keys()
        if not outcome.model_status.broken and (missing := wanted - settled):
            raise RunError(
                f"{len(missing):,} score tables of {candidates[model].model.name} did not reach "
                f"{files.redacted(store.uri)}. Check that every node shares it, then run again."
            )
    return scored


def _turns(waiting: Mapping[str, ResolvedModel], options: ScoringOptions) -> list[list[str]]:
    """Submissions go first, so that a node that cannot confine them is found before hours are spent."""
    apart = [model for model, resolved in waiting.items() if resolved.model.is_isolated]
    modes = defaultdict(list)  # A model and its reference share a pool, which spares a start.
    for model, resolved in waiting.items():
        if model not in apart:
            modes[resolved.reference.fingerprint].append(model)
    others = list(modes.values())
    sizes = [(1, waiting[models[0]].model.contents.size) for models in others]
    runs = consecutive(sizes, (options.models_at_once, _WEIGHTS_AT_ONCE))
    return [*([model] for model in apart), *([model for at in run for model in others[at]] for run in runs)]
