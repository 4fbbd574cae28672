"""Each label's scores in equal bins, for the report."""

import numpy as np

from raypad._metrics.detail import Histogram
from raypad._reduction.merge import Merged
from raypad._reduction.slices import SliceCells

_BINS = 50


def score_histogram(merged: Merged, cells: SliceCells, *, lowest: float, highest: float, higher: str) -> Histogram:
    """`lowest` and `highest` are the extreme finite scores, on raypad's scale."""
    # Their difference could overflow, so the edges are weighted means of the two.
    shares = np.linspace(0, 1, _BINS + 1)
    edges = np.sort(lowest * (1 - shares) + highest * shares)
    cuts = np.array([-np.inf, *edges[1:-1], np.inf])
    counts = np.diff(merged.below(cuts), axis=0)
    if higher == "bona_fide":
        edges = 0.0 - edges[::-1]
        counts = counts[::-1]
    counts_by_label = {label: counts[:, numbers].sum(axis=1).tolist() for label, numbers in cells.present.items()}
    return Histogram(edges=edges.tolist(), counts=counts_by_label)
