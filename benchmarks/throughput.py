"""Scoring speed on Ray against two peers and two ceilings, from S3, and at ten times the images.

python -m benchmarks.throughput FOLDER [--images N] [--architecture NAME] [--only peers|storage|memory|together]

The images are 1920x1080 JPEGs of about 400 KB. The models have random weights, which costs the same.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import safetensors.torch
import timm

from benchmarks.peers import CEILING_SECONDS, CORES, DEVICE
from raypad._datasets.synthetic.scenes import LABELS, specimen
from tests.support import servers
from tests.support.data import write_files, write_shard

ARCHITECTURES = ("mobilevitv2_100", "tf_efficientnetv2_s", "mobilenetv3_large_100")

_SCENES = 16
_LEAST_SHARDS = 16
_MOST_SHARD_ROWS = 128


def write_photos(folder: Path, images: int) -> Path:
    """Sixteen scenes, repeated, in at least sixteen shards of up to 64 MB."""
    scenes = []
    for subject in range(_SCENES):
        label = LABELS[subject % len(LABELS)]
        image, quad = specimen("Arvenia", subject, label, size=(1920, 1080))
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=90)
        scenes.append({"image": jpeg.getvalue(), "label": label, "quad": quad.ravel().tolist()})
    shard_rows = min(_MOST_SHARD_ROWS, images // _LEAST_SHARDS)
    for first in range(0, images, shard_rows):
        numbers = range(first, min(first + shard_rows, images))
        rows = [scenes[number % _SCENES] | {"filename": str(number)} for number in numbers]
        write_shard(folder / f"{first:07}.parquet", rows, use_dictionary=False, compression=None)
    kilobytes = statistics.mean(len(scene["image"]) for scene in scenes) / 1000
    print(f"{images:,} images of {kilobytes:.0f} KB on {CORES} cores, {DEVICE}")
    return folder


def write_model(folder: Path, architecture: str, align: bool = False) -> Path:
    weights = safetensors.torch.save(timm.create_model(architecture, num_classes=4).state_dict())
    config = f"kind: timm\narchitecture: {architecture}\nclasses: {list(LABELS)}\nalign: {align}"
    return write_files(folder / f"{architecture}-{align}", {"model.yaml": config, "model.safetensors": weights})


def timed(*arguments: object, **variables: str) -> tuple[str, float]:
    """Runs a module with these environment variables. Returns what it printed, and its seconds."""
    command = [sys.executable, "-m", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert process.returncode in (0, 3), process.stderr
    return process.stdout, time.perf_counter() - started


def evaluate_on_ray(dataset: object, models: Sequence[Path], *flags: str, **variables: str) -> tuple[dict, float]:
    """The first result, and the whole command's seconds. The store is new, and lies beside the dataset."""
    places = [f"--dataset={dataset}", f"--out={dataset}-{uuid.uuid4().hex}"]
    places += [f"--model={model}" for model in models]
    fixed_flags = ["--executor=ray", "--address=local", "--no-tracking", "--json"]
    output, seconds = timed("raypad.evaluate", *places, *fixed_flags, *flags, **variables)
    return json.loads(output)["results"][0], seconds


def raypad(title: str, dataset: object, models: Sequence[Path], *flags: str, **variables: str) -> float:
    result, seconds = evaluate_on_ray(dataset, models, *flags, **variables)
    rate = result["execution"]["steady_images_per_second"]
    shares = ", ".join(f"{stage} {share:.0%}" for stage, share in result["execution"]["time_shares"].items())
    print(f"  {title}: {rate:.1f} images/s, {seconds:.0f} s in all ({shares})", flush=True)
    return rate


def peer_rate(name: str, dataset: Path, model: Path, *flags: str) -> tuple[float, float]:
    """Its steady images a second, and its whole process's seconds."""
    output, seconds = timed("benchmarks.peers", name, dataset, model, *flags)
    return float(output.splitlines()[-1]), seconds


def ceiling_rate(stage: str, dataset: Path, model: Path, seconds: float = CEILING_SECONDS) -> float:
    """On the GPU, or on all cores at once."""
    copies = CORES if DEVICE == "cpu" else 1
    with ThreadPoolExecutor(copies) as pool:
        runs = [pool.submit(peer_rate, stage, dataset, model, f"--seconds={seconds}") for _ in range(copies)]
    return sum(run.result()[0] for run in runs)


def peers(folder: Path, dataset: Path, architectures: Sequence[str]) -> None:
    peer_names = ["loop", "recipe"]
    if DEVICE == "cpu":
        peer_names.append("small-loop")
    decoder_rate = ceiling_rate("decode", dataset, write_model(folder, architectures[0]))
    print(f"  decode alone: {decoder_rate:.1f} images/s", flush=True)
    for architecture in architectures:
        for align in (False, True):
            print(f"{architecture}, aligned by its quad" if align else architecture)
            model = write_model(folder, architecture, align)
            our_rate = raypad("raypad", dataset, [model])
            for name in peer_names:
                rate, seconds = peer_rate(name, dataset, model)
                print(
                    f"  {name}: {rate:.1f} images/s, {seconds:.0f} s in all; raypad {our_rate / rate:.1f}x", flush=True
                )
        raypad("raypad, finding the card by edges", dataset, [model], "--column=unused=quad")
        print(f"  model alone: {ceiling_rate('model', dataset, model):.1f} images/s", flush=True)


def storage(folder: Path, dataset: Path, architectures: Sequence[str]) -> None:
    from tests.support.relay import S3Relay

    print(architectures[-1])
    models = [write_model(folder, architectures[-1])]
    raypad("local disk", dataset, models)
    with servers.Minio(folder), S3Relay(os.environ["AWS_ENDPOINT_URL"]) as relay:
        fsspec.filesystem("s3").mkdir("bench")
        fsspec.filesystem("s3").put(str(dataset), "bench/photos", recursive=True)
        raypad("MinIO", "s3://bench/photos", models)
        relay.intercept = lambda request: time.sleep(0.05)
        raypad("MinIO, 50 ms a request", "s3://bench/photos", models, AWS_ENDPOINT_URL=relay.url)


def memory(folder: Path, dataset: Path, architectures: Sequence[str]) -> None:
    """The smaller run has a tenth of the same shards."""
    from benchmarks.reduce import peaks

    tenth = folder / "tenth"
    tenth.mkdir()
    for file in sorted(dataset.iterdir())[::10]:
        os.link(file, tenth / file.name)
    for title, shards in (("a tenth", tenth), ("all", dataset)):
        with peaks("raypad.evaluate") as gigabytes:
            raypad(title, shards, [write_model(folder, architectures[-1])])
        print(f"    driver {gigabytes['driver']:.2f} GB, largest actor {gigabytes['largest task']:.2f} GB")


def together(folder: Path, dataset: Path, architectures: Sequence[str]) -> None:
    models = [write_model(folder, architecture) for architecture in architectures]
    raypad(f"{len(models)} models in one run", dataset, models)


def main() -> None:
    parts = {part.__name__: part for part in (peers, together, storage, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=21_000 if DEVICE == "cuda" else 1024)
    parser.add_argument("--architecture", action="append")
    parser.add_argument("--only", action="append", choices=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as temporary, tempfile.TemporaryDirectory() as ray_folder:
        os.environ.update(servers.environment(ray_folder))
        folder = Path(temporary).absolute()
        photos = write_photos(folder / "photos", options.images)
        for name in options.only or parts:
            parts[name](folder, photos, options.architecture or ARCHITECTURES)


if __name__ == "__main__":
    main()
