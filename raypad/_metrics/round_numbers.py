"""Numbers of few digits, for thresholds that are easy to type and are no image's score."""

import math
import sys
from decimal import Decimal

_DIGITS_OF_A_FLOAT = 17


def roundest_between(low: float, high: float) -> float | None:
    """A number of the fewest digits strictly between the two, which may be infinite. None if no float lies there."""
    if low < 0 < high:
        return 0.0
    if high == math.inf:
        high = min(low + (abs(low) or 1), sys.float_info.max)
    if low == -math.inf:
        low = max(high - (abs(high) or 1), -sys.float_info.max)

    middle = low / 2 + high / 2
    for digits in range(1, _DIGITS_OF_A_FLOAT + 1):
        rounded = float(f"{middle:.{digits}g}")
        if low < rounded < high:
            return rounded
    return None


def telling_digits(number: float) -> int:
    """Its significant digits. Probabilities crowd under 1 as they do over 0, so the nines of 0.99973 do not count."""
    size = abs(Decimal(repr(number)))
    if Decimal("0.9") < size < 1:
        size = 1 - size
    return len(size.normalize().as_tuple().digits)
