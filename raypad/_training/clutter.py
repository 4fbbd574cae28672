"""Made-up surfaces for the card finder to learn on. A dataset's cards tend to lie on the same few desks."""

import cv2
import numpy as np
from numpy.random import Generator

_SYMBOLS = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789abcdefghijklmnopqrstuvwxyz" + 10 * " ")


def clutter(side: int, random: Generator) -> np.ndarray:
    """Overlapping boxes and ovals of every size, in a few materials."""
    image = _material(side, random)
    is_crowded = random.random() < 0.25
    materials = [_material(side, random) for _ in range(3)]
    most_shapes = 40 if is_crowded else 9
    for _ in range(random.integers(most_shapes)):
        shape = _shape(side, random, is_small=is_crowded)
        material = materials[random.integers(len(materials))]
        cv2.copyTo(material, shape, image)
    return image


def _shape(side: int, random: Generator, *, is_small: bool) -> np.ndarray:
    """The mask of a box or an oval."""
    log_size = random.uniform(-3, -1.3 if is_small else 0)
    lengths = side * np.exp(log_size + random.uniform(-0.7, 0.2, 2))
    centre = random.uniform(0, side, 2)
    box = cv2.RotatedRect(centre.tolist(), lengths.tolist(), random.uniform(0, 180))
    mask = np.zeros((side, side), np.uint8)
    if random.random() < 0.75:
        cv2.fillConvexPoly(mask, np.rint(box.points()).astype(np.int32), 1)
    else:
        cv2.ellipse(mask, (box.center, box.size, box.angle), 1, cv2.FILLED)
    return mask


def _material(side: int, random: Generator) -> np.ndarray:
    """Mottled, and often ruled, squared or written on, at some angle."""
    colour = random.uniform(10, 255) + random.normal(0, random.choice([6, 20, 50]), 3)
    image = _mottled(side, colour, random)
    ink = colour * random.uniform(0, 1.4) + random.normal(0, 20, 3)
    pitch = int(random.integers(7, 60))

    patterns = (None, None, _write, _rule, _square)
    draw_pattern = patterns[random.integers(len(patterns))]
    if draw_pattern is None:
        return image
    draw_pattern(image, ink, pitch, random)
    rotation = cv2.getRotationMatrix2D((side / 2, side / 2), random.uniform(0, 360), 1)
    return cv2.warpAffine(image, rotation, (side, side), borderMode=cv2.BORDER_REFLECT)


def _mottled(side: int, colour: np.ndarray, random: Generator) -> np.ndarray:
    rows, columns = np.exp(random.uniform(0.7, 4.5, 2)).astype(int)
    strength = random.uniform(0, 22)
    channels = random.choice([1, 1, 3])
    patches = colour + random.normal(0, strength, (rows, columns, channels))
    return np.asarray(cv2.resize(patches.clip(0, 255).astype(np.uint8), (side, side)))


def _write(image: np.ndarray, ink: np.ndarray, pitch: int, random: Generator) -> None:
    side = len(image)
    for top in range(0, side, pitch):
        text = "".join(random.choice(_SYMBOLS, 30))
        left = int(random.integers(side // 3))
        cv2.putText(image, text, (left, top), cv2.FONT_HERSHEY_SIMPLEX, pitch / 70 + 0.2, ink.tolist())


def _rule(image: np.ndarray, ink: np.ndarray, pitch: int, random: Generator) -> None:
    thickness = 1 + pitch // 16
    for top in range(0, len(image), pitch):
        image[top : top + thickness] = np.clip(ink, 0, 255)


def _square(image: np.ndarray, ink: np.ndarray, pitch: int, random: Generator) -> None:
    _rule(image, ink, pitch, random)
    _rule(image.swapaxes(0, 1), ink, pitch, random)
