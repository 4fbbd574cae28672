"""Asmodeus: a stack of dynamic snake convolutions, then a fully connected layer."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from raypad.method import Method, Setting

_WIDTHS = 12, 24, 48, 96


class Snake(nn.Module):
    """A line of taps along x, or along y, that bends to follow the image.

    Each tap lies a learned step of under a pixel to the side of its inner neighbour. The centre does not move.
    """

    def __init__(self, inputs: int, outputs: int, *, along_x: bool, taps: int = 5, stride: int = 1) -> None:
        super().__init__()
        self.along_x, self.stride = along_x, stride
        self.steps = nn.Conv2d(inputs, taps - 1, 3, stride, padding=1)
        self.mix = nn.Conv2d(inputs * taps, outputs, 1, bias=False)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        count, _, height, width = features.shape
        before, after = self.steps(features).float().tanh().chunk(2, dim=1)
        aside = torch.cat([before.cumsum(1).flip(1), torch.zeros_like(after[:, :1]), after.cumsum(1)], dim=1)
        along = torch.arange(-after.shape[1], after.shape[1] + 1, device=aside.device).view(-1, 1, 1).expand_as(aside)
        y, x = (torch.arange(0, length, self.stride, device=aside.device) for length in (height, width))
        x, y = (x + along, y[:, None] + aside) if self.along_x else (x + aside, y[:, None] + along)
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1)
        tapped = functional.grid_sample(features.float(), grid.flatten(1, 2), align_corners=False)
        return self.mix(tapped.reshape(count, -1, *aside.shape[2:]))  # type: ignore[no-any-return]


class _Block(nn.Module):
    """A snake each way and a plain convolution, side by side. It halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        snakes = [Snake(inputs, outputs // 3, along_x=along_x, stride=2) for along_x in (True, False)]
        self.views = nn.ModuleList([*snakes, nn.Conv2d(inputs, outputs // 3, 3, 2, padding=1, bias=False)])
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return functional.relu(self.norm(torch.cat([view(features) for view in self.views], dim=1)))


class Asmodeus(Method):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        stem = nn.Conv2d(3, _WIDTHS[0], 5, 2, padding=2, bias=False), nn.BatchNorm2d(_WIDTHS[0]), nn.ReLU()
        self.body = nn.Sequential(*stem, *(_Block(*widths) for widths in pairwise(_WIDTHS)))
        self.head = nn.Linear(_WIDTHS[-1], len(setting.classes))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # The traces are faint and fine. Beside a card's colours, a new network would take long to notice them.
        fine = images - functional.avg_pool2d(images, 3, 1, padding=1, count_include_pad=False)
        features = self.body(fine)
        with torch.autocast(images.device.type, enabled=False):
            return self.head(features.float().mean(dim=(2, 3)))  # type: ignore[no-any-return]
