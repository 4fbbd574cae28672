"""A store's folders, and the small versioned records in them."""

import json
import socket
from dataclasses import dataclass
from typing import Any

from raypad._runtime import files
from raypad.errors import InputError

# Of a record. The store's own says how its scores lie, so that a release that cannot find them refuses the store.
FORMAT = 1
STORE_FORMAT = 2


def read_record(uri: str) -> dict[str, Any] | None:
    """A small JSON file of raypad's. None if there is none, or if a crash of the machine left half of one."""
    try:
        record: dict[str, Any] = json.loads(files.read(uri))
    except (FileNotFoundError, json.JSONDecodeError):
        return None
    if not isinstance(record, dict):
        raise InputError(f"{files.redacted(uri)} was not written by raypad. Check the path.")
    if record.get("format") not in (FORMAT, STORE_FORMAT):
        raise InputError(
            f"{files.redacted(uri)} has format {record.get('format')!r}, and this raypad reads up to "
            f"format {STORE_FORMAT}. Upgrade raypad."
        )
    return record


def write_record(uri: str, record: dict[str, Any], *, replace: bool = True) -> None:
    text = json.dumps({"format": FORMAT} | record)
    files.write(uri, text.encode(), replace=replace)


@dataclass(frozen=True)
class Store:
    """The folder that holds score tables and runs. A dry run's store is not `writable`."""

    uri: str
    writable: bool = True

    @property
    def marker(self) -> str:
        """The file that makes a folder a store."""
        return f"{self.uri}/store.json"

    def run(self, run: str) -> str:
        """A run's folder."""
        return f"{self.uri}/runs/{run}"

    def recall(self, kind: str, *key: object) -> dict[str, Any] | None:
        """What `remember` stored under this key, if anything."""
        return read_record(self.memo(kind, *key))

    def remember(self, kind: str, *key: object, record: dict[str, Any]) -> None:
        """Cache what was costly to find out. Losing it costs time and changes no result."""
        if self.writable:
            write_record(self.memo(kind, *key), record)

    def memos(self, kind: str) -> str:
        return f"{self.uri}/memo/{kind}"

    def memo(self, kind: str, *key: object) -> str:
        return f"{self.memos(kind)}/{files.fingerprint(*key)}.json"

    def require_visible(self) -> None:
        """For a worker, before it writes."""
        if self.writable and files.is_local(self.uri) and not files.stat(self.marker):
            raise InputError(
                f"The node {socket.gethostname()} cannot see {self.uri}. Use object storage, or a path that all "
                "nodes share."
            )


def open_store(location: str, *, writable: bool = True) -> Store:
    """The store at `location`, which is made if there is none, unless this is a dry run."""
    store = Store(files.output(location), writable)
    marker = read_record(store.marker) or {}
    if marker.get("format") != STORE_FORMAT and writable:
        write_record(store.marker, {"format": STORE_FORMAT})
    return store
