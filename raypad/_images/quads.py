"""A card's corners, however a table writes them."""

import math
import re

Quad = tuple[float, ...]  # x and y of each corner, clockwise from the card's top left

LEAST_CARD_PIXELS = 64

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


def is_clockwise_card(quad: Quad) -> bool:
    """Whether the outline turns right at every corner, and is in pixels rather than in shares of the frame."""
    corners = list(zip(quad[::2], quad[1::2], strict=True))
    for index, (x, y) in enumerate(corners):
        last_x, last_y = corners[index - 1]
        next_x, next_y = corners[(index + 1) % 4]
        cross_product = (x - last_x) * (next_y - y) - (y - last_y) * (next_x - x)
        if cross_product < LEAST_CARD_PIXELS:  # It is the area of the parallelogram between the two sides.
            return False
    return True
