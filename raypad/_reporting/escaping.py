"""Keeping users' text as text, wherever it goes."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from raypad._runtime.console import printable
from raypad._runtime.files import fingerprint

_SAFE_KEY = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,59}")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*\[\]<>|&~$\#!@]
    | :(?=\S) | (?<=www)\.          # These would make links.
    | (?<![^\W_])_ | _(?![^\W_])    # An underscore marks nothing within a word.
    """,
    re.VERBOSE,
)


def as_key(name: str) -> str:
    """Fit for an MLflow key or a file name. Only a name that had to change has a dot, so no two collide."""
    if _SAFE_KEY.fullmatch(name):
        return name
    readable_part = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40]
    return f"{readable_part or '_'}.{fingerprint(name)[:8]}"


def as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_not_a_formula, row) for row in rows)
    return text.getvalue().encode()


def _not_a_formula(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.

    One that has apostrophes before such a start gets another, so that reading the file back can always take one off.
    """
    if isinstance(cell, str) and cell.lstrip("'").startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def as_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", on_one_line(text))


def on_one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def shortened(text: str, length: int) -> str:
    """On one line. Its middle is left out, since names often differ only at one end."""
    text = on_one_line(text)
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[: half - 1]}…{text[-half:]}"
