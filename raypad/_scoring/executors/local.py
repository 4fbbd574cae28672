"""The local executor: a worker in each of a few processes on this machine. It never imports Ray."""

import os
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any

from raypad._runtime.nodes import visible_gpus
from raypad._scoring.coordinator import Coordinator, PoolReport
from raypad._scoring.executors.sizing import PoolSize
from raypad._scoring.sandbox.processes import Child, python_call
from raypad._scoring.tasks import Task
from raypad._scoring.worker import Worker
from raypad._scoring.worker_models import Assignment
from raypad.errors import InputError, RunError

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class _Call:
    """From a worker to the coordinator."""

    method: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    wants_answer: bool


@dataclass(frozen=True)
class _Ready:
    """A worker has started, or has finished its task."""


def run_pool(
    assignment: Assignment, tasks: Sequence[Task], size: PoolSize, on_progress: Callable[[int], None]
) -> PoolReport:
    coordinator = Coordinator()
    waiting = deque(tasks)
    with ExitStack() as stack:
        processes = [
            stack.enter_context(closing(_WorkerProcess(assignment, _variables(number, size))))
            for number in range(size.initial)
        ]
        while waiting or any(process.task for process in processes):
            wait([process.connection for process in processes if process.task or waiting], _POLL_SECONDS)
            for process in processes:
                process.attend(coordinator, waiting)
            on_progress(coordinator.images())
    return coordinator.report()


def _variables(number: int, size: PoolSize) -> dict[str, str]:
    """What Ray would set for an actor of this size, so that both executors do the same arithmetic."""
    variables = {"OMP_NUM_THREADS": str(size.threads), **os.environ}
    if size.gpus:
        gpus = visible_gpus()
        variables["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]
    return variables


class _WorkerProcess:
    """The driver's end of a worker. One that dies is replaced, and its task is put back."""

    def __init__(self, assignment: Assignment, variables: dict[str, str]) -> None:
        self._assignment = assignment
        self._variables = variables
        self._start()

    def _start(self) -> None:
        self.task: Task | None = None
        self._is_ready = False
        self.connection, theirs = Pipe()
        with theirs:
            command = python_call(serve, str(theirs.fileno()))
            self._child = Child(command, self._variables, descriptors=[theirs.fileno()])

    def attend(self, coordinator: Coordinator, waiting: deque[Task]) -> None:
        """Answer what the worker has sent, and give it a task if it has none."""
        has_ended = self._child.wait() is not None
        with suppress(EOFError, ConnectionError):  # It has died, which a later round will see.
            while self.connection.poll():
                self._handle(self.connection.recv(), coordinator)
            if self._is_ready and not self.task and waiting:
                self.task = waiting.popleft()
                self.connection.send(self.task)
        if has_ended:
            self._replace(waiting)

    def _handle(self, message: object, coordinator: Coordinator) -> None:
        match message:
            case _Call():
                answer = message.method(coordinator, *message.arguments, **message.keywords)
                if message.wants_answer:
                    self.connection.send(answer)
            case _Ready() if self._is_ready:
                self.task = None
            case _Ready():
                self._is_ready = True
                self.connection.send(self._assignment)
            case Exception():
                raise message

    def _replace(self, waiting: deque[Task]) -> None:
        if not self._is_ready:
            ending = self._child.wait()
            raise RunError(f"A worker process ended as it started ({ending}). It printed:\n{self._child.printed()}")
        if self.task:
            waiting.appendleft(self.task)
        self.close()
        self._start()

    def close(self) -> None:
        self._child.stop()
        self.connection.close()


def serve(descriptor: str) -> None:
    """The worker's end."""
    connection = Connection(int(descriptor))
    connection.send(_Ready())
    try:
        worker = Worker(connection.recv(), _PipeLink(connection))
        while True:
            worker.run(connection.recv())
            connection.send(_Ready())
    except (InputError, RunError) as error:
        connection.send(error)
    except Exception:
        connection.send(RuntimeError(f"A worker met a bug.\n{traceback.format_exc()}"))


class _PipeLink:
    """Reaches a coordinator in the driver."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def ask(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        self._connection.send(_Call(method, arguments, keywords, wants_answer=True))
        return self._connection.recv()

    def tell(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        self._connection.send(_Call(method, arguments, keywords, wants_answer=False))
