"""Scoring speed against two peers and two ceilings, from S3, and at ten times the images.

python -m benchmarks.throughput FOLDER [--images N] [--architecture NAME] [--only peers|storage|memory|together]

The images are 1920x1080 JPEGs of about 400 KB. The models have random weights, which costs the same.
"""

import argparse
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
import safetensors.torch
import timm

from benchmarks.peers import CORES, DEVICE
from benchmarks.reduce import peaks
from raypad._datasets.synthetic.scenes import LABELS, specimen
from tests.support import servers
from tests.support.data import write_files, write_shard

ARCHITECTURES = ("mobilevitv2_100", "tf_efficientnetv2_s", "mobilenetv3_large_100")


def write_photos(folder: Path, images: int) -> Path:
    """Sixteen scenes, repeated, in at least sixteen shards of up to 64 MB."""
    scenes = []
    for at in range(16):
        image, quad = specimen("Arvenia", at, LABELS[at % 4], size=(1920, 1080))
        image.save(data := io.BytesIO(), "JPEG", quality=90)
        scenes.append({"image": data.getvalue(), "label": LABELS[at % 4], "quad": quad.ravel().tolist()})
    size = min(128, images // 16)
    for first in range(0, images, size):
        rows = [scenes[at % 16] | {"filename": str(at)} for at in range(first, min(first + size, images))]
        write_shard(folder / f"{first:07}.parquet", rows, use_dictionary=False, compression=None)
    print(
        f"{images:,} images of {sum(len(each['image']) for each in scenes) / 16_000:.0f} KB on {CORES} cores, {DEVICE}"
    )
    return folder


def write_model(folder: Path, name: str, align: bool = False) -> Path:
    weights = safetensors.torch.save(timm.create_model(name, num_classes=4).state_dict())
    description = f"kind: timm\narchitecture: {name}\nclasses: {list(LABELS)}\nalign: {align}"
    return write_files(folder / f"{name}-{align}", {"model.yaml": description, "model.safetensors": weights})


def timed(*arguments: object, **variables: str) -> tuple[str, float]:
    started, command = time.perf_counter(), [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode in (0, 3), done.stderr
    return done.stdout, time.perf_counter() - started


def raypad(title: str, dataset: object, models: Sequence[Path], *flags: str, **variables: str) -> float:
    """The store is new, and lies beside the dataset."""
    places = ["--dataset", dataset, "--out", f"{dataset}-{uuid.uuid4().hex}", *(f"--model={each}" for each in models)]
    out, seconds = timed("raypad.evaluate", *places, "--address=local", "--no-tracking", "--json", *flags, **variables)
    done = json.loads(out)["results"][0]["execution"]
    shares = ", ".join(f"{stage} {share:.0%}" for stage, share in done["time_shares"].items())
    print(f"  {title}: {done['steady_images_per_second']:.1f} images/s, {seconds:.0f} s in all ({shares})", flush=True)
    return done["steady_images_per_second"]


def ceiling(stage: str, dataset: Path, model: Path) -> None:
    copies = CORES if DEVICE == "cpu" else 1
    with ThreadPoolExecutor(copies) as pool:
        rates = pool.map(lambda _: float(timed("benchmarks.peers", stage, dataset, model)[0]), range(copies))
        print(f"  {stage} alone: {sum(rates):.1f} images/s", flush=True)


def peers(folder: Path, dataset: Path, names: Sequence[str]) -> None:
    ceiling("decode", dataset, write_model(folder, names[0]))
    for name in names:
        for align in (False, True):
            print(name + ", aligned by its quad" * align)
            ours = raypad("raypad", dataset, [model := write_model(folder, name, align)])
            for peer in ("loop", "recipe", *["small-loop"] * (DEVICE == "cpu")):
                out, seconds = timed("benchmarks.peers", peer, dataset, model)
                rate = float(out.splitlines()[-1])
                print(f"  {peer}: {rate:.1f} images/s, {seconds:.0f} s in all; raypad {ours / rate:.1f}x", flush=True)
        raypad("raypad, finding the card by edges", dataset, [model], "--column=unused=quad")
        ceiling("model", dataset, model)


@contextmanager
def delayed(url: str, seconds: float) -> Iterator[str]:
    """A relay that holds back the start of every HTTP request."""

    def pump(source: socket.socket, target: socket.socket, delay: float) -> None:
        with source, suppress(OSError):
            while data := source.recv(1 << 20):
                if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")):
                    time.sleep(delay)
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def serve() -> None:
        with suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
                for ends in ((near, far, seconds), (far, near, 0)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def storage(folder: Path, dataset: Path, names: Sequence[str]) -> None:
    print(names[-1])
    raypad("local disk", dataset, models := [write_model(folder, names[-1])])
    with servers.Minio(folder), delayed(os.environ["AWS_ENDPOINT_URL"], 0.05) as slow:
        fsspec.filesystem("s3").mkdir("bench")
        fsspec.filesystem("s3").put(str(dataset), "bench/photos", recursive=True)
        raypad("MinIO", "s3://bench/photos", models)
        raypad("MinIO, 50 ms a request", "s3://bench/photos", models, AWS_ENDPOINT_URL=slow)


def memory(folder: Path, dataset: Path, names: Sequence[str]) -> None:
    """The smaller run has a tenth of the same shards."""
    (tenth := folder / "tenth").mkdir()
    for file in sorted(dataset.iterdir())[::10]:
        os.link(file, tenth / file.name)
    for title, each in (("a tenth", tenth), ("all", dataset)):
        with peaks("raypad.evaluate") as found:
            raypad(title, each, [write_model(folder, names[-1])])
        print(f"    driver {found['driver']:.2f} GB, largest actor {found['largest task']:.2f} GB")


def together(folder: Path, dataset: Path, names: Sequence[str]) -> None:
    raypad(f"{len(names)} models in one run", dataset, [write_model(folder, name) for name in names])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, together, storage, memory)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=21_000 if DEVICE == "cuda" else 1024)
    parser.add_argument("--architecture", action="append")
    parser.add_argument("--only", action="append", choices=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary, tempfile.TemporaryDirectory() as for_ray:
        os.environ.update(servers.environment(for_ray))
        photos = write_photos(Path(temporary, "photos").absolute(), arguments.images)
        for part in arguments.only or parts:
            parts[part](photos.parent, photos, arguments.architecture or ARCHITECTURES)
