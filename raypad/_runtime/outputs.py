"""Checking a command's output beforehand. A place that cannot be written should not be found after hours of work."""

import os
import secrets

from raypad._runtime import files
from raypad.errors import InputError


def require_writable_file(uri: str, flag: str) -> None:
    """A file that is already there stays as it is."""
    if files.is_local(uri) and os.path.isdir(uri):
        raise InputError(f"{flag} names the folder {uri}. Give a file.")
    trial = f"{uri}.{secrets.token_hex(4)}.trial"
    files.write(trial, b"")
    files.remove(trial)


def require_outside(uri: str, folder: str, flag: str) -> None:
    """`folder` is an input, of which every file counts."""
    place = files.redacted(folder)
    if f"{files.redacted(uri)}/".startswith(f"{place}/"):
        raise InputError(f"{flag} lies inside {place}, which it would change. Put it elsewhere.")
