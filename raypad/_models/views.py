"""What the methods on a foundation model share: the backbone, and its views of an image."""

import torch

DINOV2 = "vit_small_patch14_dinov2.lvd142m"


def views_of(images: torch.Tensor) -> torch.Tensor:
    """From tall pictures to their square parts: the first image's frame and patches, then the second's, and so on."""
    side = images.shape[3]
    return torch.unflatten(images, 2, (-1, side)).transpose(1, 2).flatten(0, 1)
