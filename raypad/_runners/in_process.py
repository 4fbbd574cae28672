"""Decoding and scoring in this process: in an actor for trusted models, or in a supervised child."""

import faulthandler
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from raypad._images.photos import Photo, decode_on_cpu, decode_on_device, suits_device
from raypad._models.protocol import Description, Outcome, Profile, Scorer
from raypad._models.timm_kind import Network
from raypad._runners.attempts import BatchError, StartError, batch_seconds, bisect, one_line
from raypad._store.fingerprints import Limits


class Engine:
    """Models that share decoded images. One thread at a time uses the device, while others read and decode.

    A model that overruns its `limits` ends the whole process.
    """

    def __init__(self, profile: Profile, threads: int, limits: Limits | None) -> None:
        self._profile, self._limits = profile, limits
        self._decoders = ThreadPoolExecutor(threads)
        self._device = threading.Lock()
        self._aligns = False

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

    def load(self, description: Description, folder: Path) -> Scorer:
        self._aligns |= isinstance(description, Network) and description.align
        with self._turn(None):
            try:
                return description.load(folder, self._profile)
            except (Exception, SystemExit) as error:
                raise StartError(one_line(error).replace(f"{folder}/", ""), traceback.format_exc()) from None

    def decode(self, photos: Sequence[Photo]) -> None:
        on_device = [self._profile.decoder == "torchvision" and suits_device(photo) for photo in photos]
        others = self._decoders.map(
            decode_on_cpu, [p for p, chosen in zip(photos, on_device, strict=True) if not chosen]
        )
        if jpegs := [photo for photo, chosen in zip(photos, on_device, strict=True) if chosen]:
            with self._turn(len(jpegs)):
                decode_on_device(jpegs, self._profile.device)
        list(others)
        if self._aligns:
            self._find_cards([photo for photo in photos if not photo.failure])

    def _find_cards(self, photos: Sequence[Photo]) -> None:
        """On the decoders' threads, so that the device does not wait for it."""
        from raypad._images.aligning import corners, search_copy

        if on_device := [photo for photo in photos if hasattr(photo.pixels, "cpu")]:
            with self._turn(len(on_device)):
                list(map(search_copy, on_device))
        # A fault is met again when the image is scored, and there it fails alone.
        wait([self._decoders.submit(corners, photo) for photo in photos])

    def score(self, scorer: Scorer, photos: Sequence[Photo], batch_size: int) -> list[Outcome]:
        """Of decoded photos."""
        whole = [photo for photo in photos if not photo.failure]
        outcomes = []
        for start in range(0, len(whole), batch_size):
            outcomes += bisect(partial(self._attempt, scorer), whole[start : start + batch_size])
        remaining = iter(outcomes)
        return [Outcome(failure=photo.failure) if photo.failure else next(remaining) for photo in photos]

    def _attempt(self, scorer: Scorer, photos: Sequence[Photo]) -> Sequence[Outcome]:
        with self._turn(len(photos)):
            started = time.monotonic()
            try:
                outcomes = scorer(photos)
            except (Exception, SystemExit) as error:
                torch = sys.modules.get("torch")
                if torch and isinstance(error, torch.AcceleratorError):
                    os._exit(1)  # After a CUDA fault every later call fails too, which would blame sound images.
                raise BatchError(f"model error: {one_line(error)}") from None
            # Timed here, so that waiting for the device is not charged to the model.
            return [outcome._replace(seconds=(time.monotonic() - started) / len(photos)) for outcome in outcomes]
