"""Whole commands on small jobs: python -m benchmarks.small_jobs FOLDER [--photos FOLDER] [--against CHECKOUT]

`few` and `hundreds` time `raypad evaluate` beside a plain PyTorch script. `ray` times a job on Ray that has next to
nothing to score, and `demo` the demo; --against times the same in another checkout of raypad, turn by turn.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import safetensors.torch
import timm

from raypad._datasets.synthetic.scenes import LABELS, specimen
from raypad.ingest import IngestConfig, ingest
from tests.support import servers
from tests.support.data import write_csv, write_files

HERE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Setup:
    folder: Path
    jpegs: list[bytes]
    checkouts: list[Path]
    repeats: int

    def new_folder(self) -> Path:
        return self.folder / uuid.uuid4().hex


def drawn_jpegs() -> list[bytes]:
    jpegs = []
    for subject in range(16):
        picture, _ = specimen("Arvenia", subject, LABELS[subject % 4], size=(1920, 1080))
        data = io.BytesIO()
        picture.save(data, "JPEG", quality=90)
        jpegs.append(data.getvalue())
    return jpegs


def write_photos(setup: Setup, count: int) -> tuple[Path, Path]:
    """A manifest of that many files, and the dataset that is ingested from it."""
    photos = {f"{number}.jpg": jpeg for number, jpeg in enumerate(islice(cycle(setup.jpegs), count))}
    folder = write_files(setup.new_folder(), photos)
    rows = [{"filename": name, "label": label} for name, label in zip(photos, cycle(LABELS))]
    manifest = write_csv(folder / "manifest.csv", rows)
    dataset = setup.new_folder()
    ingest(IngestConfig(source=manifest, out=dataset))
    return manifest, dataset


def write_model(setup: Setup, architecture: str) -> Path:
    """With random weights, which cost the same."""
    weights = safetensors.torch.save(timm.create_model(architecture, num_classes=len(LABELS)).state_dict())
    config = f"kind: timm\narchitecture: {architecture}\nclasses: {list(LABELS)}"
    return write_files(setup.new_folder(), {"model.yaml": config, "model.safetensors": weights})


def run(*arguments: object, checkout: Path = HERE) -> tuple[float, str]:
    """The seconds of `python -m ARGUMENTS`, and what it printed."""
    command = [sys.executable, "-m", *map(str, arguments)]
    variables = os.environ | {"PYTHONPATH": str(checkout)}
    started = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started, done.stdout


def evaluate(setup: Setup, dataset: Path, model: Path, *flags: str, checkout: Path = HERE) -> float:
    places = ["--dataset", dataset, "--model", model, "--out", setup.new_folder()]
    seconds, _ = run("raypad", "evaluate", *places, "--device=cpu", *flags, checkout=checkout)
    return seconds


def beside_the_script(setup: Setup, count: int, architecture: str, *flags: str) -> None:
    manifest, dataset = write_photos(setup, count)
    model = write_model(setup, architecture)
    for _ in range(setup.repeats):
        ours = evaluate(setup, dataset, model, *flags)
        whole_script, printed = run("benchmarks.plain_script", manifest, model)
        loop = float(printed)
        print(
            f"{count} photos, {architecture}: raypad {ours:.1f} s; the script {whole_script:.1f} s "
            f"({whole_script / ours:.2f}x), of which its loop {loop:.1f} s ({loop / ours:.2f}x)",
            flush=True,
        )


def few(setup: Setup) -> None:
    beside_the_script(setup, 32, "mobilenetv3_large_100", "--no-tracking")


def hundreds(setup: Setup) -> None:
    beside_the_script(setup, 500, "mobilevitv2_100")


def ray(setup: Setup) -> None:
    _, dataset = write_photos(setup, 4)
    model = write_model(setup, "mobilenetv3_large_100")
    for _ in range(setup.repeats):
        for checkout in setup.checkouts:
            seconds = evaluate(setup, dataset, model, "--no-tracking", "--address=local", checkout=checkout)
            print(f"4 photos on a private Ray cluster, in {checkout}: {seconds:.1f} s", flush=True)


def demo(setup: Setup) -> None:
    for _ in range(setup.repeats):
        for checkout in setup.checkouts:
            seconds, _ = run("raypad", "demo", "--out", setup.new_folder(), checkout=checkout)
            print(f"The demo, in {checkout}: {seconds:.0f} s", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (few, hundreds, ray, demo)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=Path, help="a folder of JPEGs, else drawn full-HD ones")
    parser.add_argument("--against", type=Path, action="append", default=[])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", action="append", choices=parts)
    arguments = parser.parse_args()
    if arguments.photos:
        paths = sorted(arguments.photos.rglob("*"))
        jpegs = [path.read_bytes() for path in paths if path.suffix.lower() in (".jpg", ".jpeg")]
    else:
        jpegs = drawn_jpegs()
    print(f"{len(jpegs)} distinct JPEGs of {sum(map(len, jpegs)) / len(jpegs) / 1000:,.0f} KB on average")

    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder, tempfile.TemporaryDirectory() as for_ray:
        os.environ.update(servers.environment(for_ray))
        checkouts = [HERE, *(checkout.absolute() for checkout in arguments.against)]
        setup = Setup(Path(folder).absolute(), jpegs, checkouts, arguments.repeats)
        for name in arguments.only or parts:
            parts[name](setup)


if __name__ == "__main__":
    main()
