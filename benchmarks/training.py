"""Train on specimens of three countries, and evaluate on unseen subjects of all four.

python -m benchmarks.training FOLDER [OPTIONS OF raypad train]
"""

import json
import subprocess
import sys
from pathlib import Path

from raypad._datasets.synthetic.cards import COUNTRIES
from raypad._datasets.synthetic.scenes import write_specimens
from raypad.evaluate import EvaluateConfig, evaluate
from raypad.ingest import IngestConfig, ingest

DEFAULTS = {
    "--architecture": "resnet18.a1_in1k",
    "--size": "224",
    "--epochs": "6",
    "--batch-size": "16",
    "--learning-rate": "1e-3",
}


def main(folder: Path, options: list[str]) -> None:
    for name, subjects in (("train", range(60)), ("test", range(1000, 1040))):
        if not (folder / name).exists():
            ingest(
                IngestConfig(source=write_specimens(folder / f"{name}-photos", subjects), out=folder / name, shard_mb=8)
            )
    *seen, unseen = COUNTRIES
    options += [word for flag, value in DEFAULTS.items() if flag not in options for word in (flag, value)]
    options += [word for country in seen for word in ("--where", f"country={country}")]
    places = ["--dataset", folder / "train", "--out", folder / "model", "--no-tracking"]
    subprocess.run([sys.executable, "-m", "raypad.train", *places, *options], check=True)

    groups = {"unseen subjects": seen, "held-out country": unseen}
    config = EvaluateConfig(
        dataset=folder / "test", model=folder / "model", out=folder / "store", group=groups, tracking=False
    )
    for name, found in evaluate(config).results[0].by["country_group"].items():
        low, high = found.pooled.intervals["eer"]
        print(f"{name}: EER {found.pooled.eer:.1%} ({low:.1%} to {high:.1%}), AV_rank {found.pooled.av_rank:.1%}")
    last = json.loads((folder / "model" / "training.json").read_text())["history"][-1]
    print(f"training: {last['images_per_second']:.1f} images/s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
