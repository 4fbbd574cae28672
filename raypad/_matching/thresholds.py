"""A matcher's thresholds: applying one, and the names that results and reports give them."""

from dataclasses import dataclass

import numpy as np

from raypad._metrics.curve import Floats
from raypad._metrics.keys import EER
from raypad._metrics.thresholds import cut_for
from raypad._runtime.options import Higher

_FMR_PREFIX = "fmr"


@dataclass(frozen=True)
class MatchThreshold:
    """A threshold on the user's scale, which may be infinite."""

    value: float
    higher: Higher

    def accepts(self, distances: Floats) -> np.ndarray:
        """Which of these are a match. They are on the reduce's scale, as `distances_of` gives them."""
        return distances < cut_for(self.value, self.higher)


def fmr_threshold_name(fmr: str) -> str:
    """What results call the threshold at which the FMR is at most `fmr`."""
    return _FMR_PREFIX + fmr


def fmr_title(fmr: str) -> str:
    return f"FMR {100 * float(fmr):g}%"


def threshold_title(name: str) -> str:
    """What a reader sees for a threshold's name: "FMR 1%" for `fmr0.01`."""
    if name.startswith(_FMR_PREFIX):
        return fmr_title(name.removeprefix(_FMR_PREFIX))
    if name == EER:
        return "EER"
    return name
