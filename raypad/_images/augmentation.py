"""The competition baselines' seven augmentations. Their strengths are raypad's choice: none were published."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from raypad._images.decode import Pixels


def flip(image: Pixels, random: Generator) -> np.ndarray:
    return cv2.flip(image, 1)


def brightness(image: Pixels, random: Generator) -> np.ndarray:
    return cv2.addWeighted(image, random.uniform(0.75, 1.25), image, 0, 0)


def contrast(image: Pixels, random: Generator) -> np.ndarray:
    factor = random.uniform(0.75, 1.25)
    return cv2.addWeighted(image, factor, image, 0, (1 - factor) * float(image.mean()))


def hue(image: Pixels, random: Generator) -> np.ndarray:
    turned = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    turned[..., 0] += np.uint8(random.choice([-1, 1]) * random.integers(1, 14) % 256)
    return cv2.cvtColor(turned, cv2.COLOR_HSV2RGB_FULL)


def greyscale(image: Pixels, random: Generator) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def blur(image: Pixels, random: Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), random.uniform(0.3, 1))


def jpeg(image: Pixels, random: Generator) -> np.ndarray:
    quality = cv2.IMWRITE_JPEG_QUALITY, int(random.integers(60, 96))
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", image[..., ::-1], quality)[1], cv2.IMREAD_COLOR))[..., ::-1]


# Blur, compression and greyscale erase the very traces of an attack, so they are rarer.
CHANCES: dict[Callable[[Pixels, Generator], np.ndarray], float] = {
    flip: 0.5,
    brightness: 0.5,
    contrast: 0.5,
    hue: 0.3,
    greyscale: 0.05,
    blur: 0.15,
    jpeg: 0.2,
}


def augmented(image: Pixels, random: Generator, without: object = None) -> Pixels:
    for change, chance in CHANCES.items():
        if random.random() < chance and change is not without:
            image = change(image, random)
    return image
