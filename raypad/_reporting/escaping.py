"""Keeping users' text as text, wherever it goes."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from raypad._runtime.console import printable
from raypad._runtime.files import fingerprint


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


def as_markdown(text: str) -> str:
    # An underscore within a word marks nothing. The colon, @ and www. would make links.
    return re.sub(r"[\\`*\[\]<>|&~$#!@]|:(?=\S)|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}


def as_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", _one_line(text).translate(str.maketrans(_LATEX)))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
