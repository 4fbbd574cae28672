"""The host's share of feeding a GPU: python -m benchmarks.host [--units N] [--rounds N]

raypad's own worker reads full-HD JPEGs of 400 KB from a real MinIO, on as many threads as an actor on a GPU has, and
commits its score tables there. The device's decoder and the model are stand-ins that take no time. So these are not
GPU figures: they say how much CPU an image costs before the device has it, and how well slow requests are hidden.
"""

import argparse
import io
import os
import statistics
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from PIL import Image

from benchmarks.delays import DelayingRelay
from raypad._images import jpeg_decoders
from raypad._models.folder import content_digest, open_model
from raypad._models.kinds.python import PythonConfig
from raypad._models.protocol import Outcome, Profile
from raypad._runtime import files
from raypad._scoring import probe
from raypad._scoring.coordinator import Coordinator
from raypad._scoring.executors.ray_data import _TASKS_AT_ONCE
from raypad._scoring.tasks import Job
from raypad._scoring.worker import Worker
from raypad._scoring.worker_models import Assignment
from raypad._store.fingerprints import Limits, ResolvedModel
from raypad._store.layout import open_store
from raypad._store.plan import Unit, plan_dataset
from raypad._store.score_tables import DECODER_COLUMN, ScoreStore
from raypad._store.table_folders import read_intact
from raypad.ingest import IngestConfig, ingest
from tests.support import servers
from tests.support.data import python_model, write_files, write_shard

BUCKET = "s3://host-benchmark"
WIDTH = 1920
HEIGHT = 1080
IMAGE_BYTES = 400_000
IMAGES_PER_UNIT = 164  # Four row groups of 16 MB.
THREADS = _TASKS_AT_ONCE["cuda"]
DELAY_SECONDS = 0.030

TARGET_CPU_MS = 2
TARGET_SHARE_WHEN_DELAYED = 0.8


class Measurement(NamedTuple):
    images_per_second: float
    cpu_ms_per_image: float
    requests_per_unit: float


class StandInDecoder(jpeg_decoders.NvImageCodecDecoder):
    """Takes files as nvImageCodec does, and answers at once."""

    def __init__(self) -> None:
        self._picture = torch.zeros(HEIGHT, WIDTH, 3, dtype=torch.uint8)

    def decode(self, wrapped: Sequence[np.ndarray]) -> list[torch.Tensor | None]:
        return [self._picture] * len(wrapped)


class DirectLink:
    """The coordinator, called in this process."""

    def __init__(self) -> None:
        self._coordinator = Coordinator()
        self._lock = threading.Lock()

    def ask(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self._coordinator, *arguments, **keywords)

    tell = ask


@contextmanager
def stand_in_device() -> Iterator[None]:
    def score_at_once(samples: Sequence[object]) -> list[Outcome]:
        return [Outcome(score=0.0) for _ in samples]

    with (
        mock.patch.object(jpeg_decoders, "jpeg_decoder", return_value=StandInDecoder()),
        mock.patch.object(PythonConfig, "load", return_value=score_at_once),
        mock.patch.object(torch.cuda, "synchronize"),
        mock.patch.object(probe, "prove"),
    ):
        yield


def full_hd_jpegs(count: int) -> list[bytes]:
    """One noisy picture, with a different comment in each file. The comment pads it to the wanted size."""
    noise = np.random.default_rng(0).integers(0, 256, (HEIGHT // 4, WIDTH // 4, 3), np.uint8)
    picture = Image.fromarray(noise).resize((WIDTH, HEIGHT))
    for quality in range(60, 0, -2):
        encoded = io.BytesIO()
        picture.save(encoded, "JPEG", quality=quality)
        if encoded.tell() < IMAGE_BYTES - 100:
            break
    start_marker = b"\xff\xd8"
    rest = encoded.getvalue().removeprefix(start_marker)
    comment_marker = b"\xff\xfe"
    length = IMAGE_BYTES - encoded.tell() - len(comment_marker)
    return [start_marker + comment_marker + length.to_bytes(2) + os.urandom(length - 2) + rest for _ in range(count)]


def ingested_unit(jpegs: Sequence[bytes], folder: Path) -> Unit:
    write_files(folder / "bona_fide", {f"{number}.jpg": jpeg for number, jpeg in enumerate(jpegs)})
    ingest(IngestConfig(source=folder, out=f"{BUCKET}/ingested"))
    return plan_dataset("", [f"{BUCKET}/ingested"], {}, None).units[0]


def foreign_unit(jpegs: Sequence[bytes]) -> Unit:
    """With pyarrow's default compression and dictionary, and no digests, which raypad must then compute."""
    rows = [{"filename": f"{number}.jpg", "image": jpeg, "label": "bona_fide"} for number, jpeg in enumerate(jpegs)]
    write_shard(f"{BUCKET}/foreign/0.parquet", rows)
    return plan_dataset("", [f"{BUCKET}/foreign"], {}, None).units[0]


def copies_of(unit: Unit, count: int) -> list[Unit]:
    """The same object as other versions. raypad keeps nothing from one unit to the next, so each is fetched anew."""
    return [replace(unit, stamp=str(number)) for number in range(count)]


def measure(units: Sequence[Unit], model: ResolvedModel, relay: DelayingRelay, delay_seconds: float) -> Measurement:
    store = open_store(f"{BUCKET}/stores/{uuid.uuid4().hex}")
    worker = Worker(Assignment(store, {model.fingerprint: model}, strict=True, threads=4), DirectLink())
    tasks = [[Job(unit, (model.fingerprint,), is_unindexed=True)] for unit in units]

    relay.delay_seconds.value = delay_seconds
    relay.requests.value = 0
    started = time.perf_counter()
    cpu_started = time.process_time()
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(worker.run, tasks))
    cpu_seconds = time.process_time() - cpu_started
    seconds = time.perf_counter() - started
    requests = relay.requests.value
    relay.delay_seconds.value = 0

    images = sum(unit.rows for unit in units)
    require_all_decoded(ScoreStore(store), model, images)
    return Measurement(images / seconds, 1000 * cpu_seconds / images, requests / len(units))


def require_all_decoded(scores: ScoreStore, model: ResolvedModel, images: int) -> None:
    decoders = []
    for table in read_intact(scores.folder(model.fingerprint).tables()):
        decoders += table[DECODER_COLUMN].to_pylist()
    if decoders != [model.profile.decoder] * images:
        sys.exit("Not every image reached the device's decoder, so the figures would mean nothing.")


def print_figure(title: str, values: Sequence[float], form: str, remark: str = "") -> None:
    spread = f"({min(values):{form}} to {max(values):{form}})"
    print(f"{title:<46}{statistics.median(values):>7{form}}  {spread:<18}{remark}".rstrip(), flush=True)


def compare(folder: Path, relay: DelayingRelay, *, unit_count: int, rounds: int) -> bool:
    """Print the figures, and say whether both targets hold."""
    remote, bucket_name = files.filesystem(BUCKET)
    remote.mkdir(bucket_name)
    jpegs = full_hd_jpegs(IMAGES_PER_UNIT)
    units = copies_of(ingested_unit(jpegs, folder / "photos"), unit_count)
    foreign_units = copies_of(foreign_unit(jpegs), 2 * THREADS)
    model = ResolvedModel(
        open_model("stand-in", str(python_model(folder / "model")), content_digest),
        Profile("cuda", "float16", "nvimgcodec"),
        Limits(image_seconds=60, start_seconds=600),
    )

    measure(units[:THREADS], model, relay, delay_seconds=0)  # Imports and connections.
    prompt = []
    delayed = []
    for _ in range(rounds):
        prompt.append(measure(units, model, relay, delay_seconds=0))
        delayed.append(measure(units, model, relay, DELAY_SECONDS))
    foreign = measure(foreign_units, model, relay, delay_seconds=0)

    cpu_ms = [run.cpu_ms_per_image for run in prompt]
    shares = [slow.images_per_second / fast.images_per_second for fast, slow in zip(prompt, delayed, strict=True)]
    print("The host's share, not GPU figures: the device's decoder and the model are stand-ins that take no time.")
    print(f"One worker on {THREADS} threads; MinIO and a relay share this machine's {os.cpu_count()} cores with it.")
    print(f"{unit_count} units of {units[0].rows} full-HD JPEGs of 400 KB; medians and ranges of {rounds} rounds.\n")
    print_figure("Host CPU per image, request to commit, ms", cpu_ms, ".2f", f"target: at most {TARGET_CPU_MS}")
    print_figure("Requests per unit, with the commit", [run.requests_per_unit for run in prompt], ".1f")
    print_figure("Images per second", [run.images_per_second for run in prompt], ".0f")
    print_figure("  with 30 ms added to each request", [run.images_per_second for run in delayed], ".0f")
    print_figure("  as a share", shares, ".0%", f"target: at least {TARGET_SHARE_WHEN_DELAYED:.0%}")
    print(f"\nFrom a shard with pyarrow's defaults and no digests: {foreign.cpu_ms_per_image:.2f} ms of CPU per image.")
    return statistics.median(cpu_ms) <= TARGET_CPU_MS and statistics.median(shares) >= TARGET_SHARE_WHEN_DELAYED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
        os.environ.pop(name, None)
    relay = DelayingRelay()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ.update(servers.environment(folder))
        with servers.Minio(folder), relay.in_front_of_minio(), stand_in_device():
            targets_hold = compare(folder, relay, unit_count=arguments.units, rounds=arguments.rounds)
    if not targets_hold:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()
