"""Made-up surfaces for the card finder to learn on. A dataset's cards tend to lie on the same few desks."""

import cv2
import numpy as np
from numpy.random import Generator

_SYMBOLS = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789abcdefghijklmnopqrstuvwxyz" + 10 * " ")


def clutter(side: int, random: Generator) -> np.ndarray:
    """Overlapping boxes and ovals of every size, in a few materials."""
    image, crowded = _material(side, random), random.random() < 0.25
    materials = [_material(side, random) for _ in range(3)]
    for _ in range(random.integers(40 if crowded else 9)):
        sides = side * np.exp(random.uniform(-3, -1.3 if crowded else 0) + random.uniform(-0.7, 0.2, 2))
        box = cv2.RotatedRect(random.uniform(0, side, 2).tolist(), sides.tolist(), random.uniform(0, 180))
        shape = np.zeros((side, side), np.uint8)
        if random.random() < 0.75:
            cv2.fillConvexPoly(shape, np.rint(box.points()).astype(np.int32), 1)
        else:
            cv2.ellipse(shape, (box.center, box.size, box.angle), 1, cv2.FILLED)
        cv2.copyTo(materials[random.integers(len(materials))], shape, image)
    return image


def _material(side: int, random: Generator) -> np.ndarray:
    """Mottled, and often ruled, squared or written on, at some angle."""
    base = random.uniform(10, 255) + random.normal(0, random.choice([6, 20, 50]), 3)
    cells = np.exp(random.uniform(0.7, 4.5, 2)).astype(int)
    mottle = base + random.normal(0, random.uniform(0, 22), (*cells, random.choice([1, 1, 3])))
    image = cv2.resize(mottle.clip(0, 255).astype(np.uint8), (side, side))
    ink, pitch = (base * random.uniform(0, 1.4) + random.normal(0, 20, 3)).tolist(), int(random.integers(7, 60))
    if (kind := random.integers(5)) < 2:
        return image
    for at in range(0, side, pitch):
        if kind == 2:
            line, start = "".join(random.choice(_SYMBOLS, 30)), (int(random.integers(side // 3)), at)
            cv2.putText(image, line, start, cv2.FONT_HERSHEY_SIMPLEX, pitch / 70 + 0.2, ink)
        else:
            thickness = 1 + pitch // 16
            image[at : at + thickness] = np.clip(ink, 0, 255)
            if kind == 4:
                image[:, at : at + thickness] = np.clip(ink, 0, 255)
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), random.uniform(0, 360), 1)
    return cv2.warpAffine(image, turn, (side, side), borderMode=cv2.BORDER_REFLECT)
