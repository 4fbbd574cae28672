"""Writing files so that a reader sees all of one or none of it."""

import os
import random
import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from raypad._runtime.files.faults import s3_status
from raypad._runtime.files.locations import is_local, redacted
from raypad._runtime.files.storage import filesystem, in_threads, s3_attempts, translating_faults
from raypad.errors import InputError

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0


def write(uri: str, data: bytes, *, replace: bool = True, durable: bool = False) -> bool:
    """Publish `data` whole or not at all. Without `replace`, the first writer's file stays, and others get False.

    A `durable` file outlasts a crash of the machine, as every file in object storage does.
    """
    try:
        with translating_faults(uri):
            if is_local(uri):
                return _write_local(Path(uri), data, replace=replace, durable=durable)
            return _write_remote(uri, data, replace)
    except FileNotFoundError as error:
        raise InputError(f"Cannot write {redacted(uri)} ({error}). Create the bucket, or check the path.") from None


def _write_local(path: Path, data: bytes, *, replace: bool, durable: bool) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(data)
        if durable:
            _flush(draft)
        if replace:
            os.replace(draft, path)
        else:
            os.link(draft, path)  # Unlike a rename, this fails if the name is taken.
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    if durable:
        _flush(path.parent)
    return True


def is_draft(uri: str) -> bool:
    """Whether it is a file that `write` has not finished, or never will."""
    return bool(re.search(r"/\.[0-9a-f]{32}\.draft$", uri))


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_remote(uri: str, data: bytes, replace: bool) -> bool:
    remote, path = filesystem(uri)
    attempt = 1
    while True:
        try:
            return _put(remote, path, data, replace)
        except OSError as error:
            status = s3_status(error)
            if status == HTTPStatus.NOT_IMPLEMENTED:
                raise _not_implemented_error(uri, replace) from None
            # S3 answers 409 while another write of the key is under way, which may yet fail. botocore does not retry.
            if status != HTTPStatus.CONFLICT or attempt >= s3_attempts():
                raise
        longest_pause = min(_FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS)
        time.sleep(random.uniform(0, longest_pause))
        attempt += 1


def _put(remote: Any, path: str, data: bytes, replace: bool) -> bool:
    try:
        remote.pipe_file(path, data, mode="overwrite" if replace else "create")
    except OSError:
        # The loser of a race on S3 may get errno 22, not FileExistsError.
        if replace or not remote.exists(path):
            raise
        return False
    return True


def _not_implemented_error(uri: str, replace: bool) -> InputError:
    refusal = f"The storage at {redacted(uri)} answered 501 Not Implemented"
    checksum_remedy = "set AWS_REQUEST_CHECKSUM_CALCULATION=when_required, since some stores take no checksums"
    if replace:
        return InputError(f"{refusal} to a write. Use other storage, or {checksum_remedy}.")
    return InputError(
        f"{refusal} to a conditional write (If-None-Match), which keeps two writers from overwriting each other. "
        "Give --out storage that has them, such as AWS S3, a current MinIO or a path that all nodes share. "
        f"If this storage has them, {checksum_remedy}."
    )


def remove(uri: str) -> None:
    """A file that is gone already is no fault."""
    with suppress(FileNotFoundError), translating_faults(uri):
        if is_local(uri):
            os.remove(uri)
        else:
            remote, path = filesystem(uri)
            remote.rm_file(path)


def remove_all(uris: Sequence[str]) -> None:
    if all(map(is_local, uris)):
        for uri in uris:
            remove(uri)
    else:
        list(in_threads(remove, uris))
