"""IDVC: a MobileNet over five classes. The fifth, the automatic face swap, is made from bona fide images."""

from typing import Any

import cv2
import numpy as np

from raypad.method import Classifier

_SWAPPED = 0.25
_SHIFT = 0.02  # Of the card's width, at most.
_FACE = 0.2, 0.42  # Of the card's width and height.


class Idvc(Classifier):
    architecture = "mobilenetv1_100"
    made_classes = ("face_swap",)

    def augment(
        self, image: np.ndarray, target: Any, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        if target == 0 and random.random() < _SWAPPED:
            image, target = swapped(image, other, random), self.classes.index("face_swap")
        return super().augment(shifted(image, random), target, other, random)


def shifted(card: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As if the finder were a little off. By whole pixels, because resampling would blur a print's dots."""
    height, width = card.shape[:2]
    most = round(_SHIFT * width)
    top, left = random.integers(2 * most + 1, size=2)
    padded = cv2.copyMakeBorder(card, most, most, most, most, cv2.BORDER_REPLICATE)
    return padded[top : top + height, left : left + width]


def face_of(card: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the portrait's middle: the window that is least like the paper, once print is gone."""
    height, width = card.shape[:2]
    plain = cv2.medianBlur(cv2.resize(card, (64, 64), interpolation=cv2.INTER_AREA), 5).astype(np.float32)
    # Against its own rows, a band across the card does not stand out.
    unlike = np.linalg.norm(plain - np.median(plain, axis=1, keepdims=True), axis=2)
    wide, high = (round(64 * share) for share in _FACE)
    sums = cv2.boxFilter(np.sqrt(unlike), -1, (wide, high), anchor=(0, 0))[: 65 - high, : 65 - wide]
    top, left = divmod(int(sums.argmax()), sums.shape[1])
    return slice(top * height // 64, (top + high) * height // 64), slice(
        left * width // 64, (left + wide) * width // 64
    )


def swapped(card: np.ndarray, donor: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The card with the donor's face, as an oval with a soft edge."""
    forged = card.copy()
    own = forged[face_of(card)]
    height, width = own.shape[:2]
    face = cv2.resize(donor[face_of(donor)], (width, height))
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    share = np.clip((random.uniform(0.8, 1) - np.hypot(x, y)) / random.uniform(0.03, 0.2), 0, 1)[..., None]
    own[:] = share * face + (1 - share) * own
    return forged
