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
*SEEN_COUNTRIES, HELD_OUT_COUNTRY = COUNTRIES


def specimens(folder: Path, name: str, subjects: range) -> Path:
    """A dataset of them, which is drawn unless it is there already."""
    dataset = folder / name
    if not dataset.exists():
        manifest = write_specimens(folder / f"{name}-photos", subjects)
        ingest(IngestConfig(source=manifest, out=dataset, shard_mb=8))
    return dataset


def train(dataset: Path, model: Path, options: list[str]) -> None:
    arguments = ["--dataset", str(dataset), "--out", str(model), "--no-tracking", *options]
    for flag, value in DEFAULTS.items():
        if flag not in options:
            arguments += [flag, value]
    for country in SEEN_COUNTRIES:
        arguments += ["--where", f"country={country}"]
    subprocess.run([sys.executable, "-m", "raypad.train", *arguments], check=True)


def main(folder: Path, options: list[str]) -> None:
    model = folder / "model"
    train(specimens(folder, "train", range(60)), model, options)

    config = EvaluateConfig(
        dataset=specimens(folder, "test", range(1000, 1040)),
        model=model,
        out=folder / "store",
        group={"unseen subjects": SEEN_COUNTRIES, "held-out country": HELD_OUT_COUNTRY},
        tracking=False,
    )
    (result,) = evaluate(config).results
    for name, group in result.by["country_group"].items():
        rates = group.pooled
        low, high = rates.intervals["eer"]
        print(f"{name}: EER {rates.eer:.1%} ({low:.1%} to {high:.1%}), AV_rank {rates.av_rank:.1%}")
    last_epoch = json.loads((model / "training.json").read_text())["history"][-1]
    print(f"training: {last_epoch['images_per_second']:.1f} images/s")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
