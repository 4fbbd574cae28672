"""How far the card finder's network is from the truth about a view."""

import torch
from torch.nn import functional

from raypad._images.card_network import CELLS, DEPTHS, MARGIN, Reading

_SIDE_BLUR = 0.6  # In cells. It lets the network place a side between two of them.


def losses(outputs: torch.Tensor, targets: torch.Tensor) -> dict[str, torch.Tensor]:
    """For each view, by the part of the reading. A target is what `Pose.target` gives."""
    reading = Reading.of(outputs)
    quads = targets[:, :8].unflatten(1, (4, 2))
    turns, is_close, has_card = targets[:, 8:].unbind(1)
    is_close_card = is_close * has_card

    side_losses = -(_true_lines(quads) * reading.sides.flatten(2).log_softmax(2)).sum(2)
    turn_losses = functional.cross_entropy(reading.turns, turns.long(), reduction="none", label_smoothing=0.02)
    card_losses = functional.binary_cross_entropy_with_logits(reading.is_card, has_card, reduction="none")
    return {
        "marks": _mark_losses(reading.marks, coverage(quads, CELLS) * has_card[:, None, None]) * (3 - 2.5 * is_close),
        "sides": 0.8 * side_losses.mean(1) * is_close_card,
        "turns": 0.7 * turn_losses * is_close_card,
        "is_card": 0.7 * card_losses * is_close,
    }


def _mark_losses(marks: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Dice's loss is added, so that a small card counts as much as a large one."""
    cell_losses = functional.binary_cross_entropy_with_logits(marks, wanted, reduction="none")
    marked = marks.sigmoid()
    dice = (marked - wanted).square().sum((1, 2)) / ((marked.square() + wanted.square()).sum((1, 2)) + 100)
    return cell_losses.mean((1, 2)) + dice


def _true_lines(quads: torch.Tensor) -> torch.Tensor:
    """For each side, a distribution over the lines of `Reading.sides`."""
    corners = quads * CELLS
    ends = torch.tensor([MARGIN, CELLS - MARGIN], device=quads.device)
    depths = []
    for side in range(4):
        start = corners[:, side]
        step = corners[:, (side + 1) % 4] - start
        slope = step[:, 1:] / step[:, :1].clamp(min=1)
        depths.append(start[:, 1:] + slope * (ends - start[:, :1]))
        # A quarter turn brings the next side to the top.
        corners = torch.stack([corners[..., 1], CELLS - corners[..., 0]], dim=-1)
    middles = torch.arange(DEPTHS, device=quads.device) + 0.5
    distances = torch.stack(depths, dim=1).clamp(0, DEPTHS)[..., None] - middles
    at_start, at_end = (-0.5 * (distances / _SIDE_BLUR) ** 2).clamp(min=-30).softmax(-1).unbind(2)
    return (at_start[..., :, None] * at_end[..., None, :]).flatten(2)


def coverage(quads: torch.Tensor, cells: int) -> torch.Tensor:
    """About how much of each cell of a grid is within its image's quad, which runs clockwise."""
    corners = quads[:, :, None, None] * cells
    middles = torch.arange(cells, device=quads.device) + 0.5
    directions = functional.normalize(corners.roll(-1, 1) - corners, dim=-1)
    down = middles[:, None] - corners[..., 1]
    across = middles - corners[..., 0]
    # From each of the four sides to each cell's middle. Inside the quad, all four are positive.
    distances = directions[..., 0] * down - directions[..., 1] * across
    return (distances.amin(1) + 0.5).clamp(0, 1)
