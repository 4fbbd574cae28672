"""Refusing numbers that mislead only beside each other, though they may be in different batches or files."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raypad.errors import InputError

_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_DIGITS_ONLY = r"^[+\-\x{2212}]?\d+$"
_INTEGER = re.compile(r"[+-]?\d{1,308}")
_LEAST_INEXACT_INTEGER = float(2**53)
_MOST_INTEGERS_KEPT = 1_000_000


class NumberCheck:
    """What the batches of one column have shown so far."""

    def __init__(self) -> None:
        self._large_integers: dict[float, int] = {}
        self._whole_number: str | None = None  # one whose rank depends on what the comma of `1,234` means
        self._doubtful_comma: tuple[str, str] | None = None  # a number such as `1,234`, and its place
        self._has_decimal_comma = False

    def add_commas(self, text: Any, place: str) -> None:
        """Of a batch whose commas are about to be read as decimal marks."""
        if self._has_decimal_comma:
            return
        with_commas = text.filter(pc.match_substring(text, ","))
        if not len(with_commas):
            return
        for some_of_them in (with_commas[:100], with_commas):  # The first few settle it for nearly any table.
            if not pc.all(pc.match_substring_regex(some_of_them, _THOUSANDS)).as_py():
                self._has_decimal_comma = True
                return
        self._doubtful_comma = self._doubtful_comma or (with_commas[0].as_py(), place)

    def add_numbers(self, written: Any, numbers: Any, place: str) -> None:
        """Of any batch of integers or text, with the `numbers` that it was read as."""
        sizes = pc.abs(numbers)
        largest = pc.max(sizes).as_py() or 0
        if largest >= 2 and not self._whole_number and not self._has_decimal_comma:
            is_whole = pc.and_(pc.greater_equal(sizes, 2), pc.equal(sizes, pc.floor(sizes)))
            text = written.filter(is_whole).cast(pa.string())
            whole_numbers = text.filter(pc.match_substring_regex(text, _DIGITS_ONLY))
            if len(whole_numbers):
                self._whole_number = whole_numbers[-1].as_py()
        if largest >= _LEAST_INEXACT_INTEGER:
            self._refuse_merged_integers(written.filter(pc.greater_equal(sizes, _LEAST_INEXACT_INTEGER)), place)

    def _refuse_merged_integers(self, large: Any, place: str) -> None:
        """Different integers that become one float64 would be a tie that the model never made."""
        if len(self._large_integers) > _MOST_INTEGERS_KEPT:
            self._large_integers.clear()
        for text in large.unique().cast(pa.string()).to_pylist():
            if _INTEGER.fullmatch(text):
                first = self._large_integers.setdefault(float(text), int(text))
                if first != int(text):
                    raise InputError(
                        f"{place} holds {text} beside {first}, which are too large to tell apart as 64-bit floats. "
                        "Subtract one number from all of them, or save their ranks."
                    )

    def finish(self) -> None:
        """If every comma could separate thousands, the order of the numbers depends on whether it does."""
        if self._doubtful_comma and self._whole_number and not self._has_decimal_comma:
            doubtful, place = self._doubtful_comma
            raise InputError(
                f"{place} holds {doubtful!r} beside {self._whole_number!r}. It can be read two ways, as "
                f"{doubtful.replace(',', '')} or as {doubtful.replace(',', '.')}. "
                "Write numbers with a decimal point and no thousands separators."
            )
