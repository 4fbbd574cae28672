"""Timing each stage of scoring alone, through the code that a run uses."""

import io
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Literal

from raypad._datasets.reader import read_samples
from raypad._doctor.findings import Speed
from raypad._images.samples import ImageSample
from raypad._models.kinds.timm import TimmConfig
from raypad._models.programs import StartError
from raypad._models.protocol import Profile, Scorer
from raypad._scoring.runners.in_process import Engine
from raypad._store.plan import Unit
from raypad.errors import RunError

# The best of the competition's baselines. Its weights are random here, which costs the same.
_BASELINE = TimmConfig(kind="timm", architecture="mobilevitv2_100", classes=("bona_fide", "attack"))
_BASELINE_REMEDY = "Check that torch and timm are installed whole, and that memory is free."
_SECONDS_PER_STAGE = 2
_KEPT_IMAGES = 16
_READERS_PER_GPU = 4

_ADVICE = {
    ("read", "cpu"): "Move the nodes nearer to the storage.",
    ("read", "cuda"): "Move the nodes nearer to the storage, or lower --gpus-per-actor for more readers.",
    ("decode", "cpu"): "Add cores, or use GPUs, which decode JPEGs too.",
    ("decode", "cuda"): "Store plain JPEGs, which the GPU decodes, and install raypad[gpu] for the faster decoder.",
    ("model", "cpu"): "Add cores, or use GPUs.",
    ("model", "cuda"): "Add GPUs, or try --compile.",
}


def measure(profile: Profile, units: Sequence[Unit], threads: int) -> Speed:
    """On the dataset's own images, or without one on a drawn full-HD JPEG."""
    rates: dict[Literal["read", "decode", "model"], float] = {}
    if units:
        rates["read"], images = _read(units)
        if profile.device == "cuda":
            rates["read"] *= _READERS_PER_GPU
    else:
        images = [_drawn_jpeg()]

    engine = Engine(threads, limits=None)
    scorer = _load_baseline(engine, profile, threads)
    batch_size = _BASELINE.default_batch_size(profile)
    batch = list(islice(cycle(images), max(batch_size, len(images))))

    def decode() -> list[ImageSample]:
        samples = [ImageSample(image) for image in batch]
        engine.decode(samples, profile)
        return samples

    rates["decode"] = len(batch) * _calls_per_second(decode)
    decoded = [sample for sample in decode() if not sample.failure]
    if not decoded:
        raise RunError(f"None of the dataset's first {len(images)} images can be decoded. Check its image column.")

    def score() -> None:
        # Copies without crops, since resizing is part of a model's work.
        samples = [replace(sample, crops={}) for sample in islice(cycle(decoded), batch_size)]
        for outcome in engine.score(scorer, samples, batch_size):
            if outcome.failure:
                raise RunError(f"The baseline model fails here ({outcome.failure}). {_BASELINE_REMEDY}")

    rates["model"] = batch_size * _calls_per_second(score)

    bottleneck = min(rates, key=lambda stage: rates[stage])
    return Speed(
        per="GPU" if profile.device == "cuda" else "core",
        read=rates.get("read"),
        decode=rates["decode"],
        model=rates["model"],
        bottleneck=bottleneck,
        advice=_ADVICE[bottleneck, profile.device],
    )


def _read(units: Sequence[Unit]) -> tuple[float, list[bytes]]:
    """Images per second, and the first few images."""
    kept: list[bytes] = []
    count = 0
    started = time.monotonic()
    for unit in units:
        for sample in read_samples(unit.shard, unit.groups, unit.columns, limit=256):
            count += 1
            if len(kept) < _KEPT_IMAGES:
                kept.append(sample.data)
        if time.monotonic() - started > _SECONDS_PER_STAGE:
            break
    return count / (time.monotonic() - started), kept


def _drawn_jpeg() -> bytes:
    from raypad._datasets.synthetic.scenes import specimen

    picture, _ = specimen("Arvenia", 0, "bona_fide", size=(1920, 1080))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=90)
    return jpeg.getvalue()


def _load_baseline(engine: Engine, profile: Profile, threads: int) -> Scorer:
    import safetensors.torch
    import timm
    import torch

    torch.set_num_threads(threads)
    network = timm.create_model(_BASELINE.architecture, num_classes=len(_BASELINE.classes))
    with tempfile.TemporaryDirectory() as folder:
        safetensors.torch.save_file(network.state_dict(), Path(folder, _BASELINE.weights))
        try:
            return engine.load(_BASELINE, Path(folder), profile)
        except StartError as error:
            raise RunError(f"The baseline model does not load here ({error}). {_BASELINE_REMEDY}") from None


def _calls_per_second(work: Callable[[], object]) -> float:
    work()  # The first call pays for allocations, and for the choice of kernels.
    calls = 0
    started = time.monotonic()
    while time.monotonic() - started < _SECONDS_PER_STAGE:
        work()
        calls += 1
    return calls / (time.monotonic() - started)
