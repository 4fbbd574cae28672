"""The long straight lines of an image, and how well an edge in the image follows each stretch of them.

This is the first half of finding a card by its edges. `finding.py` is the second.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from raypad._images.decode import Pixels
from raypad._images.geometry import cross

_MAX_SEGMENTS = 300
_MAX_LINES = 36
_PARALLEL_SINE = 0.06  # about 3 degrees

# In pixels.
_MIN_SEGMENT_LENGTH = 12
_SAME_LINE_DISTANCE = 2
_SAMPLING_DISTANCE = 1.8

# A step in colour of this many levels is certainly an edge.
_FULL_STEP = 14
# Outside the frame there may or may not be an edge.
_EVIDENCE_OUTSIDE_FRAME = 0.5


@dataclass(frozen=True)
class StraightLines:
    """Line `i` is the points `origins[i] + t * directions[i]`, where `t` is a position on it in pixels.

    Each pixel of a line has an evidence from 0 to 1 that an edge runs along it there. `evidence_sums[i, reach + t]`
    is the sum of that from position `-reach` up to `t`, so the sum over any stretch takes one subtraction.
    """

    origins: np.ndarray
    directions: np.ndarray
    evidence_sums: np.ndarray
    reach: int

    def support(self, line: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The mean evidence of an edge on each `line`, between the positions `start` and `end`."""
        up_to_start = self.evidence_sums[line, self._column(start)]
        up_to_end = self.evidence_sums[line, self._column(end)]
        length = np.maximum(np.abs(end - start), 1)
        return np.asarray(np.abs(up_to_end - up_to_start) / length)

    def _column(self, position: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(np.rint(position).astype(int) + self.reach, 0, 2 * self.reach))


def find_lines(image: Pixels) -> StraightLines:
    """The few dozen most marked lines of a small image."""
    # A median keeps the steps between surfaces, and wipes out text, rulings and moire.
    lab = cv2.cvtColor(cv2.medianBlur(image, 5), cv2.COLOR_RGB2Lab)
    origins, directions = _strongest_lines(_segments(lab))
    # No point of the image is further from a line's origin than the diagonal is long.
    reach = int(np.hypot(*lab.shape[:2]))
    evidence = _edge_evidence(lab, origins, directions, reach)
    return StraightLines(origins, directions, evidence_sums=evidence.cumsum(axis=1), reach=reach)


def _segments(lab: np.ndarray) -> np.ndarray:
    """The straight pieces of edge in any channel, longest first, as segments x 2 ends x 2 coordinates."""
    lightness, green_to_red, blue_to_yellow = cv2.split(lab)
    detector = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE)
    segments_by_channel: list[np.ndarray] = [np.empty((0, 2, 2))]
    for channel in (lightness, _stretched(green_to_red), _stretched(blue_to_yellow)):
        detected = detector.detect(channel)[0]
        if detected is not None:
            segments_by_channel.append(detected.reshape(-1, 2, 2))
    segments = np.concatenate(segments_by_channel)

    lengths = np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1)
    long_enough = np.count_nonzero(lengths > _MIN_SEGMENT_LENGTH)
    longest_first = np.argsort(-lengths)
    return np.asarray(segments[longest_first[: min(_MAX_SEGMENTS, long_enough)]])


def _stretched(chroma: np.ndarray) -> np.ndarray:
    """A colour channel spans few levels around 128, so it is stretched threefold about that."""
    return cv2.addWeighted(chroma, 3, chroma, 0, -2 * 128)


def _strongest_lines(segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point on each line, and its direction as a unit vector. Both are those of its longest segment."""
    vectors = segments[:, 1] - segments[:, 0]
    lengths = np.linalg.norm(vectors, axis=1)
    directions = vectors / lengths[:, None]
    leaders, weights = _gather_collinear(segments, directions, lengths)

    # A striped surface must not fill the list with lines of one direction. So a line's weight is divided by more, the
    # more parallel lines outweigh it. The four heaviest of a direction keep theirs.
    is_parallel = np.abs(cross(directions[leaders, None], directions[leaders])) < _PARALLEL_SINE
    is_heavier = weights[None, :] > weights[:, None]
    heavier_parallels = np.sum(is_parallel & is_heavier, axis=1)
    weights = weights / np.maximum(1, heavier_parallels - 2)

    chosen = leaders[np.argsort(-weights)[:_MAX_LINES]]
    midpoints = segments[chosen].mean(axis=1)
    return midpoints, directions[chosen]


def _gather_collinear(
    segments: np.ndarray, directions: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Let each segment, from the longest down, take those on its line that are not yet taken.

    Returns the index of each line's leading segment, and the line's weight: the length of all its segments, with
    the leader counted twice.
    """
    # [i, j, end]: from the start of segment i to an end of segment j. Its cross product with i's direction is how
    # far that end lies to the side of i's line.
    offsets = segments[None, :] - segments[:, None, :1]
    distances = np.abs(cross(offsets, directions[:, None, None]))
    is_on_line = distances.max(axis=2) < _SAME_LINE_DISTANCE

    is_free = np.ones(len(segments), bool)
    leaders = []
    weights = []
    for index in range(len(segments)):
        if is_free[index]:
            members = is_on_line[index] & is_free
            is_free &= ~members
            leaders.append(index)
            weights.append(lengths[members].sum() + lengths[index])
    return np.array(leaders, int), np.array(weights)


def _edge_evidence(lab: np.ndarray, origins: np.ndarray, directions: np.ndarray, reach: int) -> np.ndarray:
    """From 0 to 1, for each line and each position on it from `-reach` to `reach`.

    On an edge, the colour changes across the line and not along it. In a texture it changes both ways.
    """
    positions = np.arange(-reach, reach + 1)
    if not len(origins):
        return np.zeros((0, len(positions)))
    colour_counted_double = lab.astype(np.float32) * np.array([1, 2, 2], np.float32)
    smooth = cv2.GaussianBlur(colour_counted_double, (0, 0), sigmaX=0.8)

    along = directions[:, None]
    across = along[..., ::-1] * (1, -1)
    points = origins[:, None] + positions[:, None] * along  # lines x positions x 2
    change_across = _colour_change(smooth, points, _SAMPLING_DISTANCE * across)
    change_along = _colour_change(smooth, points, _SAMPLING_DISTANCE * along)
    evidence = np.clip((change_across - 1.2 * change_along) / _FULL_STEP, 0, 1)

    height, width = lab.shape[:2]
    is_inside = np.all((points >= 0) & (points < (width, height)), axis=2)
    return np.where(is_inside, evidence, _EVIDENCE_OUTSIDE_FRAME)


def _colour_change(image: np.ndarray, points: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The distance between the colours at `offset` on either side of each point."""
    difference = _colours_at(image, points + offset) - _colours_at(image, points - offset)
    squared_distance = np.einsum("lpc,lpc->lp", difference, difference)  # line, position, channel
    return np.asarray(np.sqrt(squared_distance))


def _colours_at(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    return cv2.remap(image, points.astype(np.float32), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
