"""The network of the default card finder. It looks at a small view, and says what it sees of a card there.

A view is either a whole photo or a close view: a straightened guess at the card, with a margin around it. In both the
network marks the card. In a close view it also places each side, and says which way is up and whether it is a card.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional

VIEW_WIDTH = 192
VIEW_HEIGHT = 128

# What the network says is laid out on a square of cells, which spans the view.
CELLS = 64
# The cells between the border of a close view and the guess.
MARGIN = 10
# A side is sought among straight lines. Each is known by how many cells from the border it passes the guess's two ends.
DEPTHS = 26
_STRETCHES = 10  # The parts of a side whose evidence is added up.
_ROUNDED = 2  # The cells at each end of a side that give no evidence.

# MobileNetV3-Small (Howard et al., 2019), by stages that each halve the picture.
# A block is its hidden channels, output channels, kernel, and the channels of its gate, if it has one.
_STAGES = (
    ((16, 16, 3, 8),),
    ((72, 24, 3, 0), (88, 24, 3, 0)),
    ((96, 40, 5, 24), (240, 40, 5, 64), (240, 40, 5, 64), (120, 48, 5, 32), (144, 48, 5, 40)),
    ((288, 96, 5, 72), (576, 96, 5, 144), (576, 96, 5, 144)),
)


class Reading(NamedTuple):
    """Logits, with a row for each view. Sides and corners are counted clockwise, from the view's top and top left."""

    marks: torch.Tensor  # CELLS x CELLS: the cell is on the card.
    sides: torch.Tensor  # 4 x DEPTHS x DEPTHS: the side starts at one depth and ends at the other.
    turns: torch.Tensor  # 4: this corner is the card's own top left.
    is_card: torch.Tensor

    @classmethod
    def of(cls, outputs: torch.Tensor) -> "Reading":
        """The network gives one tensor, so that a batch leaves the device in one copy."""
        marks, sides, turns, is_card = outputs.split([CELLS**2, 4 * DEPTHS**2, 4, 1], dim=1)
        return cls(marks.unflatten(1, (CELLS, CELLS)), sides.unflatten(1, (4, DEPTHS, DEPTHS)), turns, is_card[:, 0])


_Activation = Callable[[torch.Tensor], torch.Tensor]


def _hardswish(features: torch.Tensor) -> torch.Tensor:
    return functional.hardswish(features, inplace=True)


class _Layer(nn.Sequential):
    """A convolution, its normalisation and an activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        activation: _Activation | None = torch.relu_,
        *,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))
        self._activation = activation
        self._folded: tuple[Any, ...] = ()

    @torch.no_grad()
    def fold(self) -> None:
        """For one small view, calling modules takes as long as their sums do. This leaves one call of torch."""
        convolution: Any = self[0]
        normalisation: Any = self[1]
        scale = normalisation.weight / (normalisation.running_var + normalisation.eps).sqrt()
        weight = convolution.weight * scale[:, None, None, None]
        bias = normalisation.bias - normalisation.running_mean * scale
        self._folded = (weight, bias, convolution.stride, convolution.padding, convolution.dilation, convolution.groups)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self._folded:
            features = torch.conv2d(features, *self._folded)
        else:
            convolution, normalisation = self
            features = normalisation(convolution(features))
        return self._activation(features) if self._activation else features


class _Gate(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(channels, squeezed)
        self.excite = nn.Linear(squeezed, channels)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        squeezed = self.squeeze.forward(features.mean(dim=(2, 3))).relu_()
        gains = functional.hardsigmoid(self.excite.forward(squeezed))
        return features * gains.view(*gains.shape, 1, 1)


class _Block(nn.Module):
    """An inverted residual."""

    def __init__(self, inputs: int, hidden: int, outputs: int, kernel: int, gate: int, stride: int) -> None:
        super().__init__()
        activation = torch.relu_ if kernel == 3 else _hardswish
        self.layers = nn.Sequential()
        if hidden != inputs:
            self.layers.append(_Layer(inputs, hidden, 1, activation))
        self.layers.append(_Layer(hidden, hidden, kernel, activation, stride=stride, groups=hidden))
        if gate:
            self.layers.append(_Gate(hidden, gate))
        self.layers.append(_Layer(hidden, outputs, 1, activation=None))
        self._is_residual = stride == 1 and inputs == outputs

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        changed = features
        for layer in self.layers:
            changed = layer.forward(changed)  # Calling the module costs more, and nothing hooks it.
        return changed.add_(features) if self._is_residual else changed


def _backbone() -> nn.ModuleList:
    stages = nn.ModuleList([_Layer(3, 16, 3, _hardswish, stride=2)])
    inputs = 16
    for blocks in _STAGES:
        stage = nn.Sequential()
        for hidden, outputs, kernel, gate in blocks:
            stage.append(_Block(inputs, hidden, outputs, kernel, gate, stride=1 if stage else 2))
            inputs = outputs
        stages.append(stage)
    return stages


def _line_weights() -> torch.Tensor:
    """The matrix from a side's evidence, DEPTHS x _STRETCHES, to the sum of it along each line."""
    depths = torch.arange(DEPTHS)
    length = CELLS - 2 * MARGIN
    bounds = torch.linspace(_ROUNDED, length - _ROUNDED, _STRETCHES + 1) / length
    middles = (bounds[:-1] + bounds[1:]) / 2
    line_depths = depths[:, None, None] * (1 - middles) + depths[None, :, None] * middles  # start x end x stretch
    weights = (1 - (line_depths[:, :, None] - depths[:, None]).abs()).clamp(min=0)  # start x end x depth x stretch
    return weights.reshape(DEPTHS**2, DEPTHS * _STRETCHES).T.contiguous()


class CardNetwork(nn.Module):
    """From views in [0, 1] to what `Reading.of` unpacks."""

    line_weights: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.backbone = _backbone()
        # The backbone was made to name objects, and drops the faint edge of white on white. This keeps it.
        self.edges = _Layer(3, 16, 8, stride=4)
        self.from_32 = _Layer(96, 48, 1)
        self.at_16 = _Layer(48 + 48, 48, 3)
        self.at_8 = nn.Sequential(_Layer(48 + 24, 32, 1), _Layer(32, 32, 3), _Layer(32, 16, 3))
        self.at_4 = nn.Sequential(_Layer(16 + 16 + 16, 16, 1), _Layer(16, 16, 3))
        # The mark and the four sides, each for 2 x 2 places.
        self.maps = nn.Conv2d(16, 5 * 4, 1)
        self.widen = _Layer(96, 192, 1, _hardswish)
        self.verdicts = nn.Linear(192, 4 + 1)
        self.register_buffer("line_weights", _line_weights(), persistent=False)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        views = _standardised(views).contiguous(memory_format=torch.channels_last)
        by_stage = [views]
        for stage in self.backbone:
            by_stage.append(stage(by_stage[-1]))
        by_4, by_8, by_16, by_32 = by_stage[2:]

        features = self.at_16(torch.cat([_doubled(self.from_32(by_32)), by_16], dim=1))
        features = self.at_8(torch.cat([_doubled(features), by_8], dim=1))
        features = self.at_4(torch.cat([_doubled(features), by_4, self.edges(views)], dim=1))
        maps = functional.pixel_shuffle(self.maps(features).contiguous(), 2)
        maps = functional.interpolate(maps, (CELLS, CELLS), mode="bilinear")
        marks, *side_maps = maps.unbind(1)

        verdicts = self.verdicts(self.widen(by_32).mean(dim=(2, 3)))
        return torch.cat([marks.flatten(1), self._lines(side_maps).flatten(1), verdicts], dim=1)

    def _lines(self, side_maps: list[torch.Tensor]) -> torch.Tensor:
        """A Hough transform. A line gathers evidence along all its length, so a finger on it does little harm."""
        at_top = torch.stack([side_map.rot90(side, (1, 2)) for side, side_map in enumerate(side_maps)], dim=1)
        end = MARGIN + _ROUNDED
        evidence = at_top[:, :, :DEPTHS, end:-end].unflatten(3, (_STRETCHES, -1)).mean(4)
        return torch.matmul(evidence.flatten(2), self.line_weights)

    def fold_normalisation(self) -> None:
        """Into the convolutions, which makes the network quicker, and unfit to train or to move to another device."""
        self.eval()
        for layer in self.modules():
            if isinstance(layer, _Layer):
                layer.fold()

    def freeze_first_layers(self) -> None:
        """And the backbone's depthwise convolutions. These take most of the time of a step, and have least to learn."""
        self.backbone[:3].requires_grad_(False).eval()
        for layer in self.backbone.modules():
            if isinstance(layer, nn.Conv2d) and layer.groups > 1:
                layer.requires_grad_(False)


def _standardised(views: torch.Tensor) -> torch.Tensor:
    """So that dim and coloured light change little."""
    centred = views - views.mean(dim=(2, 3), keepdim=True)
    spread = centred.square().mean(dim=(1, 2, 3), keepdim=True).sqrt()
    return centred / (spread + 0.02)


def _doubled(features: torch.Tensor) -> torch.Tensor:
    doubled: torch.Tensor = functional.interpolate(features, scale_factor=2)
    return doubled
