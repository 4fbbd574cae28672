"""A plot's lines as the attributes of SVG elements: what the page draws, and what its script reads on hover."""

from collections.abc import Sequence

import numpy as np

from raypad._metrics.curve import Floats
from raypad._metrics.detail import Trace
from raypad._reporting.plots import Reading

_SIDE = 1000


def path(points: Floats) -> str:
    """Path data through points of the unit square, without those that add nothing at the picture's size."""
    downwards = np.column_stack([points[:, 0], 1 - points[:, 1]])
    grid = np.rint(_SIDE * downwards).astype(int)
    commands = [f"M{grid[0, 0]} {grid[0, 1]}"]
    for right, down in np.diff(grid, axis=0).tolist():
        if right and down:
            commands.append(f"l{right} {down}")
        elif right:
            commands.append(f"h{right}")
        elif down:
            commands.append(f"v{down}")
    return "".join(commands)


def count_steps(trace: Trace) -> str:
    """From each point of a DET curve to the next: the attacks newly accepted, then the bona fide images."""
    counts = np.column_stack([trace.attacks_accepted, trace.bona_fide_rejected])
    steps = np.abs(np.diff(counts, axis=0, prepend=[[0, counts[:, 1].max()]]))
    return " ".join(map(str, steps.ravel().tolist()))


def readings(on_unit_square: Sequence[Reading]) -> list[tuple[int, int, str]]:
    return [(round(_SIDE * x), round(_SIDE * (1 - y)), text) for x, y, text in on_unit_square]
