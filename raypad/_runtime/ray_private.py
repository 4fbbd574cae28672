"""Every use of Ray's private API, so that a new release of Ray needs checking in this file only.

Ray is imported inside the functions, because a job that runs locally never needs it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def address_of_ray_start() -> str | None:
    """The address that `ray start` last wrote down on this machine. That cluster may have ended since."""
    temporary_folder = os.environ.get("RAY_TMPDIR", os.environ.get("TMPDIR", "/tmp"))
    try:
        return Path(temporary_folder, "ray", "ray_current_cluster").read_text().strip()
    except OSError:
        return None


@contextmanager
def bound_to_loopback() -> Iterator[None]:
    """What RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 does, for this process: Ray read that variable when it was imported."""
    from ray._private import ray_constants

    previous = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = previous
