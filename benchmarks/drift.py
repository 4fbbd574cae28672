"""How far fast mode moves a trained model's rates: python -m benchmarks.drift FOLDER MODEL [OPTIONS OF raypad evaluate]

MODEL is one that `benchmarks.training` made. On CPUs the modes are the same, unless --compile is given. Lower
--faintest, the strength of the weakest attacks, until the reference EER lies between 5 and 20%.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from raypad._datasets.synthetic.scenes import write_specimens
from raypad._reporting.formatting import HEADLINE
from raypad.ingest import IngestConfig, ingest

PHOTOS_PER_SUBJECT = 20  # Five in each of four countries.
_FIRST_TEST_SUBJECT = 2000


def specimen_dataset(folder: Path, images: int, faintest: float, first_subject: int = _FIRST_TEST_SUBJECT) -> Path:
    dataset = folder / f"faint-{first_subject}-{images}-{faintest}"
    if not dataset.exists():
        subjects = range(first_subject, first_subject + images // PHOTOS_PER_SUBJECT)
        manifest = write_specimens(Path(f"{dataset}-photos"), subjects, faintest=faintest)
        ingest(IngestConfig(source=manifest, out=dataset, shard_mb=64))
    return dataset


def measure(folder: Path, dataset: Path, model: Path, fast_flags: Sequence[str] = ()) -> dict:
    """Each headline rate in both modes, and what the fast run's own check of a sample found."""

    def evaluate(flags: Sequence[str]) -> dict:
        places = ["--dataset", dataset, "--model", model, "--out", folder / "store"]
        command = [sys.executable, "-m", "raypad.evaluate", *places, "--no-tracking", "--json", *flags]
        process = subprocess.run(command, stdout=subprocess.PIPE)
        assert process.returncode in (0, 3), f"raypad evaluate ended with {process.returncode}"
        return json.loads(process.stdout)["results"][0]

    results = {"reference": evaluate(["--mode=reference"]), "fast": evaluate(fast_flags)}
    rates = {}
    for name in HEADLINE:
        rates[name] = {mode: result["overall"]["pooled"][name] for mode, result in results.items()}
    return {"rates": rates, "sample": results["fast"]["drift"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model")
    parser.add_argument("--images", type=int, default=21_000)
    parser.add_argument("--faintest", type=float, default=0)
    options, fast_flags = parser.parse_known_args()
    dataset = specimen_dataset(options.folder, options.images, options.faintest)
    drift = measure(options.folder, dataset, options.model, fast_flags)
    for name, rate in drift["rates"].items():
        points = 100 * (rate["fast"] - rate["reference"])
        print(f"{name}: {rate['reference']:.3%} in reference mode, moved by {points:+.3f} points")
    print(f"the run's own sample: {drift['sample']}")


if __name__ == "__main__":
    main()
