"""Finding a card by its edges.

Any four of an image's long straight lines may enclose a quadrilateral. Of those that have a card's shape, the one whose
sides are best supported by edges in the image is taken for the card.
"""

from dataclasses import dataclass

import numpy as np

from raypad._images.decode import Pixels
from raypad._images.geometry import cross
from raypad._images.lines import StraightLines, find_lines

SEARCH_SIDE = 400
_MIN_IMAGE_SIDE = 32

# Aspects are compared as logarithms, so that too long and too short count alike. The card is ISO/IEC 7810's ID-1.
_CARD_LOG_ASPECT = np.log(85.6 / 53.98)
_MAX_LOG_ASPECT_ERROR = 0.27

# Perspective tilts a card's sides, but only so far.
_MAX_OPPOSITE_SINE = 0.42  # about 25 degrees
_MIN_CORNER_SINE = 0.82  # about 55 degrees

# As shares of the image's sides.
_MIN_OPPOSITE_DISTANCE = 0.1
_MAX_CORNER_FROM_CENTRE = 0.56  # A corner may lie a little outside the image.

_MIN_AREA = 0.04
_MIN_SUPPORT = 0.62

# An image of a card's shape is likely cropped to one already. A portrait or a panel in it must not pass for the card.
_CROPPED_MIN_ASPECT = 1.52
_CROPPED_MAX_ASPECT = 1.7
_CROPPED_MIN_AREA = 0.22
_CROPPED_MIN_SUPPORT = 0.85

_EPSILON = 1e-6


@dataclass(frozen=True)
class _Quadrilaterals:
    """Each array has a row for each quadrilateral, and a column for each of its four sides in order.

    A side lies on the line whose index is in `lines`, and runs between the positions `starts` and `ends` on it.
    `corners` has the x and y of each side's start.
    """

    lines: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    corners: np.ndarray

    def select(self, chosen: np.ndarray) -> "_Quadrilaterals":
        return _Quadrilaterals(self.lines[chosen], self.starts[chosen], self.ends[chosen], self.corners[chosen])

    def area_shares(self, width: int, height: int) -> np.ndarray:
        """How much of the image each covers. An area is half the cross product of the diagonals."""
        first_diagonal = self.corners[:, 2] - self.corners[:, 0]
        second_diagonal = self.corners[:, 3] - self.corners[:, 1]
        return np.asarray(np.abs(cross(first_diagonal, second_diagonal)) / 2 / (width * height))

    def aspect_errors(self) -> np.ndarray:
        """How far the logarithm of long sides over short sides is from a card's."""
        lengths = np.abs(self.ends - self.starts)
        first_pair = lengths[:, 0] + lengths[:, 2] + _EPSILON
        second_pair = lengths[:, 1] + lengths[:, 3] + _EPSILON
        log_aspect = np.abs(np.log(first_pair / second_pair))
        return np.asarray(np.abs(log_aspect - _CARD_LOG_ASPECT))


def is_card_shaped(width: int, height: int) -> bool:
    """Whether an image of this size may be a card with nothing around it."""
    aspect = max(width, height) / min(width, height)
    return _CROPPED_MIN_ASPECT <= aspect <= _CROPPED_MAX_ASPECT


def least_area(width: int, height: int) -> float:
    """The least share of an image of this size that a card must cover."""
    return _CROPPED_MIN_AREA if is_card_shaped(width, height) else _MIN_AREA


def find_card(small: Pixels) -> np.ndarray | None:
    """The card's corners in an image of about SEARCH_SIDE pixels, with a long side taken for the top."""
    height, width = small.shape[:2]
    if min(height, width) < _MIN_IMAGE_SIDE:
        return None
    lines = find_lines(small)
    quadrilaterals = _enclosed_by(lines, min_distance=_MIN_OPPOSITE_DISTANCE * min(width, height))
    candidates = quadrilaterals.select(_could_be_card(quadrilaterals, width, height))
    merits = _merits(candidates, lines, width, height)
    if not merits.any():
        return None
    # OpenCV counts from the centre of the first pixel, and quads from its corner.
    return upright(candidates.corners[merits.argmax()] + 0.5)


def _enclosed_by(lines: StraightLines, min_distance: float) -> _Quadrilaterals:
    """Every quadrilateral of two pairs of roughly parallel lines that cross at roughly right angles."""
    # Tables with an entry [i, j] for every two lines. A distance is from the origin of line i to line j, with a sign.
    sines = cross(lines.directions[:, None], lines.directions[None, :])
    distances = cross(lines.origins[None, :] - lines.origins[:, None], lines.directions[None, :])
    # A pixel's step along line i takes `sine` off that distance, which gives the position on i where j crosses it.
    crossings = distances / np.where(np.abs(sines) < _EPSILON, _EPSILON, sines)

    could_be_opposite = (np.abs(sines) < _MAX_OPPOSITE_SINE) & (np.abs(distances) > min_distance)
    pairs = np.argwhere(np.triu(could_be_opposite, k=1))
    first, second = np.triu_indices(len(pairs), k=1)
    # Going round a quadrilateral, the sides come from its two pairs in turn.
    sides = np.stack([pairs[first, 0], pairs[second, 0], pairs[first, 1], pairs[second, 1]], axis=1)
    corner_sines = np.abs(sines[sides, np.roll(sides, 1, axis=1)])
    sides = sides[np.all(corner_sines > _MIN_CORNER_SINE, axis=1)]

    previous_sides = np.roll(sides, 1, axis=1)
    next_sides = np.roll(sides, -1, axis=1)
    starts = crossings[sides, previous_sides]
    ends = crossings[sides, next_sides]
    corners = lines.origins[sides] + starts[..., None] * lines.directions[sides]
    return _Quadrilaterals(lines=sides, starts=starts, ends=ends, corners=corners)


def _could_be_card(quadrilaterals: _Quadrilaterals, width: int, height: int) -> np.ndarray:
    from_centre = np.abs(quadrilaterals.corners / (width, height) - 0.5)
    is_in_frame = np.all(from_centre < _MAX_CORNER_FROM_CENTRE, axis=(1, 2))
    is_large_enough = quadrilaterals.area_shares(width, height) > least_area(width, height)
    has_card_aspect = quadrilaterals.aspect_errors() < _MAX_LOG_ASPECT_ERROR
    return np.asarray(is_in_frame & is_large_enough & has_card_aspect)


def _merits(candidates: _Quadrilaterals, lines: StraightLines, width: int, height: int) -> np.ndarray:
    """Higher is more like a card. It is 0 where too little of the sides lies on edges."""
    starts = candidates.starts
    ends = candidates.ends
    tenth = (ends - starts) / 10

    # Corners are rounded, so a side is judged without its ends. The worst side counts as much as all four together.
    side_support = lines.support(candidates.lines, starts + tenth / 2, ends - tenth / 2)
    support = (side_support.mean(axis=1) + side_support.min(axis=1)) / 2

    # A card's edges stop at its corners, where those of tiles, keys and planks go on.
    before_start = lines.support(candidates.lines, starts - 1.5 * tenth, starts)
    after_end = lines.support(candidates.lines, ends, ends + 1.5 * tenth)
    overshoot = (before_start + after_end).mean(axis=1) / 2

    aspect_fit = np.exp(-((candidates.aspect_errors() / 0.4) ** 2))
    # Size favours the card over the panels that are printed on it.
    size_bonus = candidates.area_shares(width, height) ** 0.35
    merits = support**2 * (1 - 0.9 * overshoot) ** 2 * aspect_fit * size_bonus

    min_support = _CROPPED_MIN_SUPPORT if is_card_shaped(width, height) else _MIN_SUPPORT
    return np.where(support >= min_support, merits, 0)


def upright(quad: np.ndarray) -> np.ndarray:
    """The same corners clockwise, from the start of the long side that points most nearly to the right."""
    is_clockwise = cross(quad[2] - quad[0], quad[3] - quad[1]) > 0
    if not is_clockwise:
        quad = quad[::-1]
    sides = np.roll(quad, -1, axis=0) - quad
    lengths = np.linalg.norm(sides, axis=1)
    long_sides = (1, 3) if lengths[1] + lengths[3] > lengths[0] + lengths[2] else (0, 2)
    top = max(long_sides, key=lambda side: sides[side, 0])
    return np.roll(quad, -top, axis=0)
