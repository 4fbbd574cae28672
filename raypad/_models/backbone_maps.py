"""What the methods on a foundation model share: the frame and its patches, through any backbone of timm."""

from collections.abc import Sequence
from typing import Any

import torch

from raypad.errors import InputError

DINOV2 = "vit_small_patch14_dinov2.lvd142m"


def views_of(images: torch.Tensor) -> torch.Tensor:
    """From tall pictures to their square parts: the first image's frame and patches, then the second's, and so on."""
    side = images.shape[3]
    return torch.unflatten(images, 2, (-1, side)).transpose(1, 2).flatten(0, 1)


def feature_maps(
    backbone: Any, views: torch.Tensor, layers: Sequence[int] | None = None
) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """What the backbone would give its classifier, and the N x C x H x W outputs of these layers, or else of all."""
    if not hasattr(backbone, "forward_intermediates"):
        raise InputError(
            f"timm does not give the inner layers of {backbone.pretrained_cfg['architecture']}, which this method "
            "needs. Choose another --architecture."
        )
    last, maps = backbone.forward_intermediates(views, indices=layers, norm=True)
    return backbone.forward_head(last, pre_logits=True), maps
