"""The search for one photo's card: guess from the whole photo, then look closely until one look is sure or two agree.

Quads here are in shares of the lying photo. The caller runs the network, so that many searches share a batch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from raypad._images.card_network import CELLS, DEPTHS, MARGIN, VIEW_HEIGHT, VIEW_WIDTH, Reading
from raypad._images.card_outline import best_outline
from raypad._images.detections import Detection
from raypad._images.geometry import cross, homography, iou, rectangle

_FRAME = rectangle(1, 1)
_VIEW = np.array([VIEW_WIDTH, VIEW_HEIGHT])
# Where a close view shows the guess, in shares of the view.
_GUESS_IN_VIEW = (MARGIN + (CELLS - 2 * MARGIN) * _FRAME) / CELLS

_MOST_LOOKS = 4  # At each guess.
_LEAST_MARK = 0.1
_LEAST_MARKED_PIXELS = 20
# As shares of the highest mark.
_WHOLE_OF_MARK = 0.5
_CORE_OF_MARK = 0.85
_LEAST_CHANCE_OF_CARD = 0.02
_BEYOND_DOUBT = 0.85  # With less confidence than this, the other guesses are tried too.
# One look is enough if it is beyond doubt, has this lead of logits for its turn, and the guess was this good.
_CLEAR_TURN = 3
_GOOD_GUESS_IOU = 0.8
_SETTLED_IOU = 0.94
# The confidence falls to nothing as the last two looks come to agree this little.
_UNSETTLED_IOU = 0.75
_LEAST_AREA = 0.005
_MOST_FRAMES_AWAY = 2


class _Look(NamedTuple):
    """`turns` has the logit, for each corner of `quad`, that it is the card's own top left."""

    quad: np.ndarray
    turns: np.ndarray
    confidence: float

    @property
    def is_beyond_doubt(self) -> bool:
        second, first = np.sort(self.turns)[-2:]
        return bool(self.confidence >= _BEYOND_DOUBT and first - second >= _CLEAR_TURN)


class CardSearch:
    """While `guess` is not None, give `see` the reading of the view that `view_to_photo` describes."""

    def __init__(self, whole_photo: Reading, photo_aspect: float) -> None:
        self._photo_aspect = photo_aspect
        self._guesses = _guesses(whole_photo.marks[0].sigmoid().numpy())
        self._looks: list[_Look] = []
        self.best = Detection(None, 0.0)
        self.guess: np.ndarray | None = None
        self._take_next_guess()

    def view_to_photo(self) -> np.ndarray:
        assert self.guess is not None
        return homography(_GUESS_IN_VIEW, self.guess)

    def see(self, reading: Reading) -> None:
        look = _look_of(reading, self.view_to_photo(), self._photo_aspect)
        if look is None:
            self._take_next_guess()
            return
        self._looks.append(look)
        if look.is_beyond_doubt and iou(self.guess, look.quad) >= _GOOD_GUESS_IOU:
            self._conclude(_verdict([look]))
            return
        is_settled = len(self._looks) > 1 and iou(look.quad, self._looks[-2].quad) >= _SETTLED_IOU
        if not is_settled and len(self._looks) < _MOST_LOOKS:
            # The next look is upside down, so that it does not simply repeat this one's mistake.
            self.guess = np.roll(look.quad, 2, axis=0)
            return
        self._conclude(_verdict(self._looks[-2:]))

    def _conclude(self, found: Detection) -> None:
        if (found.confidence or 0) > (self.best.confidence or 0):
            self.best = found
        if (found.confidence or 0) >= _BEYOND_DOUBT:
            self.guess = None
        else:
            self._take_next_guess()

    def _take_next_guess(self) -> None:
        self._looks = []
        self.guess = next(self._guesses, None)


def _guesses(marks: np.ndarray) -> Iterator[np.ndarray]:
    """The whole of the strongest mark, and then the cores of the two strongest. Most searches need only the first."""
    marks = cv2.resize(marks, (VIEW_WIDTH, VIEW_HEIGHT))
    if not marks.max() >= _LEAST_MARK:
        return
    first = _boxes(marks, _WHOLE_OF_MARK)[:1]
    yield from first
    for box in _boxes(marks, _CORE_OF_MARK):
        if all(iou(box, guess) < _GOOD_GUESS_IOU for guess in first):
            yield box


def _boxes(marks: np.ndarray, share_of_peak: float) -> list[np.ndarray]:
    marked = marks > share_of_peak * marks.max()
    _, labels = cv2.connectedComponents(marked.view(np.uint8))
    strengths = np.bincount(labels[marked], weights=marks[marked])
    strongest = [label for label in np.argsort(-strengths)[:2] if strengths[label] >= _LEAST_MARKED_PIXELS]
    return [_box_like(cv2.findNonZero((labels == label).view(np.uint8)).reshape(-1, 2)) for label in strongest]


def _box_like(pixels: np.ndarray) -> np.ndarray:
    """With a long side first. It has their middle and their spread, so that a spur on the mark counts for little."""
    angle = np.radians(cv2.minAreaRect(pixels)[2])
    axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    width, height = np.sqrt(12 * np.var(axes @ pixels.T, axis=1) + 1)
    box = ((_FRAME - 0.5) * (width, height)) @ axes + pixels.mean(axis=0) + 0.5
    return np.asarray(np.roll(box, 0 if width > height else 1, axis=0) / _VIEW)


def _look_of(reading: Reading, view_to_photo: np.ndarray, photo_aspect: float) -> _Look | None:
    """None if it shows no card, or the sides make no sound quad."""
    is_card = reading.is_card.sigmoid().item()
    if is_card < _LEAST_CHANCE_OF_CARD:
        return None
    side_chances = reading.sides.view(4, -1).softmax(1).view(4, DEPTHS, DEPTHS).numpy()
    outline = best_outline(side_chances, view_to_photo, photo_aspect)
    if outline is None or not _is_sound(outline.quad):
        return None
    # On designs that it never saw the network is too sure of its sides, which the square makes up for.
    return _Look(outline.quad, reading.turns[0].numpy(), is_card * outline.chance**2)


def _is_sound(quad: np.ndarray) -> bool:
    sides = np.roll(quad, -1, axis=0) - quad
    is_convex = (cross(sides, np.roll(sides, -1, axis=0)) > _LEAST_AREA).all()
    is_near = np.abs(quad - 0.5).max() < _MOST_FRAMES_AWAY
    return bool(is_convex and is_near and iou(quad, _FRAME) > _LEAST_AREA)


def _verdict(looks: Sequence[_Look]) -> Detection:
    """From one look, or from two of which the second was upside down."""
    last = looks[-1]
    turns = last.turns
    confidence = np.mean([look.confidence for look in looks])
    for earlier in looks[:-1]:
        turns = turns + np.roll(earlier.turns, 2)
        confidence *= np.interp(iou(earlier.quad, last.quad), (_UNSETTLED_IOU, _SETTLED_IOU), (0.01, 1))
    return Detection(np.roll(last.quad, -turns.argmax(), axis=0), min(1.0, float(confidence)))
