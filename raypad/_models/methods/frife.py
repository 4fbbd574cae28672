"""FRIFE: two detectors whose scores are fused.

One looks for composites by their seams, which are straight edges where bona fide cards have none. The other is an
Xception network that looks for recaptures: prints and screens.
"""

import torch
from torch import nn
from torch.nn import functional

from raypad.method import Method, Setting

# In pixels of the square to which the card is resized.
_SIDE = 192
_MARGIN = 5
_LINE_LENGTH = 45

_GRID_CELLS = 24  # along each side
_MAX_LAYOUTS = 512
_CELLS_COMPARED = 24


class Seams(nn.Module):
    """A classical line filter, and a memory of where bona fide cards have lines.

    `layouts` holds the lines of one card in each row, and `remembered` counts the cards that it has been given.
    """

    layouts: torch.Tensor
    remembered: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("layouts", torch.zeros(_MAX_LAYOUTS, 2 * _GRID_CELLS**2))
        self.register_buffer("remembered", torch.tensor(0))

    def lines(self, images: torch.Tensor) -> torch.Tensor:
        """A row for each image: the strongest horizontal line in each cell of a grid, then the strongest vertical."""
        grey = images.mean(dim=1, keepdim=True)
        grey = functional.interpolate(grey, size=_SIDE, mode="bilinear", antialias=True)
        grey = grey / (grey.std(dim=(2, 3), keepdim=True) + 1e-3)
        grey = grey[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]  # The card's own edge is no seam.
        horizontal = _horizontal_lines(grey)
        vertical = _horizontal_lines(grey.mT)
        return torch.cat([horizontal, vertical], dim=1).flatten(1)

    def remember(self, lines: torch.Tensor) -> None:
        """Keep the lines of bona fide cards. Once the memory is full, they replace the oldest."""
        lines = lines[:_MAX_LAYOUTS]
        rows = (self.remembered + torch.arange(len(lines), device=lines.device)) % _MAX_LAYOUTS
        self.layouts[rows] = lines
        self.remembered += len(lines)

    def unusual(self, lines: torch.Tensor) -> torch.Tensor:
        """For each image, how far its lines exceed those of the remembered card that it is most like."""
        grids = self.layouts.view(-1, 2, _GRID_CELLS, _GRID_CELLS)
        # Cards are never aligned exactly, so a line counts as known in the neighbouring cells too.
        known_lines = functional.max_pool2d(grids, kernel_size=3, stride=1, padding=1).flatten(1)
        excess = (lines[:, None] - known_lines).clamp(min=0)  # images x layouts x cells
        excess_by_layout = excess.topk(_CELLS_COMPARED).values.mean(dim=2)
        return excess_by_layout.amin(dim=1)


def _horizontal_lines(grey: torch.Tensor) -> torch.Tensor:
    """The strength of the strongest one in each cell of the grid.

    A line is a step in brightness that keeps its sign and never breaks off, as the edges of printed letters do.
    """
    steps = grey[:, :, 2:] - grey[:, :, :-2]
    either_sign = torch.cat([steps, -steps], dim=1)
    # It may wander up or down by a pixel, and it is as strong as its weakest point.
    nearby = functional.max_pool2d(either_sign, kernel_size=(3, 1), stride=1)
    weakest = -functional.max_pool2d(-nearby, kernel_size=(1, _LINE_LENGTH), stride=1)
    strength = weakest.amax(dim=1, keepdim=True).clamp(min=0)
    strongest_in_cell: torch.Tensor = functional.adaptive_max_pool2d(strength, _GRID_CELLS)
    return strongest_in_cell


class Frife(Method):
    """Its outputs are the logit of a recapture, then how unusual the seams are.

    In training the lines themselves stand in for the second, so that `loss` can remember those of bona fide cards.
    `fusion` turns both outputs into log-odds: its first row has their slopes, and its second their offsets.
    """

    architecture = "legacy_xception"
    fusion: torch.Tensor

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.recapture = setting.backbone(num_classes=1)
        self.seams = Seams()
        self.register_buffer("fusion", torch.tensor([[1.0, 1.0], [0.0, 0.0]]))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.recapture.forward_features(images)
        with torch.autocast(images.device.type, enabled=False):  # float16 outputs would tie.
            lines = self.seams.lines(images)
            seams = lines if self.training else self.seams.unusual(lines)[:, None]
            recapture_logits = self.recapture.forward_head(features.float())
            return torch.cat([recapture_logits, seams], dim=1)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Only the network learns by this. Every attack but a composite is a recapture."""
        bona_fide_lines = outputs[targets == 0, 1:]
        self.seams.remember(bona_fide_lines.detach())
        class_is_recapture = [index > 0 and name != "composite" for index, name in enumerate(self.classes)]
        is_recapture = outputs.new_tensor(class_is_recapture)[targets]
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], is_recapture, reduction="none")

    def score(self, outputs: torch.Tensor) -> torch.Tensor:
        """Either detector is enough to call an attack, so their odds add."""
        slopes = self.fusion[0]
        offsets = self.fusion[1]
        return (outputs.double() * slopes + offsets).logsumexp(dim=1)

    def fit(self, outputs: torch.Tensor, targets: torch.Tensor) -> None:
        """Set `fusion` by the logistic loss, with bona fide images weighing as much in all as attacks."""
        is_attack = (targets > 0).float()
        weights = torch.where(targets > 0, 1 / is_attack.sum(), 1 / (1 - is_attack).sum())
        mean = outputs.mean(dim=0)
        deviation = outputs.std(dim=0) + 1e-6
        standardised = (outputs - mean) / deviation

        # The slopes are fitted as logarithms, which keeps them positive.
        parameters = torch.zeros_like(self.fusion, requires_grad=True)
        optimiser = torch.optim.LBFGS([parameters], max_iter=100, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            optimiser.zero_grad()
            log_slopes, offsets = parameters
            fused = (standardised * log_slopes.exp() + offsets).logsumexp(dim=1)
            loss = functional.binary_cross_entropy_with_logits(fused, is_attack, weight=weights, reduction="sum")
            penalised: torch.Tensor = loss + 0.01 * log_slopes.square().sum() + 1e-4 * offsets.square().sum()
            penalised.backward()
            return penalised

        optimiser.step(objective)

        # Back from the standardised outputs to the raw ones.
        log_slopes, offsets = parameters.detach()
        slopes = log_slopes.exp() / deviation
        self.fusion.copy_(torch.stack([slopes, offsets - slopes * mean]))
