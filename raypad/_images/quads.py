"""A card's corners, however a table writes them."""

import math
import re

Quad = tuple[float, ...]  # x and y of each corner, clockwise from the card's top left

_NUMBER = re.compile(r"[^\s,;()\[\]]+")
_NUMBER_WITH_DECIMAL_COMMA = re.compile(r"[^\s;()\[\]]+")


def parse_quad(value: object) -> Quad | None:
    """None for an empty cell. Anything but eight numbers raises ValueError."""
    if value is None:
        return None
    words = _NUMBER.findall(str(value))
    if len(words) != 8 and isinstance(value, str):
        words = [word.replace(",", ".") for word in _NUMBER_WITH_DECIMAL_COMMA.findall(value)]
    if not words:
        return None
    numbers = tuple(float(word) for word in words)
    if len(numbers) != 8 or not all(math.isfinite(number) for number in numbers):
        raise ValueError(value)
    return numbers
