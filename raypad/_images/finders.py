"""The card finders that have a name, which is how `model.yaml` and `--finder` ask for them. It imports no torch.

A name stands for the same corners for good, since stored models were trained on them. A better finder gets a new name.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

from raypad._images.detections import Detection
from raypad._images.hardware import Hardware
from raypad._images.samples import ImageSample

EDGES = "edges"
CARDS = "cards-v1"
CARDS_WEIGHTS = Path(__file__).parent / "weights" / f"{CARDS}.safetensors"
NAMES = (CARDS, EDGES)
# For new models and for `raypad crops`. A `model.yaml` that names no finder means EDGES.
DEFAULT = CARDS


class CardFinder(Protocol):
    """Finders with the same `key` find the same corners, so models share them."""

    key: bytes

    def find(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[Detection]:
        """For each decoded image. Several threads may be here at once."""


@cache
def named_finder(name: str, device: str = "cpu") -> CardFinder:
    """The models of a process share one."""
    if name == EDGES:
        from raypad._images.edge_finder import EdgeFinder

        return EdgeFinder()

    from safetensors.torch import load_file

    from raypad._images.network_finder import NetworkFinder

    return NetworkFinder(load_file(CARDS_WEIGHTS), device)
