"""Finding a card by its edges: of the quadrilaterals that long straight lines make, the best supported."""

from dataclasses import dataclass

import cv2
import numpy as np

from raypad._images.decode import Pixels
from raypad._images.geometry import cross

SEARCH_SIDE = 400
CARD_ASPECT = 85.6 / 53.98  # ID-1

_MOST_LINES = 36
_LEAST_AREA = 0.04
_LEAST_SUPPORT = 0.62
# Inside an image that is shaped like a card, a portrait or a panel must not pass for one.
_CROPPED_ASPECTS, _LEAST_AREA_IF_CROPPED, _LEAST_SUPPORT_IF_CROPPED = (1.52, 1.7), 0.22, 0.85


@dataclass(frozen=True)
class _Lines:
    """Line i is the points `origin[i] + t * along[i]`. `edge[i, reach + t]` sums the evidence of an edge up to t."""

    origin: np.ndarray
    along: np.ndarray
    edge: np.ndarray
    reach: int

    def support(self, line: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        a, b = (np.clip(np.rint(t).astype(int) + self.reach, 0, 2 * self.reach) for t in (start, end))
        return np.asarray(np.abs(self.edge[line, b] - self.edge[line, a]) / np.maximum(np.abs(end - start), 1))


def is_card_shaped(width: int, height: int) -> bool:
    return _CROPPED_ASPECTS[0] <= max(width, height) / min(width, height) <= _CROPPED_ASPECTS[1]


def least_area(width: int, height: int) -> float:
    """Of a card, as a share of this frame."""
    return _LEAST_AREA_IF_CROPPED if is_card_shaped(width, height) else _LEAST_AREA


def find_card(small: Pixels) -> np.ndarray | None:
    """The card's corners in an image of about SEARCH_SIDE pixels, with a long side taken for the top."""
    height, width = small.shape[:2]
    if min(height, width) < 32:
        return None
    channels = _without_texture(small)
    lines = _trace(channels, *_long_lines(channels))
    quads, merit, support = _quadrilaterals(lines, width, height)
    merit = merit * (support >= (_LEAST_SUPPORT_IF_CROPPED if is_card_shaped(width, height) else _LEAST_SUPPORT))
    return upright(quads[merit.argmax()] + 0.5) if merit.any() else None


def _without_texture(small: Pixels) -> np.ndarray:
    """In Lab. A median keeps the steps between surfaces, and wipes out print, rulings and moire."""
    return cv2.cvtColor(cv2.medianBlur(small, 5), cv2.COLOR_RGB2Lab)


def _long_lines(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Segments of each channel, gathered into the lines that they lie on."""
    detector = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE)
    # Chroma spans few levels, so it is stretched.
    planes = [channels[..., 0], *(cv2.addWeighted(channels[..., at], 3, channels[..., at], 0, -256) for at in (1, 2))]
    found = [each for plane in planes if (each := detector.detect(np.ascontiguousarray(plane))[0]) is not None]
    ends = np.concatenate([np.empty((0, 2, 2)), *(each.reshape(-1, 2, 2) for each in found)])
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    order = np.argsort(-lengths)[: min(300, int((lengths > 12).sum()))]
    ends, lengths = ends[order], lengths[order]
    along = (ends[:, 1] - ends[:, 0]) / lengths[:, None]
    near = np.abs(cross(ends[None] - ends[:, None, :1], along[:, None, None])).max(2) < 2
    free, lines = np.ones(len(ends), bool), []
    for at in range(len(ends)):
        if free[at]:
            members = near[at] & free
            free &= ~members
            lines.append((lengths[members].sum() + lengths[at], at))
    weights, firsts = np.array([each for each, _ in lines]), np.array([at for _, at in lines], int)
    # A striped surface must not fill the list with lines of one direction.
    parallel = np.abs(cross(along[firsts, None], along[firsts])) < 0.06
    stronger = (parallel & (weights > weights[:, None])).sum(1)
    chosen = firsts[np.argsort(-weights / np.maximum(1, stronger - 2))[:_MOST_LINES]]
    return ends[chosen].mean(1), along[chosen]


def _trace(channels: np.ndarray, origin: np.ndarray, along: np.ndarray) -> _Lines:
    """Evidence is a step in colour across the line that is larger than the change along it.

    Outside the frame there may or may not be an edge.
    """
    smooth = cv2.GaussianBlur(channels.astype(np.float32) * np.array([1, 2, 2], np.float32), (0, 0), 0.8)
    reach = int(np.hypot(*channels.shape[:2]))
    if not len(origin):
        return _Lines(origin, along, np.zeros((0, 2 * reach + 1)), reach)
    points = origin[:, None] + np.arange(-reach, reach + 1)[:, None] * along[:, None]
    across = along[:, None, ::-1] * (1, -1)

    def change(step: np.ndarray) -> np.ndarray:
        a, b = (
            cv2.remap(
                smooth, (points + side).astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
            )
            for side in (step, -step)
        )
        return np.asarray(np.sqrt(np.einsum("ltc,ltc->lt", a - b, a - b)))

    step = change(1.8 * across) - 1.2 * change(1.8 * along[:, None])
    inside = ((points >= 0) & (points < channels.shape[1::-1])).all(2)
    return _Lines(origin, along, np.where(inside, np.clip(step / 14, 0, 1), 0.5).cumsum(1), reach)


def _quadrilaterals(lines: _Lines, width: int, height: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every card-shaped one, with its merit and the support of its sides."""
    sine = cross(lines.along[:, None], lines.along[None])
    gap = cross(lines.origin[None] - lines.origin[:, None], lines.along[None])
    meets = gap / np.where(np.abs(sine) < 1e-6, 1e-6, sine)  # [i, j]: where on line i line j crosses
    opposite = np.argwhere(np.triu((np.abs(sine) < 0.42) & (np.abs(gap) > 0.1 * min(width, height)), 1))
    a, b = np.triu_indices(len(opposite), 1)
    side = np.stack([opposite[a, 0], opposite[b, 0], opposite[a, 1], opposite[b, 1]], 1)
    side = side[(np.abs(sine[side, np.roll(side, 1, 1)]) > 0.82).all(1)]
    start, end = meets[side, np.roll(side, 1, 1)], meets[side, np.roll(side, -1, 1)]
    quads = lines.origin[side] + start[..., None] * lines.along[side]

    lengths = np.abs(end - start)
    aspect = np.abs(np.log((lengths[:, 0] + lengths[:, 2] + 1e-6) / (lengths[:, 1] + lengths[:, 3] + 1e-6)))
    area = np.abs(cross(quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1])) / 2 / (width * height)
    within = (np.abs(quads / (width, height) - 0.5) < 0.56).all((1, 2))
    fits = within & (area > least_area(width, height)) & (np.abs(aspect - np.log(CARD_ASPECT)) < 0.27)
    side, start, end, quads, aspect, area = (each[fits] for each in (side, start, end, quads, aspect, area))

    # Corners are rounded, so a side is judged without its ends. A card's edge also stops at its corners.
    tenth = (end - start) / 10
    sides = lines.support(side, start + tenth / 2, end - tenth / 2)
    beyond = (lines.support(side, start - 1.5 * tenth, start) + lines.support(side, end, end + 1.5 * tenth)).mean(1) / 2
    support = (sides.mean(1) + sides.min(1)) / 2
    shape = np.exp(-(((aspect - np.log(CARD_ASPECT)) / 0.4) ** 2))
    return quads, support**2 * (1 - 0.9 * beyond) ** 2 * shape * area**0.35, support


def upright(quad: np.ndarray) -> np.ndarray:
    """Clockwise, from the start of the long side that points most nearly to the right."""
    quad = quad if cross(quad[2] - quad[0], quad[3] - quad[1]) > 0 else quad[::-1]
    sides = np.roll(quad, -1, 0) - quad
    lengths = np.linalg.norm(sides, axis=1)
    first = int(lengths[1::2].sum() > lengths[::2].sum())
    return np.roll(quad, -max((first, first + 2), key=lambda at: sides[at, 0]), 0)
