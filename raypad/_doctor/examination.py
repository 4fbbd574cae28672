"""Examining a node that scores: here, or as a Ray task on each kind of node."""

import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raypad._doctor import checks, speed
from raypad._doctor.checks import run_check
from raypad._doctor.findings import Check, NodeDiagnosis
from raypad._models.protocol import Profile
from raypad._runtime.nodes import Node
from raypad._store.plan import Unit
from raypad.errors import InputError, RunError

_GPU_WORKER_THREADS = 4
_MOST_SECONDS = 180


@dataclass(frozen=True)
class Examination:
    """What every node is asked. `gpu_profile` is for nodes that have a GPU, and None if GPUs are not to be used.

    `drivers_file` lies in the `store`, and shows whether a node sees the same one.
    """

    driver_versions: Mapping[str, str]
    gpu_profile: Profile | None
    sandbox: bool
    units: Sequence[Unit]
    store: str | None
    drivers_file: str

    def profile_on(self, node: Node) -> Profile:
        return self.gpu_profile if self.gpu_profile and node.gpus else Profile.reference("cpu")


def kind_of(node: Node) -> str:
    return f"{node.cpus:g} CPU, {node.gpus:g} GPU"


def examine(examination: Examination, node: Node) -> NodeDiagnosis:
    """Runs on that node."""
    profile = examination.profile_on(node)
    compute_checks = _compute_checks(profile)
    dataset_check = _dataset_check(examination.units)
    results = [
        run_check("versions", lambda: checks.same_versions(examination.driver_versions)),
        *compute_checks,
        _sandbox_check(examination, profile),
        dataset_check,
        _store_check(examination),
    ]

    measured = None
    if all(check.status != "failed" for check in compute_checks):
        units = examination.units if dataset_check.status == "ok" else ()
        try:
            measured = speed.measure(profile, units, _GPU_WORKER_THREADS if profile.device == "cuda" else 1)
        except (InputError, RunError) as error:
            results.append(Check("speed", "failed", str(error)))
    return NodeDiagnosis(kind_of(node), socket.gethostname(), results, measured)


def _compute_checks(profile: Profile) -> list[Check]:
    if profile.device == "cuda":
        gpu_checks = [run_check("driver", checks.gpu_driver), run_check("cuda", checks.cuda_operation)]
    else:
        gpu_checks = [Check(name, "skipped", "no GPU is used here") for name in ("driver", "cuda")]
    return [*gpu_checks, run_check("decoder", lambda: checks.decoder(profile))]


def _sandbox_check(examination: Examination, profile: Profile) -> Check:
    if not examination.sandbox:
        return Check("sandbox", "skipped", "--no-sandbox")
    return run_check("sandbox", lambda: checks.sandbox(profile))


def _dataset_check(units: Sequence[Unit]) -> Check:
    if not units:
        return Check("dataset", "skipped", "needs a --dataset that the driver can list")
    return run_check("dataset", lambda: checks.dataset(units[0]))


def _store_check(examination: Examination) -> Check:
    store = examination.store
    if not store:
        return Check("store", "skipped", "needs an --out that the driver can write to")
    return run_check("store", lambda: checks.shared_store(store, examination.drivers_file))


def examine_on_ray(examination: Examination, nodes: Sequence[Node]) -> list[NodeDiagnosis]:
    """One node of each kind, all at once. The tasks claim no CPU, so they do not queue behind other jobs."""
    import ray

    chosen = {kind_of(node): node for node in nodes if node.cpus or node.gpus}.values()
    task: Any = ray.remote(max_retries=0, max_calls=1)(examine)
    handles = []
    for node in chosen:
        on_gpu = examination.profile_on(node).device == "cuda"
        placed = task.options(num_cpus=0, num_gpus=0.01 if on_gpu else 0, label_selector={"ray.io/node-id": node.id})
        handles.append(placed.remote(examination, node))
    ray.wait(handles, num_returns=len(handles), timeout=_MOST_SECONDS)
    return [_answer(handle, node) for handle, node in zip(handles, chosen, strict=True)]


def _answer(handle: Any, node: Node) -> NodeDiagnosis:
    import ray

    try:
        diagnosis: NodeDiagnosis = ray.get(handle, timeout=1)
        return diagnosis
    except ray.exceptions.GetTimeoutError:
        ray.cancel(handle, force=True)
        problem = f"No answer in {_MOST_SECONDS} s. Other jobs may hold its GPUs: try again when they are done."
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        problem = f"raypad does not run there ({cause}). Install raypad and its dependencies on every node."
    return NodeDiagnosis(kind_of(node), node.host, [Check("task", "failed", problem)])
