"""How far fast mode moves a trained model's rates: python -m benchmarks.drift FOLDER MODEL [OPTIONS OF raypad evaluate]

MODEL is one that `benchmarks.training` made. On CPUs the modes are the same, unless --compile is given. Lower
--faintest, the strength of the weakest attacks, until the reference EER lies between 5 and 20%.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from raypad._datasets.synthetic.scenes import write_specimens
from raypad._reporting.formatting import HEADLINE
from raypad.ingest import IngestConfig, ingest


def result(folder: Path, *flags: object) -> dict:
    command = [sys.executable, "-m", "raypad.evaluate", "--out", folder / "store", "--no-tracking", "--json", *flags]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)["results"][0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model")
    parser.add_argument("--images", type=int, default=21_000)
    parser.add_argument("--faintest", type=float, default=0)
    arguments, fast_flags = parser.parse_known_args()
    if not (dataset := arguments.folder / f"faint-{arguments.images}-{arguments.faintest}").exists():
        subjects = range(2000, 2000 + arguments.images // 20)
        photos = write_specimens(Path(f"{dataset}-photos"), subjects, faintest=arguments.faintest)
        ingest(IngestConfig(source=photos, out=dataset, shard_mb=64))
    places = "--dataset", dataset, "--model", arguments.model
    reference, fast = (result(arguments.folder, *places, *flags) for flags in (["--mode=reference"], fast_flags))
    for name in HEADLINE:
        before, after = (100 * each["overall"]["pooled"][name] for each in (reference, fast))
        print(f"{name}: {before:.3f}% in reference mode, moved by {after - before:+.3f} points")
    print(f"the run's own sample: {fast['drift']}")
