"""The small views of photos that the card finder's network looks at, on either device.

They are taken from a lying copy of each photo: one that stands is turned a quarter anticlockwise, to be squeezed less.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch.nn import functional

from raypad._images.card_network import VIEW_HEIGHT, VIEW_WIDTH
from raypad._images.resizing import resized

# A copy is this many times the size of a view.
_COPY_SCALE = 3
# A close view is sampled this many times as finely and then shrunk, against moire.
_OVERSAMPLING = 2
_VIEW = (VIEW_WIDTH, VIEW_HEIGHT)


def is_standing(photo: torch.Tensor) -> bool:
    _, height, width = photo.shape
    return height > width


def lying_copy(photo: torch.Tensor) -> torch.Tensor:
    """From 3 x height x width bytes to height x width x 3."""
    height = _COPY_SCALE * VIEW_HEIGHT
    width = _COPY_SCALE * VIEW_WIDTH
    if not is_standing(photo):
        return resized(photo, height, width).permute(1, 2, 0).contiguous()
    standing = resized(photo, width, height).permute(1, 2, 0)
    if photo.device.type == "cpu":
        return torch.from_numpy(cv2.rotate(standing.contiguous().numpy(), cv2.ROTATE_90_COUNTERCLOCKWISE))
    return standing.rot90()


def shares_of_photo(quad: np.ndarray, photo: torch.Tensor) -> np.ndarray:
    """From shares of its lying copy."""
    x, y = quad.T
    return np.column_stack([1 - y, x]) if is_standing(photo) else quad


def whole_views(copies: Sequence[torch.Tensor]) -> torch.Tensor:
    """A batch, in [0, 1]."""
    if copies[0].device.type == "cpu":
        return _shrunk_on_cpu([copy.numpy() for copy in copies])
    return functional.avg_pool2d(_as_batch(copies), _COPY_SCALE)


def close_views(copies: Sequence[torch.Tensor], matrices: torch.Tensor) -> torch.Tensor:
    """Each matrix takes shares of the view to shares of the copy. Beyond the photo a view is black."""
    if copies[0].device.type == "cpu":
        pairs = zip(copies, matrices, strict=True)
        return _shrunk_on_cpu([_warped_on_cpu(copy.numpy(), matrix.numpy()) for copy, matrix in pairs])

    height = _OVERSAMPLING * VIEW_HEIGHT
    width = _OVERSAMPLING * VIEW_WIDTH
    x = torch.arange(0.5, width, device=matrices.device) / width
    y = torch.arange(0.5, height, device=matrices.device).unsqueeze(1) / height
    per_x, per_y, offset = matrices[..., None, None].unbind(2)
    mapped = per_x * x + (per_y * y + offset)  # Homogeneous coordinates: views x 3 x height x width.
    grid = (2 * mapped[:, :2] / mapped[:, 2:] - 1).nan_to_num()
    sampled = functional.grid_sample(_as_batch(copies), grid.permute(0, 2, 3, 1), align_corners=False)
    return functional.avg_pool2d(sampled, _OVERSAMPLING)


def _as_batch(pictures: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.stack(list(pictures)).permute(0, 3, 1, 2) / 255


def _shrunk_on_cpu(pictures: Sequence[np.ndarray]) -> torch.Tensor:
    views = [cv2.resize(picture, _VIEW, interpolation=cv2.INTER_AREA) for picture in pictures]
    return _as_batch([torch.from_numpy(view) for view in views])


def _warped_on_cpu(copy: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The device's warp but for rounding, and several times as fast."""
    in_pixels = _shares_to_pixels(_COPY_SCALE) @ matrix @ np.linalg.inv(_shares_to_pixels(_OVERSAMPLING))
    size = (_OVERSAMPLING * VIEW_WIDTH, _OVERSAMPLING * VIEW_HEIGHT)
    return cv2.warpPerspective(copy, in_pixels, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _shares_to_pixels(scale: int) -> np.ndarray:
    """Of a picture that is `scale` times the size of a view. OpenCV puts whole numbers at pixels' middles."""
    return np.array([[scale * VIEW_WIDTH, 0, -0.5], [0, scale * VIEW_HEIGHT, -0.5], [0, 0, 1]])
