"""How often the 95% intervals hold the true rate: python -m benchmarks.coverage"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from raypad.metrics import rates

# Both classes are normal with unit variance, and their means are this far apart.
SEPARATION = 2.0


@dataclass(frozen=True)
class Design:
    """Each subject has `frames` images of each class. Half of a score's variance is the subject's."""

    subjects: int
    frames: int

    def draw(self, seed: int) -> dict[str, np.ndarray]:
        """One random set of scores."""
        random = np.random.default_rng(seed)
        subjects = np.repeat(np.arange(self.subjects), 2 * self.frames)
        labels = np.arange(len(subjects)) % 2
        subject_noise = random.normal(size=self.subjects)[subjects]
        image_noise = random.normal(size=len(subjects))
        scores = SEPARATION * labels + (subject_noise + image_noise) / np.sqrt(2)
        return {"score": scores, "label": labels, "subject": subjects}


def true_rates() -> dict[str, float]:
    truth = {"eer": float(ndtr(-SEPARATION / 2))}
    for ap in (10, 20, 100):
        threshold = SEPARATION + ndtri(1 / ap)
        truth[f"bpcer{ap}"] = float(ndtr(-threshold))
    truth["av_rank"] = 0.2 * truth["bpcer10"] + 0.3 * truth["bpcer20"] + 0.5 * truth["bpcer100"]
    return truth


def coverage(design: Design, trials: int, replicates: int) -> dict[str, float]:
    """For each rate, the share of trials whose interval held its true value."""
    truth = true_rates()
    hits: Counter[str] = Counter()
    for trial in range(trials):
        result = rates(design.draw(trial), by=[], bootstrap=replicates, seed=trial)
        for rate, value in truth.items():
            low, high = result.overall.pooled.intervals[rate]
            if low <= value <= high:
                hits[rate] += 1
    return {rate: hits[rate] / trials for rate in truth}


DESIGNS = (
    Design(subjects=20, frames=25),
    Design(subjects=150, frames=4),
    Design(subjects=1000, frames=1),
    Design(subjects=6000, frames=10),
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    options = parser.parse_args()
    for design in DESIGNS:
        shares = coverage(design, options.trials, replicates=1000)
        columns = [f"{rate} {share:.1%}" for rate, share in shares.items()]
        print(design, *columns, sep="  ", flush=True)
