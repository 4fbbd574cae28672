"""How often the 95% intervals hold the true rate, and how wide they are: python -m benchmarks.coverage"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from raypad.metrics import rates

RATES = ("eer", "bpcer10", "bpcer20", "bpcer100", "av_rank")
VIEWS = ("pooled", "worst_species")
_AV_RANK_WEIGHTS = {10: 0.2, 20: 0.3, 100: 0.5}


@dataclass(frozen=True)
class Design:
    """Bona fide scores are standard normal, and those of each species have one of the `separations` as their mean."""

    subjects: int = 20
    frames: int = 25  # of each label, for each subject
    separations: tuple[float, ...] = (2.0,)
    subject_share: float = 0.5  # of a score's variance
    attack_spread: float = 1.0
    skew: float = 0.0  # above 0, attacks have a long tail towards the bona fide
    unequal_frames: bool = False  # log-normal, with `frames` as the median
    shared_effect: bool = True  # whether a subject moves the scores of all its labels alike

    def draw(self, seed: int) -> dict[str, np.ndarray]:
        """One random set of scores."""
        random = np.random.default_rng(seed)
        frames = np.full(self.subjects, self.frames)
        if self.unequal_frames:
            frames = np.ceil(frames * random.lognormal(size=self.subjects)).astype(int)
        subjects = np.repeat(np.arange(self.subjects), frames)
        shared_effects = random.normal(size=self.subjects)

        def noise() -> np.ndarray:
            effects = shared_effects if self.shared_effect else random.normal(size=self.subjects)
            of_images = random.normal(size=len(subjects))
            return np.sqrt(self.subject_share) * effects[subjects] + np.sqrt(1 - self.subject_share) * of_images

        scores = {"bona_fide": noise()}
        for number, separation in enumerate(self.separations):
            scores[f"species{number}"] = separation + self.attack_spread * self._skewed(noise())
        return {
            "score": np.concatenate(list(scores.values())),
            "label": np.repeat(list(scores), len(subjects)),
            "subject": np.tile(subjects, len(scores)),
        }

    def _skewed(self, noise: np.ndarray) -> np.ndarray:
        return -np.expm1(-self.skew * noise) / self.skew if self.skew else noise

    def _apcer(self, threshold: float, separations: tuple[float, ...]) -> float:
        noise = (threshold - np.array(separations)) / self.attack_spread
        if self.skew:
            noise = -np.log(np.maximum(1 - self.skew * noise, 1e-300)) / self.skew
        return float(ndtr(noise).mean())

    def _true_curve_rates(self, separations: tuple[float, ...]) -> dict[str, float]:
        truth = {"eer": ndtr(-self.eer_threshold(separations)), "av_rank": 0.0}
        for ap, weight in _AV_RANK_WEIGHTS.items():
            threshold = brentq(lambda score, limit: self._apcer(score, separations) - limit, -50, 50, args=(1 / ap,))
            truth[f"bpcer{ap}"] = ndtr(-threshold)
            truth["av_rank"] += weight * ndtr(-threshold)
        return truth

    def eer_threshold(self, separations: tuple[float, ...]) -> float:
        return float(brentq(lambda score: self._apcer(score, separations) - ndtr(-score), -50, 50))

    def true_rates(self) -> dict[str, dict[str, float]]:
        """By view and rate."""
        return {
            "pooled": self._true_curve_rates(self.separations),
            "worst_species": self._true_curve_rates((min(self.separations),)),
        }


class Coverage(NamedTuple):
    """The share of trials whose interval held the true rate, and the intervals' mean width."""

    share: float
    width: float


def coverage(design: Design, seeds: range, replicates: int) -> dict[str, dict[str, Coverage]]:
    """By view and rate. The view `fixed` has the APCER and BPCER at the threshold where both are truly equal."""
    truth = design.true_rates()
    truth["fixed"] = dict.fromkeys(("apcer", "bpcer"), truth["pooled"]["eer"])
    threshold = design.eer_threshold(design.separations)
    intervals = defaultdict(list)
    for seed in seeds:
        overall = rates(design.draw(seed), by=[], threshold=[str(threshold)], bootstrap=replicates, seed=seed).overall
        for view in VIEWS:
            for rate in RATES:
                intervals[view, rate].append(getattr(overall, view).intervals[rate])
        intervals["fixed", "apcer"].append(overall.at["given"].attacks.interval)
        intervals["fixed", "bpcer"].append(overall.at["given"].bona_fide.interval)

    found: dict[str, dict[str, Coverage]] = defaultdict(dict)
    for (view, rate), limits in intervals.items():
        low, high = np.array(limits).T
        holds = (low <= truth[view][rate]) & (truth[view][rate] <= high)
        found[view][rate] = Coverage(share=holds.mean(), width=(high - low).mean())
    return found


DESIGNS = {
    "25 frames": Design(),
    "good detector": Design(separations=(3.8,)),
    "poor detector": Design(separations=(0.8,), shared_effect=False),
    "1 frame": Design(frames=1),
    "3 frames": Design(frames=3, separations=(2.8,), shared_effect=False),
    "100 frames, nearly alike": Design(frames=100, subject_share=0.95, shared_effect=False),
    "unequal frames": Design(frames=8, unequal_frames=True, subject_share=0.7, shared_effect=False),
    "skewed attacks": Design(frames=10, separations=(3.5,), skew=0.4),
    "attacks twice as spread": Design(frames=10, separations=(4.5,), attack_spread=2.0, shared_effect=False),
    "three equal species": Design(frames=10, separations=(2.2, 2.2, 2.2), shared_effect=False),
    "150 subjects, 4 frames": Design(subjects=150, frames=4),
    "1,000 subjects, 1 frame": Design(subjects=1000, frames=1),
    "6,000 subjects, 10 frames": Design(subjects=6000, frames=10),
}


def _print_row(name: str, found: dict[str, Coverage]) -> None:
    columns = [f"{rate} {100 * share:.1f} ({100 * width:.1f})" for rate, (share, width) in found.items()]
    print(f"{name:36}", *columns, sep="  ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    options = parser.parse_args()
    print("Coverage in percent, and in brackets the mean width in points.")
    for name, design in DESIGNS.items():
        found = coverage(design, range(options.trials), replicates=1000)
        _print_row(name, found["pooled"] | found["fixed"])
        if len(design.separations) > 1:
            _print_row(f"{name}, the worst", found["worst_species"])
