"""Running a probe's frozen backbone over the images whose features the store lacks, here or in Ray tasks."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch

from raypad._datasets.reader import read_samples
from raypad._images.samples import Crop, ImageSample
from raypad._models import network
from raypad._models.allocator import keep_freed_memory
from raypad._models.methods.probe import Probe
from raypad._runtime.console import progress
from raypad._runtime.nodes import this_machine
from raypad._runtime.options import Device
from raypad._runtime.workers import own_errors
from raypad._store.feature_tables import FeatureStore, ImageFeatures
from raypad._store.image_index import quad_key
from raypad._store.plan import Unit
from raypad._training.cropping import Cropper
from raypad._training.executors.protocol import OnImages
from raypad._training.prefetch import map_ahead
from raypad._training.scaling import Scaling, least_bundle, threads_on
from raypad._training.tasks import TrainingTask

# A unit, and the rows of it to describe.
Work = tuple[Unit, Collection[int]]

# On a CPU one image's views fill the cache, and its features then do not depend on its neighbours.
_IMAGES_PER_BATCH = {"cpu": 1, "cuda": 32}
# An interruption loses at most this many images' work.
_IMAGES_PER_TABLE = 64


@dataclass(frozen=True)
class Describer:
    """It computes in float32 on either device, as reference mode does."""

    probe: Probe
    task: TrainingTask
    store: FeatureStore
    device: Device

    def describe_all(self, work: Sequence[Work], scaling: Scaling) -> None:
        with progress("Computing features", sum(len(rows) for _, rows in work)) as on_images:
            if scaling.executor == "ray":
                self._on_ray(work, on_images)
            else:
                self._here(work, on_images)

    def _here(self, work: Sequence[Work], on_images: OnImages) -> None:
        done = 0
        for unit, rows in work:
            for count in self._describe(unit, rows):
                done += count
                on_images(done)

    def _on_ray(self, work: Sequence[Work], on_images: OnImages) -> None:
        import ray

        bundle = least_bundle(self.device)
        task: Any = ray.remote(num_cpus=bundle["CPU"], num_gpus=bundle.get("GPU", 0), max_calls=0)(_describe_unit)
        describer = ray.put(self)
        running = [task.remote(describer, unit, rows) for unit, rows in work]
        done = 0
        with own_errors():
            while running:
                (finished,), running = ray.wait(running)
                done += ray.get(finished)
                on_images(done)

    def _describe(self, unit: Unit, rows: Collection[int]) -> Iterator[int]:
        """Stores the features, and tells of each batch how many images it had."""
        if self.device == "cpu":
            keep_freed_memory()
        self.probe.eval().to(self.device)
        cropper = Cropper(self.task)
        samples = read_samples(unit.shard, unit.groups, unit.columns)
        wanted = (sample for row, sample in enumerate(samples) if row in rows)
        threads = threads_on(this_machine(), self.device, workers_here=1)

        def cropped(sample: ImageSample) -> tuple[ImageFeatures, Crop | None]:
            crop = cropper.picture(sample)
            sample.drop_pixels()
            return ImageFeatures(sample.digest, quad_key(sample.quad), values=None), crop

        unstored: list[ImageFeatures] = []
        with closing(map_ahead(cropped, wanted, threads=threads, ahead=2 * threads)) as crops:
            while batch := list(islice(crops, _IMAGES_PER_BATCH[self.device])):
                unstored += [blank for blank, crop in batch if crop is None]
                unstored += self._described([(blank, crop) for blank, crop in batch if crop is not None])
                if len(unstored) >= _IMAGES_PER_TABLE:
                    self.store.add(unstored)
                    unstored = []
                yield len(batch)
        if unstored:
            self.store.add(unstored)

    def _described(self, batch: Sequence[tuple[ImageFeatures, Crop]]) -> list[ImageFeatures]:
        if not batch:
            return []
        started = time.monotonic()
        normalise = network.normaliser(self.task.model, self.device)
        with torch.inference_mode():
            images = normalise(network.stacked([crop.pixels for _, crop in batch]).to(self.device))
            values: np.ndarray = network.outputs(self.probe.features, images, half=False).cpu().numpy()
        seconds = (time.monotonic() - started) / len(batch)
        return [
            blank._replace(values=row, whole_frame=crop.whole_frame, confidence=crop.confidence, seconds=seconds)
            for (blank, crop), row in zip(batch, values, strict=True)
        ]


def _describe_unit(describer: Describer, unit: Unit, rows: Collection[int]) -> int:
    return sum(describer._describe(unit, rows))
