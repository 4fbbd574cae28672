"""IDVC: a MobileNet over five classes. The fifth, the automatic face swap, is made from bona fide images."""

from typing import Any

import cv2
import numpy as np

from raypad.method import Classifier

_SWAP_CHANCE = 0.25

# As shares of the card's width or height.
_MAX_SHIFT = 0.02
_FACE_WIDTH = 0.2
_FACE_HEIGHT = 0.42

# The face is looked for in a square copy of the card with this many pixels a side.
_SEARCH_SIDE = 64


class Idvc(Classifier):
    """A plain classifier with augmentations of its own."""

    architecture = "mobilenetv1_100"
    made_classes = ("face_swap",)

    def augment(
        self, image: np.ndarray, target: Any, other: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        is_bona_fide = target == 0
        if is_bona_fide and random.random() < _SWAP_CHANCE:
            image = swapped(image, other, random)
            target = self.classes.index("face_swap")
        return super().augment(shifted(image, random), target, other, random)


def shifted(card: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As if the card had been found a little off. By whole pixels, because resampling would blur a print's dots."""
    height, width = card.shape[:2]
    border = round(_MAX_SHIFT * width)
    padded = cv2.copyMakeBorder(card, border, border, border, border, cv2.BORDER_REPLICATE)
    top, left = random.integers(2 * border + 1, size=2)
    return padded[top : top + height, left : left + width]


def face_of(card: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the portrait's middle: the window of a face's size that is least like the paper."""
    small = cv2.resize(card, (_SEARCH_SIDE, _SEARCH_SIDE), interpolation=cv2.INTER_AREA)
    without_text = cv2.medianBlur(small, 5).astype(np.float32)
    # The paper's colour is taken row by row, so that a band across the card does not stand out.
    paper = np.median(without_text, axis=1, keepdims=True)
    unlike_paper = np.sqrt(np.linalg.norm(without_text - paper, axis=2))

    window_width = round(_SEARCH_SIDE * _FACE_WIDTH)
    window_height = round(_SEARCH_SIDE * _FACE_HEIGHT)
    # Each window's mean is at its top left corner. Windows that would leave the card are cut off.
    means = cv2.boxFilter(unlike_paper, ddepth=-1, ksize=(window_width, window_height), anchor=(0, 0))
    means = means[: _SEARCH_SIDE - window_height + 1, : _SEARCH_SIDE - window_width + 1]
    top, left = divmod(int(means.argmax()), means.shape[1])

    height, width = card.shape[:2]
    rows = slice(top * height // _SEARCH_SIDE, (top + window_height) * height // _SEARCH_SIDE)
    columns = slice(left * width // _SEARCH_SIDE, (left + window_width) * width // _SEARCH_SIDE)
    return rows, columns


def swapped(card: np.ndarray, donor: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The card with the donor's face, as an oval with a soft edge."""
    window = face_of(card)
    own_face = card[window]
    height, width = own_face.shape[:2]
    donor_face = cv2.resize(donor[face_of(donor)], (width, height))

    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]  # From -1 to 1 across the window.
    radius = random.uniform(0.8, 1)
    edge_width = random.uniform(0.03, 0.2)
    opacity = np.clip((radius - np.hypot(x, y)) / edge_width, 0, 1)[..., None]

    forged = card.copy()
    forged[window] = opacity * donor_face + (1 - opacity) * own_face
    return forged
