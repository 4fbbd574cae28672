"""FRIFE: straight edges in unusual places for composites, an Xception for recaptures, and a fitted fusion."""

import torch
from torch import nn
from torch.nn import functional

from raypad.method import Method, Setting

_SIDE, _MARGIN, _LENGTH, _CELLS = 192, 5, 45, 24
_MOST_LAYOUTS, _STRONGEST = 512, 24


class Seams(nn.Module):
    """A classical line filter, and a memory of where bona fide cards have lines."""

    layouts: torch.Tensor
    remembered: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("layouts", torch.zeros(_MOST_LAYOUTS, 2 * _CELLS**2))
        self.register_buffer("remembered", torch.tensor(0))

    def lines(self, images: torch.Tensor) -> torch.Tensor:
        """For each cell of a grid, the strongest level line in it, then the strongest upright one."""
        grey = functional.interpolate(images.mean(1, keepdim=True), _SIDE, mode="bilinear", antialias=True)
        grey = grey / (grey.std(dim=(2, 3), keepdim=True) + 1e-3)
        grey, found = grey[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN], []  # The card's own edge is no seam.
        for turned in (grey, grey.mT):
            # A line is a step of one sign that never breaks off, as print's do. It may wander by a pixel.
            steps = turned[:, :, 2:] - turned[:, :, :-2]
            steps = functional.max_pool2d(torch.cat([steps, -steps], dim=1), (3, 1), 1)
            weakest = -functional.max_pool2d(-steps, (1, _LENGTH), 1)
            found.append(functional.adaptive_max_pool2d(weakest.amax(1, keepdim=True).clamp(min=0), _CELLS))
        return torch.cat(found, dim=1).flatten(1)

    def remember(self, lines: torch.Tensor) -> None:
        """The oldest layouts make way."""
        lines = lines[:_MOST_LAYOUTS]
        self.layouts[(self.remembered + torch.arange(len(lines), device=lines.device)) % _MOST_LAYOUTS] = lines
        self.remembered += len(lines)

    def unusual(self, lines: torch.Tensor) -> torch.Tensor:
        """How far the strongest lines exceed those of the nearest layout, give or take a cell."""
        known = functional.max_pool2d(self.layouts.view(-1, 2, _CELLS, _CELLS), 3, 1, padding=1).flatten(1)
        return (lines[:, None] - known).clamp(min=0).topk(_STRONGEST).values.mean(dim=2).amin(dim=1)


class Frife(Method):
    """Its outputs are the logit of a recapture and the seams' strength. In training, the lines stand for the latter."""

    architecture = "legacy_xception"
    fusion: torch.Tensor

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.recapture, self.seams = setting.backbone(num_classes=1), Seams()
        self.register_buffer("fusion", torch.tensor([[1.0, 1.0], [0.0, 0.0]]))  # Each branch's slope, then offset.

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.recapture.forward_features(images)
        with torch.autocast(images.device.type, enabled=False):
            lines = self.seams.lines(images)
            seams = lines if self.training else self.seams.unusual(lines)[:, None]
            return torch.cat([self.recapture.forward_head(features.float()), seams], dim=1)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        self.seams.remember(outputs[targets == 0, 1:].detach())
        recaptured = outputs.new_tensor([at > 0 and name != "composite" for at, name in enumerate(self.classes)])
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], recaptured[targets], reduction="none")

    def score(self, outputs: torch.Tensor) -> torch.Tensor:
        """Either branch is enough: their odds add."""
        return (outputs.double() * self.fusion[0] + self.fusion[1]).logsumexp(dim=1)

    def fit(self, outputs: torch.Tensor, targets: torch.Tensor) -> None:
        """By logistic loss, with bona fide weighing as much as attacks. Slopes stay positive."""
        attack, centre, spread = (targets > 0).float(), outputs.mean(0), outputs.std(0) + 1e-6
        weights = torch.where(targets > 0, 1 / attack.sum(), 1 / (1 - attack).sum())
        free = torch.zeros_like(self.fusion, requires_grad=True)
        optimiser = torch.optim.LBFGS([free], max_iter=100, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            optimiser.zero_grad()
            fused = ((outputs - centre) / spread * free[0].exp() + free[1]).logsumexp(dim=1)
            loss = functional.binary_cross_entropy_with_logits(fused, attack, weights, reduction="sum")
            (loss := loss + 0.01 * free[0].square().sum() + 1e-4 * free[1].square().sum()).backward()
            return loss

        optimiser.step(objective)
        slopes = free[0].detach().exp() / spread
        self.fusion.copy_(torch.stack([slopes, free[1].detach() - slopes * centre]))
