"""A card's corners, however a table writes them."""

import math
import re

Quad = tuple[float, ...]  # x and y of each corner, clockwise from the card's top left


def parse_quad(value: object) -> Quad | None:
    """None for an empty cell. Anything but eight numbers raises ValueError."""
    words = re.findall(r"[^\s,;()\[\]]+", "" if value is None else str(value))
    if len(words) != 8 and isinstance(value, str):
        words = [word.replace(",", ".") for word in re.findall(r"[^\s;()\[\]]+", value)]
    numbers = tuple(map(float, words))
    if numbers and (len(numbers) != 8 or not all(map(math.isfinite, numbers))):
        raise ValueError(value)
    return numbers or None
