"""Files at any fsspec URI: versioned listings, checked reads and whole-or-nothing writes.

Callers write `files.read(uri)`, whichever module here a function lives in.
"""

from raypad._runtime.files.faults import ChangedError, DamagedError, s3_faults
from raypad._runtime.files.listing import File, fingerprint, glob, list_files, list_input, stat
from raypad._runtime.files.locations import absolute, is_hidden, is_local, output, redacted
from raypad._runtime.files.reading import as_text, opened, read, read_given, read_text, reading_version
from raypad._runtime.files.storage import filesystem, in_threads
from raypad._runtime.files.streams import RangeStream
from raypad._runtime.files.writing import is_draft, remove, remove_all, write

__all__ = [
    "ChangedError",
    "DamagedError",
    "File",
    "RangeStream",
    "absolute",
    "as_text",
    "filesystem",
    "fingerprint",
    "glob",
    "in_threads",
    "is_draft",
    "is_hidden",
    "is_local",
    "list_files",
    "list_input",
    "opened",
    "output",
    "read",
    "read_given",
    "read_text",
    "reading_version",
    "redacted",
    "remove",
    "remove_all",
    "s3_faults",
    "stat",
    "write",
]
