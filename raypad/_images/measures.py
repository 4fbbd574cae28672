"""What an image's pixels measure: its sharpness, its colour, and a signature that its copies share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raypad._images.decode import UndecodableError, decode
from raypad._runtime.failures import FailureKind

# Stored measures lie under this number. Raise it with any change that moves them.
MEASURES_VERSION = 1

SIGNATURE_SIDE = 24
SIGNATURE_SIZE = SIGNATURE_SIDE**2

# Every picture is measured at this longer side, so that sharpness does not merely repeat resolution.
_SIDE = 512
# A signature counts in 64ths of the picture's contrast. A faint picture gets this contrast, or its noise would count.
_STEPS_PER_CONTRAST = 64
_LEAST_CONTRAST = 25


class Measures(NamedTuple):
    """The numbers are percentages of white. An image that has none has a `failure`."""

    failure: str | None = None
    sharpness: float | None = None  # the root mean square of the Laplacian
    brightness: float | None = None
    saturation: float | None = None  # a pixel's largest channel less its smallest
    warmth: float | None = None  # red less blue
    tint: float | None = None  # green less the mean of those two
    signature: bytes | None = None


def measure(data: bytes) -> Measures:
    try:
        picture = Image.fromarray(decode(data, enough_side=_SIDE))
        scale = _SIDE / max(picture.size)
        width, height = (max(3, round(side * scale)) for side in picture.size)
        return _measures_of(picture.resize((width, height), Image.Resampling.BILINEAR))
    except UndecodableError as error:
        return Measures(str(error))
    except MemoryError:
        return Measures(FailureKind.OUT_OF_MEMORY.reason("while it was decoded"))


def _measures_of(picture: Image.Image) -> Measures:
    grey_picture = picture.convert("L")
    grey = _as_percentages(grey_picture)
    neighbours = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    laplacian = neighbours - 4 * grey[1:-1, 1:-1]
    channels = np.array([_as_percentages(channel) for channel in picture.reduce(4).split()])
    red, green, blue = channels.mean(axis=(1, 2)).tolist()
    return Measures(
        sharpness=float(np.sqrt(np.square(laplacian).mean())),
        brightness=float(grey.mean()),
        saturation=float(np.ptp(channels, axis=0).mean()),
        warmth=red - blue,
        tint=green - (red + blue) / 2,
        signature=signature_of(grey_picture).tobytes(),
    )


def _as_percentages(channel: Image.Image) -> NDArray[np.float32]:
    return np.asarray(channel, np.float32) * np.float32(100 / 255)


def signature_of(grey_picture: Image.Image) -> NDArray[np.int8]:
    """How each cell of a coarse grid differs from those around it.

    Resizing, recompressing and a change of tone hardly move that. Another face or name on the same card moves a few
    cells far, where the bits of a perceptual hash would nearly all stay.
    """
    cells = np.asarray(grey_picture.resize((SIGNATURE_SIDE, SIGNATURE_SIDE), Image.Resampling.BILINEAR), np.float64)
    positions = np.arange(SIGNATURE_SIDE)
    blur = np.exp(-0.5 * np.subtract.outer(positions, positions) ** 2)
    blur /= blur.sum(axis=1, keepdims=True)
    detail = cells - blur @ cells @ blur.T
    steps = _STEPS_PER_CONTRAST * detail / max(cells.std(), _LEAST_CONTRAST)
    signature: NDArray[np.int8] = np.rint(steps).clip(-127, 127).astype(np.int8).ravel()
    return signature
