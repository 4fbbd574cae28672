"""Everything that needs a GPU, within eight minutes, into one JSON file.

python -m benchmarks.gpu OUT.json [--folder FOLDER] [--cpu] [--budget SECONDS]

It times raypad beside both peers and beside its own decoder and model alone, and says whether the two targets are met.
Then it runs the GPU tests, and measures how far fast mode moves a model's rates. Each part is a process with a time
limit, and the file is written again after each, so a part that fails or hangs costs only itself. The exit code is 1 if
one did. FOLDER needs 10 GB. --cpu runs the same parts on a few images with no GPU, which only shows that they work.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from xml.etree import ElementTree

from tests.support import servers

CHECKOUT = Path(__file__).parents[1]
BUDGET_SECONDS = 465  # The rest of the eight minutes is for ending processes and removing files.

SHARE_OF_CEILING_TARGET = 0.8
TIMES_BETTER_PEER_TARGET = 8


@dataclass(frozen=True)
class Scale:
    device: str
    architecture: str
    images: int
    ceiling_seconds: float
    training_images: int
    training_epochs: int
    training_size: int
    drift_images: int


ON_GPU = Scale(
    device="cuda",
    architecture="mobilevitv2_100",
    images=21_000,
    ceiling_seconds=5,
    training_images=600,
    training_epochs=8,
    training_size=224,
    drift_images=1000,
)
ON_CPU = Scale(
    device="cpu",
    architecture="mobilenetv3_small_050",
    images=96,
    ceiling_seconds=0.5,
    training_images=40,
    training_epochs=1,
    training_size=32,
    drift_images=20,
)


class Parts:
    """Each public method is a part, and returns its figures. They import torch late, so the parent never does."""

    def __init__(self, folder: Path, scale: Scale) -> None:
        self._folder = folder
        self._scale = scale
        self._photos = folder / "photos"
        self._model = folder / "model"

    def setup(self) -> dict:
        from benchmarks import throughput
        from raypad._scoring import probe
        from raypad._store.fingerprints import versions

        gpu = probe.prove_gpu() if self._scale.device == "cuda" else None
        throughput.write_photos(self._photos, self._scale.images)
        throughput.write_model(self._folder, self._scale.architecture).rename(self._model)
        return {"gpu": gpu, "cores": throughput.CORES, "versions": versions()}

    def raypad(self) -> dict:
        from benchmarks.throughput import evaluate_on_ray

        result, seconds = evaluate_on_ray(self._photos, [self._model], f"--device={self._scale.device}")
        return {
            "images_per_second": result["execution"]["steady_images_per_second"],
            "command_seconds": seconds,
            "execution": result["execution"],
            "provenance": result["provenance"],
        }

    def decoder_alone(self) -> dict:
        return self._ceiling("decode")

    def model_alone(self) -> dict:
        return self._ceiling("model")

    def pytorch_loop(self) -> dict:
        return self._peer("loop")

    def ray_data_recipe(self) -> dict:
        return self._peer("recipe")

    def tests(self) -> dict:
        report = self._folder / "tests.xml"
        flags = ["-q", "-m", "gpu", "-p", "no:cacheprovider", "--continue-on-collection-errors", f"--junitxml={report}"]
        process = subprocess.run([sys.executable, "-m", "pytest", *flags])
        figures = {"passed": [], "skipped": {}, "failed": {}}
        for case in ElementTree.parse(report).iter("testcase"):
            name = f"{case.get('classname')}.{case.get('name')}"
            problems = case.findall("failure") + case.findall("error")
            skips = case.findall("skipped")
            if problems:
                figures["failed"][name] = problems[0].text[-2000:]
            elif skips:
                figures["skipped"][name] = skips[0].get("message")
            else:
                figures["passed"].append(name)
        if process.returncode:
            figures["error"] = f"pytest ended with {process.returncode}"
        return figures

    def drift(self) -> dict:
        """Of a small network that is trained here, since random weights would give rates that mean nothing."""
        from benchmarks import drift

        scale = self._scale
        training = drift.specimen_dataset(self._folder, scale.training_images, faintest=0.25, first_subject=0)
        model = self._folder / "trained"
        flags = [
            f"--dataset={training}",
            f"--out={model}",
            f"--device={scale.device}",
            f"--size={scale.training_size}",
            f"--epochs={scale.training_epochs}",
            "--architecture=resnet10t",
            "--weights=random",
            "--batch-size=16",
            "--learning-rate=1e-3",
            "--no-tracking",
        ]
        subprocess.run([sys.executable, "-m", "raypad.train", *flags], check=True)
        unseen = drift.specimen_dataset(self._folder, scale.drift_images, faintest=0)
        return drift.measure(self._folder, unseen, model)

    def _ceiling(self, stage: str) -> dict:
        from benchmarks.throughput import ceiling_rate

        return {"images_per_second": ceiling_rate(stage, self._photos, self._model, self._scale.ceiling_seconds)}

    def _peer(self, name: str) -> dict:
        from benchmarks.throughput import peer_rate

        rate, seconds = peer_rate(name, self._photos, self._model)
        return {"images_per_second": rate, "command_seconds": seconds}


# The timed parts run one by one, each within this share of the budget. The others then share what time is left.
TIMED_PARTS = {
    "setup": 0.2,
    "raypad": 0.25,
    "decoder_alone": 0.1,
    "model_alone": 0.1,
    "pytorch_loop": 0.25,
    "ray_data_recipe": 0.25,
}
UNTIMED_PARTS = ("tests", "drift")


def run_part(name: str, folder: Path, scale: Scale, seconds: float) -> dict:
    """Its figures. If it failed they have an `error`, and the end of what it printed."""
    if seconds <= 0:
        return {"error": "no time was left"}
    figures_file = folder / f"{name}.json"
    log_file = folder / f"{name}.log"
    command = [sys.executable, "-m", "benchmarks.gpu", figures_file, "--folder", folder, "--part", name]
    if scale.device == "cpu":
        command.append("--cpu")
    started = time.monotonic()
    with log_file.open("w") as log:
        process = subprocess.Popen(command, cwd=CHECKOUT, stdout=log, stderr=subprocess.STDOUT)
    try:
        code = process.wait(seconds)
        figures = {"error": f"it ended with {code}"} if code else json.loads(figures_file.read_text())
    except subprocess.TimeoutExpired:
        figures = {"error": f"it took over {seconds:.0f} s"}
    finally:
        if process.poll() is None:
            servers.kill_tree(process)
    if "error" in figures:
        figures["log"] = log_file.read_text(errors="replace")[-4000:]
    figures["seconds"] = time.monotonic() - started
    print(f"{name}: {figures.get('error', 'done')} ({figures['seconds']:.0f} s)", flush=True)
    return figures


def targets(parts: dict[str, dict]) -> dict:
    """A target whose parts did not all give a rate is neither met nor missed."""

    def compared(others: list[str], choose: Callable[[list[float]], float], target: float) -> dict:
        rates = [parts.get(name, {}).get("images_per_second") for name in ["raypad", *others]]
        if not all(rates):
            return {"target": target, "measured": None, "met": None}
        measured = rates[0] / choose(rates[1:])
        return {"target": target, "measured": measured, "met": measured >= target}

    return {
        "share_of_lower_ceiling": compared(["decoder_alone", "model_alone"], min, SHARE_OF_CEILING_TARGET),
        "times_better_peer": compared(["pytorch_loop", "ray_data_recipe"], max, TIMES_BETTER_PEER_TARGET),
    }


def run_all(out: Path, folder: Path, scale: Scale, budget: float) -> dict[str, dict]:
    started = time.monotonic()
    parts = {}

    def seconds_left() -> float:
        return budget - (time.monotonic() - started)

    def keep(name: str, figures: dict) -> None:
        parts[name] = figures
        report = {
            "ran_on_gpu": bool(parts["setup"].get("gpu")),
            "scale": asdict(scale),
            "seconds": time.monotonic() - started,
            "targets": targets(parts),
            "parts": parts,
        }
        out.write_text(json.dumps(report, indent=2))

    for name, share in TIMED_PARTS.items():
        keep(name, run_part(name, folder, scale, min(share * budget, seconds_left())))
        if "error" in parts["setup"]:  # There are no photos to time.
            break
    with ThreadPoolExecutor(len(UNTIMED_PARTS)) as pool:
        runs = {name: pool.submit(run_part, name, folder, scale, seconds_left()) for name in UNTIMED_PARTS}
        for name, run in runs.items():
            keep(name, run.result())
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--folder", type=Path, help="for the temporary files")
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--budget", type=float, default=BUDGET_SECONDS)
    parser.add_argument("--part", choices=[*TIMED_PARTS, *UNTIMED_PARTS], help=argparse.SUPPRESS)
    options = parser.parse_args()
    scale = ON_CPU if options.cpu else ON_GPU
    if options.part:
        figures = getattr(Parts(options.folder, scale), options.part)()
        options.out.write_text(json.dumps(figures))
        return

    options.out.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=options.folder, ignore_cleanup_errors=True) as folder,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ray_folder,
    ):
        os.environ.update(servers.environment(ray_folder))
        os.environ["RAY_ADDRESS"] = "local"  # Parts that run side by side must not join each other's Ray.
        if options.cpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        parts = run_all(options.out, Path(folder).absolute(), scale, options.budget)
    print(json.dumps(targets(parts), indent=2))
    sys.exit(1 if any("error" in figures for figures in parts.values()) else 0)


if __name__ == "__main__":
    main()
