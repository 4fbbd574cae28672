"""Keeping users' text as text, wherever it goes."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from raypad._storage import fingerprint


def as_key(name: str) -> str:
    """Fit for an MLflow key or a file name. Only a name that had to change has a dot, so no two collide."""
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,59}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name).strip('_')[:40] or '_'}.{fingerprint(name)[:8]}"


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in rows
    )
    return text.getvalue().encode()
