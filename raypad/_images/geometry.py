"""Quadrilaterals and the maps between them.

A quad is a 4 x 2 array: the x and y of each corner, clockwise from the card's top left. As in any image, y points down.
"""

import cv2
import numpy as np


def rectangle(width: float, height: float) -> np.ndarray:
    """The quad of an upright rectangle with its top left at the origin."""
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], float)


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cross product of 2D vectors along the last axis. For unit vectors, it is the sine of their angle."""
    return np.asarray(first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0])


def homography(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 3 x 3 matrix of the perspective transform that takes one quad to the other."""
    # With the matrix's last entry fixed at 1, each corner gives two linear equations in the other eight.
    equations = []
    for (x, y), (target_x, target_y) in zip(source, target, strict=True):
        equations.append([x, y, 1, 0, 0, 0, -target_x * x, -target_x * y])
        equations.append([0, 0, 0, x, y, 1, -target_y * x, -target_y * y])
    entries = np.linalg.solve(np.array(equations), target.ravel())
    return np.append(entries, 1).reshape(3, 3)


def iou(detected: np.ndarray | None, true: np.ndarray) -> float:
    """Intersection over union: the area that two convex quads share, over the area of both. 0 if none was detected."""
    if detected is None:
        return 0
    first = detected.astype(np.float32)
    second = true.astype(np.float32)
    intersection, _ = cv2.intersectConvexConvex(first, second)
    union = cv2.contourArea(first) + cv2.contourArea(second) - intersection
    return intersection / union
