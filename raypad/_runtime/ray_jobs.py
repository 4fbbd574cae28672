"""What the driver keeps up around a Ray Data or Ray Train job: quiet logs, and an actor to hear of progress from."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.data.context import DataContext

# Long enough for one task of a slow model, or for other jobs to leave the nodes.
NO_PROGRESS_HOURS = 6
_POLL_SECONDS = 0.25


@contextmanager
def quiet_data() -> Iterator[Any]:
    """Yield a Ray Data context without its own bars and logs, leaving the caller's settings as they were."""
    context = DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = NO_PROGRESS_HOURS * 3600
    context.max_consecutive_actor_init_deaths = 8  # An actor can be lost with its node while it starts.
    handlers = logging.getLogger("ray.data").handlers
    console_levels = {handler: handler.level for handler in handlers if handler.name == "console"}
    for handler in console_levels:
        handler.setLevel(logging.CRITICAL)
    try:
        with DataContext.current(context):
            yield context
    finally:
        for handler, level in console_levels.items():
            handler.setLevel(level)


@contextmanager
def beside_driver(actor_class: type) -> Iterator[Any]:
    """An actor on the driver's node, which is therefore lost only with the driver."""
    this_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    actor: Any = ray.remote(actor_class).options(num_cpus=0, label_selector=this_node).remote()
    try:
        yield actor
    finally:
        ray.kill(actor)


@contextmanager
def polling(method: Any, on_answer: Callable[[Any], None]) -> Iterator[None]:
    """Pass on what an actor's method returns, a few times a second and once at the end."""
    done = threading.Event()

    def poll() -> None:
        with suppress(ray.exceptions.RayError):  # The main thread reports a lost cluster.
            while not done.wait(_POLL_SECONDS):
                on_answer(ray.get(method.remote()))

    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(60)
    on_answer(ray.get(method.remote()))
