"""Asmodeus: a stack of dynamic snake convolutions, then a fully connected layer."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from raypad.method import Method, Setting

# The channels after the first convolution, and after each block.
_WIDTHS = (12, 24, 48, 96)


class Snake(nn.Module):
    """A convolution whose taps lie on a line along x, or along y, that bends to follow the image.

    Each tap lies a learned step of under a pixel to the side of its inner neighbour. The centre does not move.
    """

    def __init__(self, inputs: int, outputs: int, *, along_x: bool, taps: int = 5, stride: int = 1) -> None:
        super().__init__()
        self.along_x = along_x
        self.stride = stride
        self.steps = nn.Conv2d(inputs, taps - 1, kernel_size=3, stride=stride, padding=1)
        self.mix = nn.Conv2d(inputs * taps, outputs, kernel_size=1, bias=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        batch_size, _, height, width = features.shape
        x, y = self._tap_positions(features)
        # grid_sample wants positions from -1 to 1, and has no axis for the taps, so their maps are stacked as rows.
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1)
        samples = functional.grid_sample(features.float(), grid.flatten(1, 2), align_corners=False)
        taps_as_channels = samples.reshape(batch_size, -1, *x.shape[2:])
        mixed: torch.Tensor = self.mix(taps_as_channels)
        return mixed

    def _tap_positions(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The x and the y of every tap in pixels, each as images x taps x output rows x output columns."""
        _, _, height, width = features.shape
        device = features.device
        steps_before, steps_after = self.steps(features).float().tanh().chunk(2, dim=1)
        centre = torch.zeros_like(steps_after[:, :1])
        sideways = torch.cat([steps_before.cumsum(dim=1).flip(1), centre, steps_after.cumsum(dim=1)], dim=1)
        taps_each_side = steps_after.shape[1]
        lengthways = torch.arange(-taps_each_side, taps_each_side + 1, device=device).view(-1, 1, 1).expand_as(sideways)

        centre_x = torch.arange(0, width, self.stride, device=device)
        centre_y = torch.arange(0, height, self.stride, device=device)[:, None]
        if self.along_x:
            return centre_x + lengthways, centre_y + sideways
        return centre_x + sideways, centre_y + lengthways


class _SnakeBlock(nn.Module):
    """A snake each way and a plain convolution, side by side. It halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        outputs_per_view = outputs // 3
        self.views = nn.ModuleList(
            [
                Snake(inputs, outputs_per_view, along_x=True, stride=2),
                Snake(inputs, outputs_per_view, along_x=False, stride=2),
                nn.Conv2d(inputs, outputs_per_view, kernel_size=3, stride=2, padding=1, bias=False),
            ]
        )
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        views = torch.cat([view(features) for view in self.views], dim=1)
        return functional.relu(self.norm(views))


class Asmodeus(Method):
    """Its outputs are a logit for each class. It has no backbone, and starts from random weights."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.body = nn.Sequential(
            nn.Conv2d(3, _WIDTHS[0], kernel_size=5, stride=2, padding=2, bias=False),
            nn.BatchNorm2d(_WIDTHS[0]),
            nn.ReLU(),
        )
        for inputs, outputs in pairwise(_WIDTHS):
            self.body.append(_SnakeBlock(inputs, outputs))
        self.head = nn.Linear(_WIDTHS[-1], len(setting.classes))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # The traces are faint and fine. Beside a card's colours, a new network would take long to notice them.
        blurred = functional.avg_pool2d(images, kernel_size=3, stride=1, padding=1, count_include_pad=False)
        features = self.body(images - blurred)
        with torch.autocast(images.device.type, enabled=False):  # float16 logits would tie.
            logits: torch.Tensor = self.head(features.float().mean(dim=(2, 3)))
        return logits
