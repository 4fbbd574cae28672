"""Train the teams' configs on specimens, and rank them on unseen subjects: python -m benchmarks.methods FOLDER

Everything starts from random weights, and is cut down to what two cores train in minutes. The test images have no
corners, so IDVC's finder and the detector by edges have to find the cards. It fails if an AUC is under 0.8.
"""

import subprocess
import sys
from pathlib import Path

from raypad._datasets.synthetic.scenes import write_specimens
from raypad.ingest import IngestConfig, ingest
from raypad.sweep import SweepConfig, sweep

RECAPTURES, ALL = ("print", "screen"), ("print", "screen", "composite")
# The species that each targets, and how it departs from its config.
TEAMS = {
    "asmodeus": (RECAPTURES, "--epochs 4"),
    "secure-id": (RECAPTURES, "--epochs 12 --learning-rate 1e-3 --architecture densenet121"),
    "anonymous": (RECAPTURES, "--size 256 --epochs 8 --learning-rate 1e-3"),
    "idvc": (ALL, "--epochs 30 --learning-rate 1e-3 --finder-epochs 40"),
    "frife": (ALL, "--size 224 --epochs 2 --learning-rate 1e-3"),
}


def main(folder: Path) -> None:
    for name, subjects in (("train", range(40)), ("test", range(1000, 1020))):
        if not (folder / name).exists():
            manifest = write_specimens(folder / f"{name}-photos", subjects)
            ingest(IngestConfig(source=manifest, out=folder / name, shard_mb=8))
    for team, (_, flags) in TEAMS.items():
        if not (folder / "models" / team / "model.yaml").exists():
            config = Path(__file__).parents[1] / "configs" / f"{team}.yaml"
            places = ["--config", config, "--dataset", f"private={folder}/train", "--out", folder / "models" / team]
            rest = [*flags.split(), "--batch-size=8", "--weights=random", "--no-tracking"]
            subprocess.run([sys.executable, "-m", "raypad.train", *places, *rest], check=True)

    config = SweepConfig(
        dataset=folder / "test",
        model=folder / "models" / "*",
        out=folder / "store",
        column="unused=quad",
        tracking=False,
    )
    short = []
    for result in sweep(config).results:
        found = {name: result.overall.species[name].auc for name in ALL}
        print(result.rank, result.model, ", ".join(f"{name} {auc:.3f}" for name, auc in found.items()))
        short += [f"{result.model} on {name}" for name in TEAMS[result.model][0] if found[name] < 0.8]
    sys.exit(f"AUC under 0.8: {', '.join(short)}" if short else 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
