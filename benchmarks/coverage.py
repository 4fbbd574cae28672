"""How often the 95% intervals hold the true rate: python -m benchmarks.coverage"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from raypad.metrics import rates

SEPARATION = 2.0


@dataclass(frozen=True)
class Design:
    """Each subject has `frames` images of each class. Half of a score's variance is the subject's."""

    subjects: int
    frames: int


def truth() -> dict[str, float]:
    """Both classes are normal with unit variance."""
    bpcers = {f"bpcer{ap}": float(ndtr(-SEPARATION - ndtri(1 / ap))) for ap in (10, 20, 100)}
    return {
        "eer": float(ndtr(-SEPARATION / 2)),
        **bpcers,
        "av_rank": float(np.dot([0.2, 0.3, 0.5], [*bpcers.values()])),
    }


def coverage(design: Design, trials: int, replicates: int) -> dict[str, float]:
    subject = np.repeat(np.arange(design.subjects), 2 * design.frames)
    label, held = np.arange(len(subject)) % 2, Counter[str]()
    for trial in range(trials):
        random = np.random.default_rng(trial)
        noise = (random.normal(size=design.subjects)[subject] + random.normal(size=len(subject))) / np.sqrt(2)
        table = {"score": SEPARATION * label + noise, "label": label, "subject": subject}
        intervals = rates(table, by=[], bootstrap=replicates, seed=trial).overall.pooled.intervals
        held.update(rate for rate, value in truth().items() if intervals[rate][0] <= value <= intervals[rate][1])
    return {rate: held[rate] / trials for rate in truth()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    for design in (Design(20, 25), Design(150, 4), Design(1000, 1), Design(6000, 10)):
        found = coverage(design, trials, 1000)
        print(design, *(f"{rate} {share:.1%}" for rate, share in found.items()), sep="  ", flush=True)
