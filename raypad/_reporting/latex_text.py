"""Users' text in LaTeX: escaping it, and knowing how wide it will be."""

import re
import textwrap
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

from raypad._reporting.escaping import on_one_line

_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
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
# What pdflatex can set with no package: ASCII, the letters of Latin-1, and most of Latin Extended-A.
_SETTABLE = re.compile(r"(?![ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])[ -~À-žȘ-ț\N{EN DASH}\N{EM DASH}\u2018\u2019“”…]")

# Computer Modern at 8 pt is as wide as its 10 pt design at this size. Times, which most styles use, is narrower.
_MEASURED_POINTS = 8.5
_MEASURABLE = re.compile(r"[A-Za-z0-9 .,:()/-]")
_STAND_INS = {"_": "r", "\N{EN DASH}": "0"}


def as_latex(text: str) -> str:
    escaped = "".join(map(_character, _tidy(text)))
    return re.sub(r"-(?=-)", "-{}", escaped)  # Hyphens in a row would become one dash.


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", on_one_line(text))


def _character(character: str) -> str:
    """pdflatex would stop at a character that it lacks, so it gets the code point. XeLaTeX and LuaLaTeX do not."""
    if _SETTABLE.match(character):
        return _ESCAPES.get(character, character)
    return rf"{{\ifdefined\Umathcode {character}\else {_code_point(character)}\fi}}"


def _code_point(character: str) -> str:
    return f"(U+{ord(character):04X})"


def width_of(text: str) -> float:
    """In points, in a font of 8 points."""
    return sum(map(_character_width, _tidy(text)))


@cache
def _character_width(character: str) -> float:
    if not _SETTABLE.match(character):
        return width_of(_code_point(character))
    letter = _STAND_INS.get(character) or unicodedata.normalize("NFD", character)[0]
    glyph = _font().load_char(ord(letter if _MEASURABLE.match(letter) else "W"))
    return float(glyph.linearHoriAdvance) / 2**16


@cache
def _font() -> Any:
    import matplotlib
    from matplotlib.ft2font import FT2Font

    font = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", "cmr10.ttf")))
    font.set_size(_MEASURED_POINTS, 72)
    return font


def wrapped(text: str, width: float) -> list[str]:
    """Its lines, of which none is wider than `width` unless it is a single character."""
    text = _tidy(text)
    lines = [text]
    for characters in range(len(text) - 1, 0, -1):
        if max(map(width_of, lines)) <= width:
            break
        lines = textwrap.wrap(text, characters)
    return lines
