"""Reaching the storage behind a URI."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from raypad._runtime.files.faults import s3_faults, storage_error
from raypad._runtime.files.locations import is_local, is_s3, redacted
from raypad.errors import InputError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# botocore's default of 10 would queue the requests of an actor that reads several units ahead.
_S3_CONNECTIONS = 64


def in_threads(function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = 16) -> Iterator[_Result]:
    """`map` for work that waits on storage."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def s3_attempts() -> int:
    """How often a request is tried. Ten attempts ride out an outage of ten seconds."""
    return int(os.environ.get("AWS_MAX_ATTEMPTS", 10))


def filesystem(uri: str) -> tuple[Any, str]:
    """The fsspec filesystem, and the path in it."""
    import fsspec  # A command on local files seldom needs it.

    if is_local(uri):
        return fsspec.filesystem("file"), uri
    options: dict[str, Any] = {"use_listings_cache": False}  # A cached listing hides other writers.
    if is_s3(uri):
        _refuse_credentials(uri)
        options["config_kwargs"] = {
            "retries": {"mode": "standard", "total_max_attempts": s3_attempts()},
            "max_pool_connections": _S3_CONNECTIONS,
        }
    try:
        remote, path = fsspec.url_to_fs(uri, **options)
    except (ValueError, ImportError) as error:
        raise InputError(f"Cannot use {redacted(uri)}: {error}.") from None
    return remote, path


def _refuse_credentials(uri: str) -> None:
    # A secret key may hold a slash, which puts the `@` beyond what looks like the bucket.
    bucket = uri.split("/")[2]
    if "@" in bucket or (":" in bucket and "@" in uri):
        raise InputError(
            f"Cannot use {redacted(uri)} with credentials in its URI. Set AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY instead."
        )


@contextmanager
def translating_faults(uri: str) -> Iterator[None]:
    """Turn the faults of storage into raypad's errors. What a missing file means is left to the caller."""
    faults = s3_faults() if is_s3(uri) else (OSError,)
    try:
        yield
    except FileNotFoundError:
        raise
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
        raise InputError(redacted(f"Cannot use {uri} ({error}). Check the path and the credentials.")) from None
    except faults as error:
        raise storage_error(uri, error) from None
