"""What could name the erased images in a run's record, and taking it out of text without touching anything else.

A name such as `7` or `ann` is also a number and part of `joanna`, so it is replaced only where it stands as a name.
"""

import ast
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Self

from raypad._runtime.text import column_name, folded

ERASED = "[erased]"

_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)""")
_EXAMPLES = re.compile(rf": {_QUOTED.pattern}(?:, {_QUOTED.pattern})*(?: and [\d,]+ more)?")
_WORD_WITH_EXTENSION = re.compile(r"""(?<![^\s,;'"(])[^\s,;'"()]+\.[A-Za-z]\w*(?=[.:]?(?:[\s,;'")]|$))""")
# What follows a value in an option, a signature, a note or a gate's name.
_VALUE = r"""(?P<value>[^;|\n]+?)(?=$|[;|]|['"](?!\w)| (?:is|cannot|on the) )"""


@dataclass(frozen=True)
class Traces:
    """`values` has, by column, the `folded` values that only erased images had."""

    filenames: Set[str] = frozenset()
    values: Mapping[str, Set[str]] = field(default_factory=dict)

    @classmethod
    def joined(cls, several: Iterable["Traces"]) -> Self:
        filenames: set[str] = set()
        values: dict[str, set[str]] = {}
        for traces in several:
            filenames |= traces.filenames
            for column, of_column in traces.values.items():
                values.setdefault(column, set()).update(of_column)
        return cls(filenames, values)

    @property
    def subjects(self) -> Set[str]:
        return self.values.get("subject", frozenset())

    def has(self, column: str, value: str) -> bool:
        column = column_name(column)
        return folded(value) in self.values.get(column, ()) or (column == "filename" and value in self.filenames)

    def has_slice(self, breakdown: str, name: str) -> bool:
        """A crossing's name is its values with commas between, and a value may have commas of its own."""
        columns = breakdown.split(",")
        if len(columns) == 1:
            return self.has(breakdown, name)
        parts = name.split(",")
        spare = len(parts) - len(columns)
        for position, column in enumerate(columns):
            for start in range(position, position + spare + 1):
                ends = range(start + 1, position + spare + 2)
                if any(self.has(column, ",".join(parts[start:end])) for end in ends):
                    return True
        return False

    def out_of(self, value: Any) -> Any:
        """A JSON value with every text in it redacted."""
        if isinstance(value, dict):
            return {key: self.out_of(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.out_of(item) for item in value]
        return self._out_of_text(value) if isinstance(value, str) else value

    def _out_of_text(self, text: str) -> str:
        text = _QUOTED.sub(lambda quoted: repr(ERASED) if self._is_quoted_name(quoted) else quoted[0], text)
        text = _WORD_WITH_EXTENSION.sub(lambda word: ERASED if word[0] in self.filenames else word[0], text)
        for column in {"filename", *self.values}:
            if column in text.casefold():
                text = self._out_of_conditions(text, column)
        return text

    def _is_quoted_name(self, quoted: re.Match[str]) -> bool:
        try:
            name = ast.literal_eval(quoted[0])
        except (SyntaxError, ValueError):  # Somebody's own quotation marks.
            name = quoted[0][1:-1]
        if name in self.filenames:
            return True
        if not has_letters(name):  # A label may be a number too.
            return folded(name) in self.subjects and "subject" in quoted.string
        return any(folded(name) in values for values in self.values.values())

    def _out_of_conditions(self, text: str, column: str) -> str:
        """As in `subject!=ann` and `APCER in subject ann`."""
        name = re.escape(column)
        condition = re.compile(rf"(?P<start>(?<!\w){name}\s*!?=|\bin {name} ){_VALUE}", re.IGNORECASE)
        return condition.sub(
            lambda found: found["start"] + ERASED if self.has(column, found["value"]) else found[0], text
        )


def has_letters(name: str) -> bool:
    return any(map(str.isalpha, name))


def without_filenames(note: str) -> str:
    """A note that names images lists them in quotation marks, after a colon."""
    return _EXAMPLES.sub("", note)
