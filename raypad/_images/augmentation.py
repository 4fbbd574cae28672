"""The competition baselines' seven augmentations. Their strengths are raypad's choice: none were published."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from raypad._images.decode import Pixels

Augmentation = Callable[[Pixels, Generator], np.ndarray]


def flip(image: Pixels, random: Generator) -> np.ndarray:
    return cv2.flip(image, 1)


def brightness(image: Pixels, random: Generator) -> np.ndarray:
    return _scale_levels(image, factor=random.uniform(0.75, 1.25), offset=0)


def contrast(image: Pixels, random: Generator) -> np.ndarray:
    factor = random.uniform(0.75, 1.25)
    offset_that_keeps_mean = (1 - factor) * float(image.mean())
    return _scale_levels(image, factor, offset_that_keeps_mean)


def _scale_levels(image: Pixels, factor: float, offset: float) -> np.ndarray:
    """`factor * image + offset`, rounded and kept within 0 to 255."""
    return cv2.addWeighted(image, factor, image, 0, offset)


def hue(image: Pixels, random: Generator) -> np.ndarray:
    direction = random.choice([-1, 1])
    steps = random.integers(1, 14)
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += np.uint8((direction * steps) % 256)  # The circle of hues has 256 steps, so the sum wraps round.
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)


def greyscale(image: Pixels, random: Generator) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def blur(image: Pixels, random: Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigmaX=random.uniform(0.3, 1))


def jpeg(image: Pixels, random: Generator) -> np.ndarray:
    quality = int(random.integers(60, 96))
    bgr = image[..., ::-1]  # OpenCV's order of channels
    _, encoded = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, quality))
    decoded_bgr = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return decoded_bgr[..., ::-1]


# Blur, compression and greyscale erase the very traces of an attack, so they are rarer.
CHANCES: dict[Augmentation, float] = {
    flip: 0.5,
    brightness: 0.5,
    contrast: 0.5,
    hue: 0.3,
    greyscale: 0.05,
    blur: 0.15,
    jpeg: 0.2,
}


def augmented(image: Pixels, random: Generator, without: Augmentation | None = None) -> Pixels:
    """Apply each augmentation by its chance, but never the one given as `without`."""
    for augmentation, chance in CHANCES.items():
        if random.random() < chance and augmentation is not without:
            image = augmentation(image, random)
    return image
