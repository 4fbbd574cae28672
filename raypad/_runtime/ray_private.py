"""Every use of Ray's private API, so that a new release of Ray needs checking in this file only.

Ray is imported inside the functions, because a job that runs locally never needs it.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def address_of_ray_start() -> str | None:
    """The address that `ray start` last wrote down on this machine. That cluster may have ended since."""
    temporary_folder = os.environ.get("RAY_TMPDIR", os.environ.get("TMPDIR", "/tmp"))
    try:
        return Path(temporary_folder, "ray", "ray_current_cluster").read_text().strip()
    except OSError:
        return None


@contextmanager
def _replaced(owner: object, **replacements: object) -> Iterator[None]:
    """A name that Ray no longer has raises AttributeError, so that no replacement can fail in silence."""
    originals = {name: getattr(owner, name) for name in replacements}
    for name, replacement in replacements.items():
        setattr(owner, name, replacement)
    try:
        yield
    finally:
        for name, original in originals.items():
            setattr(owner, name, original)


def _nothing(*arguments: object, **keywords: object) -> None:
    pass


@contextmanager
def bare_head_on_loopback() -> Iterator[None]:
    """For as long as a private cluster lives.

    Its head starts no autoscaler, log monitor or dashboard process. They take seconds, and the last is what asks the
    cloud's metadata addresses about the host, even with the dashboard and usage statistics turned off.
    """
    from ray._private import node, ray_constants

    with (
        # What RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 does. Ray read that variable when it was imported.
        _replaced(ray_constants, ENABLE_RAY_CLUSTER=False),
        _replaced(node.Node, start_monitor=_nothing, start_log_monitor=_nothing, start_api_server=_nothing),
    ):
        yield


@contextmanager
def no_notice_of_infeasible_requests() -> Iterator[None]:
    """raypad asks for more than an unknown maximum on purpose, and says itself what it is waiting for."""
    from ray._private import worker

    show = worker.print_to_stdstream

    def show_others(data: dict[str, Any], ignore_prefix: bool) -> None:
        if not any("infeasible resource requests" in line for line in data["lines"]):
            show(data, ignore_prefix)

    with _replaced(worker, print_to_stdstream=show_others):
        yield


@contextmanager
def no_ray_data_helper_actors() -> Iterator[None]:
    """Ray Data starts an actor each for dashboard statistics, autoscaling, and where its other actors are.

    A private cluster has no dashboard, cannot grow and is one node. There they only cost a third of a job's start.
    """
    import ray
    from ray.data._internal import stats
    from ray.data._internal.execution import streaming_executor
    from ray.data._internal.execution.interfaces import ExecutionResources
    from ray.data._internal.execution.operators import actor_pool_map_operator

    resources = ExecutionResources.from_resource_dict(ray.cluster_resources())
    fixed_cluster = SimpleNamespace(
        try_trigger_scaling=_nothing, on_executor_shutdown=_nothing, get_total_resources=lambda: resources
    )
    no_tracker = SimpleNamespace(update_actor_location=SimpleNamespace(remote=_nothing))
    with (
        _replaced(
            stats._StatsManager,
            gen_dataset_id_from_stats_actor=lambda: uuid.uuid4().hex,
            register_dataset_to_stats_actor=_nothing,
            update_execution_metrics=_nothing,
            update_iteration_metrics=_nothing,
        ),
        _replaced(streaming_executor, create_cluster_autoscaler=lambda *_, **__: fixed_cluster),
        _replaced(
            actor_pool_map_operator,
            get_or_create_actor_location_tracker=lambda: no_tracker,
            get_actor_locations=lambda _: {},
        ),
    ):
        yield


def torch_backend_class() -> type:
    """What Ray Train's `TorchConfig` sets its workers up with, to be subclassed."""
    from ray.train.torch.config import _TorchBackend

    return _TorchBackend


def set_torch_distributed_variables() -> None:
    """On a Ray Train worker: RANK, WORLD_SIZE and the other environment variables that `torchrun` would set."""
    from ray.train.torch.config import _set_torch_distributed_env_vars

    _set_torch_distributed_env_vars()


def fit_interruptibly(trainer: Any) -> None:
    """A Ray Train trainer's `fit`, in which Ctrl-C raises KeyboardInterrupt as it does everywhere else.

    Ray's own handler ends the program without a word. It also stays after the training, and keeps the controller's
    process alive.
    """
    import ray

    controllers: list[Any] = []
    trainer._register_sigint_handler = controllers.append
    try:
        trainer.fit()
    except KeyboardInterrupt:
        for controller in controllers:
            # It frees the workers' CPUs and GPUs, and then exits instead of answering.
            with suppress(ray.exceptions.RayActorError):
                ray.get(controller.abort.remote())
        raise
    finally:
        controllers.clear()
