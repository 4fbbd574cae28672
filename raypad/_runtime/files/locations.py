"""Paths and URIs as text. Nothing here touches storage."""

import os
import re

from raypad.errors import InputError

_CREDENTIALS = re.compile(r"://(?:[^\s/:@]*:\S*|[^\s/]*)@")
_QUERY_STRING = re.compile(r"(://[^\s?]*)\?\S*")
_LEFTOVER_FOLDERS = ("__MACOSX", "_temporary", "lost+found")


def is_local(uri: str) -> bool:
    return "://" not in uri


def is_s3(uri: str) -> bool:
    return uri.startswith(("s3://", "s3a://"))


def absolute(location: str) -> str:
    """The form in which a location means the same to every process."""
    location = location.removeprefix("file://")
    if is_local(location):
        return os.path.abspath(os.path.expanduser(location))
    return location.rstrip("/")


def output(location: str) -> str:
    """`absolute`, for a place that must outlive the command."""
    is_relative = is_local(location) and not os.path.isabs(os.path.expanduser(location))
    is_ray_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    if is_relative and is_ray_job:
        raise InputError(
            f"The output {location!r} is relative, and a Ray job's working folder is temporary. "
            "Give a URI, or an absolute path that every node shares."
        )
    return absolute(location)


def redacted(text: str) -> str:
    """`text` without the credentials and query strings of any URI in it."""
    if "://" not in text:
        return text
    without_credentials = _CREDENTIALS.sub("://", text)
    return _QUERY_STRING.sub(r"\1", without_credentials)


def is_hidden(name: str) -> bool:
    """Whether a relative name is a leftover of an editor, an archiver, a disk check or an unfinished write."""
    return any(part.startswith((".", "~$")) or part in _LEFTOVER_FOLDERS for part in name.split("/"))
