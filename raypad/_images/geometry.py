"""Quadrilaterals and the maps between them. A quad is 4 x 2, clockwise from the card's top left."""

import cv2
import numpy as np


def rectangle(width: float, height: float) -> np.ndarray:
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], float)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])


def homography(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 3 x 3 matrix that takes one quad to the other."""
    equations = [
        row
        for (x, y), (u, v) in zip(source, target, strict=True)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    return np.append(np.linalg.solve(np.array(equations), target.ravel()), 1).reshape(3, 3)


def iou(found: np.ndarray | None, true: np.ndarray) -> float:
    """Of convex quads. 0 if none was found."""
    if found is None:
        return 0
    a, b = found.astype(np.float32), true.astype(np.float32)
    shared = cv2.intersectConvexConvex(a, b)[0]
    return shared / (cv2.contourArea(a) + cv2.contourArea(b) - shared)
