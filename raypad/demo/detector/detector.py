"""The demo's detectors. They look at pixels alone, for three traces of an attack.

A print has halftone dots, a screen has moire fringes, and a pasted portrait has a straight seam. Each trace is measured
so that about 1 is the most that a bona fide card gives, and a detector's score is the strongest of those that it
looks for. The constants were chosen on drawn cards of other holders than the demo tests. They do not suit real cards.
"""

from collections.abc import Callable

import cv2
import numpy as np

Predict = Callable[[list[np.ndarray]], list[float]]

# The most that nearly all bona fide cards give.
_USUAL_DOTS = 2.5
_USUAL_FRINGES = 3.0
_USUAL_SEAM = 0.75

_SHRINK = 4
_KERNEL = np.ones((3, 3), np.uint8)

_PATCH = 256
_WINDOW = np.outer(np.hanning(_PATCH), np.hanning(_PATCH)).astype(np.float32)
# For each cell of a patch's spectrum: cycles per pixel, and degrees from the upright axis.
_VERTICAL = np.fft.fftshift(np.fft.fftfreq(_PATCH))[:, None]
_HORIZONTAL = np.fft.rfftfreq(_PATCH)[None, :]
_FREQUENCY = np.hypot(_VERTICAL, _HORIZONTAL)
_ANGLE = np.degrees(np.arctan2(_HORIZONTAL, np.abs(_VERTICAL)))


def forensic(device: str) -> Predict:
    """Looks for all three traces."""

    def score(card: np.ndarray) -> float:
        return max(dots(card), fringes(card), seam(card, left=0.15, right=0.85))

    return _on_cards(score)


def one_design(device: str) -> Predict:
    """Looks for a seam on the left only, as if its makers had never seen a card with the portrait on the right."""

    def score(card: np.ndarray) -> float:
        return max(dots(card), fringes(card), seam(card, left=0.15, right=0.5))

    return _on_cards(score)


def spectrum(device: str) -> Predict:
    """Looks for prints and screens, and so is blind to composites."""

    def score(card: np.ndarray) -> float:
        return max(dots(card), fringes(card))

    return _on_cards(score)


def _on_cards(score: Callable[[np.ndarray], float]) -> Predict:
    cv2.setNumThreads(1)  # Each process that scores is given one core.
    return lambda photos: [score(cut_out_card(photo)) for photo in photos]


def cut_out_card(photo: np.ndarray) -> np.ndarray:
    """The paper around the text, turned level. It is the whole photo if no paper is found."""
    small = cv2.resize(photo, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)
    without_text = cv2.medianBlur(cv2.morphologyEx(small, cv2.MORPH_CLOSE, _KERNEL), 5)
    x, y = _middle_of_text(small, without_text)

    around_text = without_text[max(y - 10, 0) : y + 11, max(x - 10, 0) : x + 11]
    paper = _like(without_text, colour=np.median(around_text, axis=(0, 1)))
    outlines, _ = cv2.findContours(paper, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not outlines:
        return photo

    def depth_of_text_in(outline: np.ndarray) -> float:
        return cv2.pointPolygonTest(cv2.convexHull(outline), (x, y), measureDist=True)

    return _levelled(photo, _SHRINK * max(outlines, key=depth_of_text_in))


def _middle_of_text(small: np.ndarray, without_text: np.ndarray) -> tuple[int, int]:
    """Where thin dark strokes lie thickest on a pale ground."""
    is_stroke = cv2.morphologyEx(small[..., 1], cv2.MORPH_BLACKHAT, _KERNEL) > 25
    paleness = cv2.cvtColor(without_text, cv2.COLOR_RGB2GRAY).astype(np.float32)
    density = cv2.GaussianBlur(np.where(is_stroke, paleness, 0), (0, 0), 7)
    y, x = divmod(int(density.argmax()), density.shape[1])
    return x, y


def _like(image: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """A mask of where the image has this colour, in somewhat more or less light."""
    red, green, blue = (np.log((image[..., channel] + 1.0) / (colour[channel] + 1)) for channel in range(3))
    same_light = np.abs(green) < 0.25
    same_tint = (np.abs(red - green) < 0.1) & (np.abs(blue - green) < 0.1) & (np.abs(red - blue) < 0.1)
    return cv2.morphologyEx((same_light & same_tint).astype(np.uint8), cv2.MORPH_OPEN, _KERNEL)


def _levelled(photo: np.ndarray, outline: np.ndarray) -> np.ndarray:
    centre, (width, height), angle = cv2.minAreaRect(outline)
    quarter_turns = round(angle / 90)
    if quarter_turns % 2:
        width, height = height, width
    matrix = cv2.getRotationMatrix2D(centre, angle - 90 * quarter_turns, 1)
    matrix[0, 2] += width / 2 - centre[0]
    matrix[1, 2] += height / 2 - centre[1]
    return cv2.warpAffine(photo, matrix, (int(width) + 1, int(height) + 1), borderMode=cv2.BORDER_REPLICATE)


def dots(card: np.ndarray) -> float:
    """A halftone is a fine, slanted grid. The card's own fine lines are level or upright, and are left out."""
    green = _middle(card)[..., 1]
    # Clipping keeps the faint grid, and takes most of the text's contrast away.
    detail = np.clip(green - cv2.blur(green, (3, 3)), -4, 4)
    band = (_FREQUENCY > 0.15) & (_ANGLE > 20) & (_ANGLE < 82)
    return float(_spectral_peaks(detail)[band].max()) / _USUAL_DOTS


def fringes(card: np.ndarray) -> float:
    """Moire is a regular ripple of colour, in any direction."""
    patch = _middle(card)
    red_against_blue = patch[..., 0] - patch[..., 2]
    return float(_spectral_peaks(red_against_blue)[_FREQUENCY > 0.04].max()) / _USUAL_FRINGES


def _middle(card: np.ndarray) -> np.ndarray:
    height, width = card.shape[:2]
    return cv2.getRectSubPix(card, (_PATCH, _PATCH), (width // 2 + 0.5, height // 2 + 0.5)).astype(np.float32)


def _spectral_peaks(patch: np.ndarray) -> np.ndarray:
    """How far each frequency stands out from those around it. A regular pattern makes a sharp peak."""
    transform = np.fft.fftshift(np.fft.rfft2((patch - patch.mean()) * _WINDOW), axes=0)
    log_power = np.log1p(cv2.blur(np.abs(transform) ** 2, (3, 3)))
    return np.asarray(log_power - cv2.blur(log_power, (21, 21)))


def seam(card: np.ndarray, left: float, right: float) -> float:
    """The most unbroken long edge that is about upright, between these shares of the card's width."""
    width, height = 320, 168
    grey = cv2.resize(cv2.cvtColor(card, cv2.COLOR_RGB2GRAY), (width, height))
    # A faint edge counts as much as a strong one. What matters is that it goes on.
    edges = np.clip(cv2.Sobel(grey, cv2.CV_32F, 1, 0) / 48, -1, 1)
    edges = edges[:, int(left * width) : int(right * width)]

    strongest = 0.0
    for slant in np.linspace(-0.18, 0.18, 13):
        shear = np.array([[1, slant, -slant * height / 2], [0, 1, 0]])
        upright = cv2.warpAffine(edges, shear, edges.shape[::-1], flags=cv2.INTER_NEAREST)
        along_line = cv2.blur(upright, (1, 96), borderType=cv2.BORDER_CONSTANT)
        strongest = max(strongest, float(np.abs(along_line).max()))
    return strongest / _USUAL_SEAM
