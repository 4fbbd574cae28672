"""From the network's chances for each side to an outline. Where a side is in doubt, the shape of a card decides."""

from itertools import product
from typing import NamedTuple

import numpy as np

from raypad._images.card_network import CELLS, DEPTHS, MARGIN

_MOST_LINES = 5  # For each side.
_LEAST_CHANCE = 0.005

_NEAR = 2  # In cells. A line is the mean of those near it.
# An outline whose four sides are this many cells out in all has an IoU of about 0.9.
_TOLERANCE = 0.1 * (CELLS - 2 * MARGIN)
_PLACES = np.indices((DEPTHS, DEPTHS)) + 0.5

# Of a phone's camera, in lengths of the photo's long side.
_FOCAL_LENGTH = 0.85
# From a passport page to an ID-1 card.
_LOG_ASPECTS = np.log([1.4, 1.61])
# How far a card's logarithm of aspect, and the cosines of its corners and of its tilt, commonly stray.
_ASPECT_SPREAD = 0.05
_CORNER_SPREAD = 0.06
_TILT_SPREAD = 0.1
# Clear edges win whatever their shape, as a photo may have been stretched, or cut from a larger one.
_LEAST_PLAUSIBILITY = 0.005
# Taken for all the outlines that are too unlikely to be tried.
_USUAL_PLAUSIBILITY = 0.1


class Outline(NamedTuple):
    """`quad` is in shares of the photo."""

    quad: np.ndarray
    chance: float


def best_outline(side_chances: np.ndarray, view_to_photo: np.ndarray, photo_aspect: float) -> Outline | None:
    """`side_chances` is 4 x DEPTHS x DEPTHS. None if a side is nowhere, or a corner is beyond the horizon."""
    candidates = [_likely_lines(chances) for chances in side_chances]
    if not all(candidates):
        return None
    # Outlines x 4 sides x (depth at the start, depth at the end, chance).
    outlines = np.array(list(product(*candidates)))
    depths = outlines[..., :2]
    chances = outlines[..., 2].prod(axis=1)

    lines = np.stack([_lines_in_view(side, depths[:, side]) for side in range(4)], axis=1)
    # In homogeneous coordinates two lines meet at their cross product.
    corners = np.cross(np.roll(lines, 1, axis=1), lines) @ view_to_photo.T
    is_before_horizon = (corners[..., 2] * corners[:, :1, 2] > 0).all(axis=1)
    if not is_before_horizon.any():
        return None
    corners = corners[is_before_horizon]
    depths = depths[is_before_horizon]
    quads = corners[..., :2] / corners[..., 2:]

    weights = chances[is_before_horizon] * _plausibility(quads, photo_aspect)
    untried = _USUAL_PLAUSIBILITY * max(0, 1 - chances.sum())
    best = weights.argmax()
    is_alike = np.abs(depths - depths[best]).mean(axis=2).sum(axis=1) <= _TOLERANCE
    return Outline(quads[best], float(weights[is_alike].sum() / (weights.sum() + untried)))


def _likely_lines(chances: np.ndarray) -> list[tuple[float, float, float]]:
    """The peaks of one side's chances, each as its two depths and its chance."""
    remaining = chances.copy()
    lines = []
    for _ in range(_MOST_LINES):
        peak = np.unravel_index(remaining.argmax(), remaining.shape)
        rows, columns = (slice(max(0, int(place) - _NEAR), place + _NEAR + 1) for place in peak)
        near = remaining[rows, columns]
        chance = near.sum()
        if not chance >= _LEAST_CHANCE:  # Or it is NaN, from weights that training has ruined.
            break
        start, end = (_PLACES[:, rows, columns] * near).sum(axis=(1, 2)) / chance
        lines.append((start, end, chance))
        near[:] = 0
    return lines


def _lines_in_view(side: int, depths: np.ndarray) -> np.ndarray:
    """Each as (a, b, c), where ax + by + c = 0."""
    x = np.broadcast_to([MARGIN / CELLS, 1 - MARGIN / CELLS], depths.shape)
    y = depths / CELLS
    for _ in range(side):  # A quarter turn takes the top to the next side.
        x, y = 1 - y, x
    return np.column_stack([y[:, 0] - y[:, 1], x[:, 1] - x[:, 0], x[:, 0] * y[:, 1] - x[:, 1] * y[:, 0]])


def _plausibility(quads: np.ndarray, photo_aspect: float) -> np.ndarray:
    """About 1 for a quad that a card makes when it faces the camera, and less for others."""
    in_image = (quads - 0.5) * (1, 1 / photo_aspect)
    rays = np.concatenate([in_image, np.full((len(quads), 4, 1), _FOCAL_LENGTH)], axis=2)
    # The corners make a parallelogram in space if each is as far along its ray as the other three span volume.
    others = np.stack([np.roll(rays, -step, axis=1) for step in (1, 2, 3)], axis=2)
    corners = rays * np.linalg.det(others)[..., None]
    across = corners[:, 1] - corners[:, 0]
    down = corners[:, 3] - corners[:, 0]
    middle = corners.mean(axis=1)
    width, height, distance = np.linalg.norm([across, down, middle], axis=2) + 1e-12

    log_aspect = np.abs(np.log(width / height))
    aspect_error = log_aspect - log_aspect.clip(*_LOG_ASPECTS)
    corner_cosine = (across * down).sum(axis=1) / (width * height)
    tilt_cosine = np.abs(np.linalg.det(np.stack([across, down, middle], axis=1))) / (width * height * distance)
    misfit = (aspect_error / _ASPECT_SPREAD) ** 2 / 2 + (corner_cosine / _CORNER_SPREAD) ** 2 / 2
    return np.asarray(np.exp(-misfit - (1 - tilt_cosine) / _TILT_SPREAD) + _LEAST_PLAUSIBILITY)
