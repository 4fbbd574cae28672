"""Joining a Ray cluster, or starting a private one that talks to loopback only."""

import logging
import os
import secrets
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from raypad._runtime import ray_private
from raypad._runtime.console import say
from raypad._runtime.files import redacted
from raypad.errors import InputError, RunError

# A process has one connection to Ray. A command that calls another, as the demo does, shares its cluster with it.
private_cluster_is_up = threading.Event()


@contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    say(f"Joining the Ray cluster at {redacted(address)}")
    try:
        _init(address)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Cannot join Ray at {redacted(address)}: {error}. Check --address.") from None
    try:
        with ray_private.no_notice_of_infeasible_requests():
            yield
    finally:
        _shutdown()


@contextmanager
def private_cluster() -> Iterator[None]:
    say("Starting a private Ray cluster")
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
    }
    with _environment(**variables), ray_private.bare_head_on_loopback():
        try:
            _start_head()
            private_cluster_is_up.set()
            yield
        finally:
            private_cluster_is_up.clear()
            _shutdown()


def _start_head() -> None:
    try:
        _init("local", include_dashboard=False, _system_config={"enable_metrics_collection": False})
    except Exception as error:  # Ray raises Exception itself when a node is slow to start.
        raise _start_error(error) from None


def _start_error(error: Exception) -> Exception:
    if "AF_UNIX path length" in str(error):
        variable = "RAY_TMPDIR" if "RAY_TMPDIR" in os.environ else "TMPDIR"
        return InputError(
            f"Ray cannot keep its sockets under {variable}={os.environ.get(variable)}, because the path is too long. "
            "Set RAY_TMPDIR to a folder whose path has at most 30 characters."
        )
    cause = " ".join(str(error).split())[:300]
    return RunError(
        f"The private Ray cluster did not start ({cause}). The machine may be too busy: run again, or give "
        "--executor local."
    )


def _init(address: str, **options: Any) -> None:
    import ray

    # Ray's core prints an error about restartable actors for every Ray Data pool, though nothing is wrong.
    # Raising its log level silences that, but is itself announced on stderr.
    level = os.environ.get("RAY_BACKEND_LOG_LEVEL", "fatal")
    with _keeping_sigterm_handler(), _environment(RAY_BACKEND_LOG_LEVEL=level), _silent_stderr():
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)


def _shutdown() -> None:
    import ray

    with _keeping_sigterm_handler():
        ray.shutdown()


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """Ray puts its own in place, which aborts with a native stack dump."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _silent_stderr() -> Iterator[None]:
    """By its descriptor, which native code writes to as well."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
