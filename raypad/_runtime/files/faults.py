"""What can go wrong with a file, and whose fault it is."""

import errno
import re
import socket

from raypad._runtime.files.locations import redacted
from raypad.errors import InputError, RunError

# Arrow's Parquet reader passes on some causes as text only.
_ERRNO_IN_TEXT = re.compile(r"\[errno (\d+)\]")
_LACK_IN_TEXT = re.compile(r"out of memory|not enough memory|bad_alloc|alloc of size|failed to launch", re.IGNORECASE)
_BYTES_ASKED_FOR = re.compile(r"alloc of size (\d+)")

# A damaged offset or length makes a reader ask for what no machine could give.
_BAD_OFFSET_ERRNOS = (errno.EINVAL, errno.EOVERFLOW)
_IMPOSSIBLE_BYTES = 1 << 42


class DamagedError(InputError):
    """Storage gave a file's bytes, but they are not what its format requires."""

    def __init__(self, uri: str, cause: str) -> None:
        super().__init__(uri, cause)
        self.uri = uri
        self.cause = cause

    def __str__(self) -> str:
        return f"{redacted(self.uri)} is damaged or incomplete ({self.cause}). Replace or remove it."


class ChangedError(RunError):
    """A file is no longer the version that was listed."""


def replaced_error(uri: str) -> ChangedError:
    return ChangedError(f"{redacted(uri)} was replaced during the run. Run again to use the new version.")


def missing_error(uri: str) -> RunError:
    return RunError(
        f"{redacted(uri)} cannot be found from {socket.gethostname()}. Either it was deleted during the run "
        "(run again), or it is a local path that the cluster's nodes do not share (use object storage)."
    )


def storage_error(uri: str, cause: BaseException) -> RunError:
    return RunError(redacted(f"Storage failed at {uri} ({cause}). Run again once it is back."))


def reading_error(uri: str, cause: Exception) -> RunError | DamagedError:
    """Tell a fault of the machine from damage to the file. A damaged score table is deleted, so this matters."""
    reason = str(cause).strip() or type(cause).__name__
    if not _is_machine_fault(cause):
        return DamagedError(uri, reason)
    return RunError(
        f"{socket.gethostname()} could not read {redacted(uri)} ({redacted(reason)}). "
        "Check that machine's disk, memory and limit on open files, then run again."
    )


def _is_machine_fault(error: Exception) -> bool:
    text = str(error)
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno not in _BAD_OFFSET_ERRNOS
    if number := _ERRNO_IN_TEXT.search(text):
        return int(number[1]) not in _BAD_OFFSET_ERRNOS
    if size := _BYTES_ASKED_FOR.search(text):
        return int(size[1]) < _IMPOSSIBLE_BYTES
    return isinstance(error, MemoryError) or bool(_LACK_IN_TEXT.search(text))


def s3_faults() -> tuple[type[Exception], ...]:
    """The exceptions that a request to S3 may raise."""
    from botocore.exceptions import BotoCoreError, ClientError

    return OSError, BotoCoreError, ClientError


def s3_status(error: BaseException) -> int | None:
    """The HTTP status with which S3 refused, if it did. s3fs keeps botocore's error as the cause of its own."""
    cause: BaseException | None = error
    while cause is not None:
        response = getattr(cause, "response", None)
        if isinstance(response, dict):
            status: int | None = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            return status
        cause = cause.__cause__
    return None
