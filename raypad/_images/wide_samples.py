"""Grey TIFFs of floats or 32-bit integers. Such a file does not say which value is white, so its values must."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag

# Pillow's modes for them, each with the value that the first release took for white.
FIRST_WHITES = {"F": 255, "I": 65535}

_WHITES = (1, 255, 65535, 2**31 - 1, 2**32 - 1)
# As shares of white. Sharpening and resizing leave values a little outside the range.
_OVERSHOOT = 0.25
_DARKEST_PEAK = 1 / 16
_UNSIGNED = (1,)


def values_of(image: Image.Image) -> NDArray[Any]:
    """Pillow holds unsigned integers as signed ones, which makes the bright half of them negative."""
    values = np.asarray(image)
    sample_format = getattr(image, "tag_v2", {}).get(Tag.SampleFormat, _UNSIGNED)
    if image.mode == "I" and sample_format == _UNSIGNED:
        return values.view(np.uint32)
    return values


def white_of(image: Image.Image) -> int:
    """The top of the usual range that the picture's values fill. Raises ValueError if they fill none."""
    values = values_of(image)
    lowest = float(values.min())
    highest = float(values.max())
    if lowest == highest == 0:
        return FIRST_WHITES[image.mode]
    for white in _WHITES:
        fits = lowest >= -_OVERSHOOT * white and highest <= (1 + _OVERSHOOT) * white
        is_visible = white == 1 or highest > _DARKEST_PEAK * white
        if fits and is_visible:
            return white
    raise ValueError(
        f"its values run from {lowest:g} to {highest:g}, so which is white is unknown; save it with 8 or 16 bits"
    )


def as_eight_bits(image: Image.Image) -> Image.Image:
    white = white_of(image)
    values = values_of(image).clip(0, None)
    if image.mode == "I" and white == FIRST_WHITES["I"]:
        levels = values >> 8
    elif white == 255:
        levels = values
    else:
        levels = np.rint(values.astype(np.float32) * (255 / white))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))
