"""A store for the length of one command. Workers hand over their scores through a store, even if none is to be kept."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from raypad._runtime import files
from raypad._runtime.cluster import Cluster
from raypad._runtime.options import ExecutorChoice
from raypad._scoring.sandbox.processes import Scratch


@contextmanager
def scratch_store(cluster: Cluster, executor: ExecutorChoice, *, beside: str) -> Iterator[str]:
    """Its location. It holds filenames, hashes and scores, and never an image.

    A cluster's nodes cannot see this machine's temporary folder, so for them it lies `beside` the command's output.
    """
    if executor == "local" or cluster.is_fixed:
        with closing(Scratch()) as scratch:
            yield str(scratch.path / "store")
        return

    uri = f"{beside.rpartition('/')[0]}/.raypad-{secrets.token_hex(8)}"
    try:
        yield uri
    finally:
        storage, path = files.filesystem(uri)
        files.remove_all([file.uri for file in files.list_files(uri).values()])
        if files.is_local(uri):  # Only there do empty folders remain.
            with suppress(FileNotFoundError):
                storage.rm(path, recursive=True)
