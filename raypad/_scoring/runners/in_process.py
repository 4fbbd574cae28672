"""Decoding and scoring in this process: in an actor for trusted models, or in a supervised child."""

import faulthandler
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._models.kinds.timm import NetworkConfig
from raypad._models.protocol import ModelConfig, Outcome, Profile, Scorer
from raypad._scoring.runners.attempts import BatchError, StartError, batch_seconds, bisect, one_line
from raypad._scoring.stopwatch import Stopwatch
from raypad._store.fingerprints import Limits
from raypad.errors import RunError

_T = TypeVar("_T")


class Engine:
    """Models that share decoded images. One thread at a time uses the device, while others read and decode.

    A model that overruns its `limits` ends the whole process.
    """

    def __init__(self, threads: int, limits: Limits | None) -> None:
        self.stopwatch, self._limits = Stopwatch(), limits
        self._decoders = ThreadPoolExecutor(threads)
        self._device = threading.Lock()
        self._aligns = False
        self._fitting: dict[object, int] = {}

    @contextmanager
    def _turn(self, images: int | None) -> Iterator[None]:
        """Have the device, for a batch of this many images or else to load a model."""
        with self._device:
            if limits := self._limits:
                seconds = limits.start_seconds if images is None else batch_seconds(limits.image_seconds, images)
                # This watchdog is a C thread, so it fires even while a hung call holds the GIL.
                faulthandler.dump_traceback_later(seconds, exit=True, file=2)
            try:
                yield
            finally:
                if limits:
                    faulthandler.cancel_dump_traceback_later()

    def load(self, description: ModelConfig, folder: Path, profile: Profile) -> Scorer:
        self._aligns |= isinstance(description, NetworkConfig) and description.align and not description.finder
        with self._turn(None):
            try:
                return description.load(folder, profile)
            except (Exception, SystemExit) as error:
                raise StartError(one_line(error).replace(f"{folder}/", ""), traceback.format_exc()) from None

    def decode(self, samples: Sequence[ImageSample], profile: Profile) -> None:
        on_device = [profile.decoder != "pillow" and sample.header.suits_device for sample in samples]
        others = self._decoders.map(
            decode_on_cpu, [p for p, chosen in zip(samples, on_device, strict=True) if not chosen]
        )
        if jpegs := [sample for sample, chosen in zip(samples, on_device, strict=True) if chosen]:
            self._within_memory(profile, partial(self._decode_on_device, profile), jpegs, len(jpegs))
        with self.stopwatch.timing("decode"):
            list(others)
        if self._aligns:
            self._find_cards([sample for sample in samples if not sample.failure])

    def _decode_on_device(self, profile: Profile, samples: Sequence[ImageSample]) -> Sequence[ImageSample]:
        from raypad._images.device_decode import decode_on_device

        with self._turn(len(samples)), self.stopwatch.timing("decode"):
            decode_on_device(samples, profile.decoder, profile.device)
        return samples

    def _within_memory(
        self,
        work: object,
        action: Callable[[Sequence[ImageSample]], Sequence[_T]],
        samples: Sequence[ImageSample],
        size: int,
    ) -> list[_T]:
        """In batches of `size`. One that runs the device out of memory halves the batches of this `work` for good."""
        done: list[_T] = []
        while batch := samples[len(done) : len(done) + min(size, self._fitting.get(work, size))]:
            try:
                done += action(batch)
            except Exception as error:
                if not _is_torch(error, "OutOfMemoryError"):
                    raise
                if len(batch) == 1:  # That depends on the other actors, so it is no failure of the image.
                    raise RunError(
                        "The GPU's memory does not hold a batch of one image. Raise --gpus-per-actor, or lower "
                        "--models-at-once."
                    ) from None
                self._fitting[work] = len(batch) // 2
        return done

    def _find_cards(self, samples: Sequence[ImageSample]) -> None:
        """On the decoders' threads, so that the device does not wait for it."""
        from raypad._images.aligning import corners, search_copy

        if on_device := [sample for sample in samples if hasattr(sample.pixels, "cpu")]:
            with self._turn(len(on_device)), self.stopwatch.timing("find"):
                list(map(search_copy, on_device))
        # A fault is met again when the image is scored, and there it fails alone.
        with self.stopwatch.timing("find"):
            wait([self._decoders.submit(corners, sample) for sample in samples])

    def score(self, scorer: Scorer, samples: Sequence[ImageSample], batch_size: int) -> list[Outcome]:
        """Of decoded photos."""
        whole = [sample for sample in samples if not sample.failure]
        outcomes = self._within_memory(scorer, partial(bisect, partial(self._attempt, scorer)), whole, batch_size)
        remaining = iter(outcomes)
        return [
            Outcome(failure=sample.failure) if sample.failure else next(remaining)._replace(decoder=sample.decoder)
            for sample in samples
        ]

    def _attempt(self, scorer: Scorer, samples: Sequence[ImageSample]) -> Sequence[Outcome]:
        with self._turn(len(samples)), self.stopwatch.timing("model"):
            started = time.monotonic()
            try:
                outcomes = scorer(samples)
            except (Exception, SystemExit) as error:
                if _is_torch(error, "OutOfMemoryError"):
                    raise
                if _is_torch(error, "AcceleratorError"):
                    os._exit(1)  # After a CUDA fault every later call fails too, which would blame sound images.
                raise BatchError(f"model error: {one_line(error)}") from None
            # Timed here, so that waiting for the device is not charged to the model.
            return [outcome._replace(seconds=(time.monotonic() - started) / len(samples)) for outcome in outcomes]


def _is_torch(error: BaseException, kind: str) -> bool:
    return "torch" in sys.modules and isinstance(error, getattr(sys.modules["torch"], kind))
