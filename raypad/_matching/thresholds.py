"""A matcher's thresholds: applying one, and the names that results and reports give them."""

from dataclasses import dataclass

import numpy as np

from raypad._metrics.curve import Floats
from raypad._metrics.keys import EER, ThresholdKey, ThresholdKind
from raypad._metrics.thresholds import cut_for
from raypad._runtime.options import Higher
from raypad.matching_results import MatchingResult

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
    key = ThresholdKey.parse(name)
    if key.kind is ThresholdKind.DEVELOPMENT:
        return f"development {threshold_title(key.base)}"
    if name.startswith(_FMR_PREFIX):
        return fmr_title(name.removeprefix(_FMR_PREFIX))
    if name == EER:
        return "EER"
    return name


def match_rule(result: MatchingResult, name: str) -> str:
    """Which scores are a match at this threshold."""
    threshold = result.thresholds[name]
    comparison = ">=" if result.higher == "genuine" else "<"
    return f"score {comparison} {threshold.infinity or threshold.value}"
