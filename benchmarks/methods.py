"""Train the teams' configs on specimens, and rank them on unseen subjects: python -m benchmarks.methods FOLDER

Everything starts from random weights, and is cut down to what two cores train in minutes. The test images have no
corners, so the finders have to find the cards. It fails if an AUC is under 0.8.
"""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.training import specimens
from raypad.sweep import SweepConfig, sweep

CONFIGS = Path(__file__).parents[1] / "configs"
RECAPTURES = ("print", "screen")
ALL_SPECIES = ("print", "screen", "composite")
LEAST_AUC = 0.8


class Team(NamedTuple):
    """The species that its method targets, and the flags by which it departs from its config."""

    species: tuple[str, ...]
    flags: str


TEAMS = {
    "asmodeus": Team(RECAPTURES, "--epochs 4"),
    "secure-id": Team(RECAPTURES, "--epochs 12 --learning-rate 1e-3 --architecture densenet121"),
    "anonymous": Team(RECAPTURES, "--size 256 --epochs 8 --learning-rate 1e-3"),
    "idvc": Team(ALL_SPECIES, "--epochs 30 --learning-rate 1e-3"),
    "frife": Team(ALL_SPECIES, "--size 224 --epochs 2 --learning-rate 1e-3"),
}


def train(name: str, dataset: Path, model: Path) -> None:
    places = ["--config", CONFIGS / f"{name}.yaml", "--dataset", f"private={dataset}", "--out", model]
    options = [*TEAMS[name].flags.split(), "--batch-size=8", "--weights=random", "--no-tracking"]
    subprocess.run([sys.executable, "-m", "raypad.train", *places, *options], check=True)


def main(folder: Path) -> None:
    training_set = specimens(folder, "train", range(40))
    for name in TEAMS:
        model = folder / "models" / name
        if not (model / "model.yaml").exists():
            train(name, training_set, model)

    config = SweepConfig(
        dataset=specimens(folder, "test", range(1000, 1020)),
        model=folder / "models" / "*",
        out=folder / "store",
        column="unused=quad",
        tracking=False,
    )
    too_weak = []
    for result in sweep(config).results:
        aucs = {species: result.overall.species[species].auc for species in ALL_SPECIES}
        print(result.rank, result.model, ", ".join(f"{species} {auc:.3f}" for species, auc in aucs.items()))
        for species in TEAMS[result.model].species:
            if aucs[species] < LEAST_AUC:
                too_weak.append(f"{result.model} on {species}")
    if too_weak:
        sys.exit(f"AUC under {LEAST_AUC}: {', '.join(too_weak)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
