"""The default card finder: `card_network.py` run in batches, for the searches of `card_search.py`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch.nn import functional

from raypad._images import card_views, learned_finder
from raypad._images.card_network import CardNetwork, Reading
from raypad._images.card_search import CardSearch
from raypad._images.cropping import working_on
from raypad._images.detections import Detection
from raypad._images.finders import CardFinder
from raypad._images.hardware import UNSHARED, Hardware
from raypad._images.samples import ImageSample
from raypad._images.transfers import planes_on

# Kernels round differently for each size of batch. So a device has one size, and corners do not depend on the batch.
_CPU_BATCH = 1
_GPU_BATCH = 16


def finder_of(weights: Mapping[str, torch.Tensor], device: str = "cpu") -> CardFinder:
    """For a model's own file, whichever release wrote it. Raises RuntimeError if the weights are no finder's."""
    if "near.0.weight" in weights:
        return learned_finder.Finder(weights, device)
    return NetworkFinder(weights, device)


class NetworkFinder:
    """A `CardFinder`. Models with the same weights share what it finds."""

    def __init__(self, weights: Mapping[str, torch.Tensor], device: str = "cpu") -> None:
        self._device = device
        with torch.random.fork_rng(devices=[]):  # Making a network draws numbers, and a caller may have a seed.
            self._network = CardNetwork()
        self._network.load_state_dict(weights)
        self.key = learned_finder.digest_of(self._network)
        self._network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._network.fold_normalisation()

    def find(self, samples: Sequence[ImageSample], hardware: Hardware) -> list[Detection]:
        photos = planes_on(self._device, samples, hardware, "find")
        if self._device != "cpu":
            return find_in(photos, self._network, hardware)
        with hardware.host_work("find"):
            return hardware.in_parallel(lambda photo: find_in([photo], self._network)[0], photos)


@torch.inference_mode()
def find_in(photos: Sequence[torch.Tensor], network: CardNetwork, hardware: Hardware = UNSHARED) -> list[Detection]:
    """Photos are 3 x height x width bytes on the network's device. All that still need a look get it together."""
    if not photos:
        return []
    device = photos[0].device
    with working_on(device.type, hardware, "find", len(photos)):
        copies = [card_views.lying_copy(photo) for photo in photos]
        readings = _read(network, lambda rows: card_views.whole_views(copies[rows]), len(copies), device)
    with hardware.host_work("find"):
        aspects = [max(photo.shape[1:]) / min(photo.shape[1:]) for photo in photos]
        searches = [CardSearch(reading, aspect) for reading, aspect in zip(readings, aspects, strict=True)]

    while looking := [index for index, search in enumerate(searches) if search.guess is not None]:
        _look_closely([searches[index] for index in looking], [copies[index] for index in looking], network, hardware)
    return [_in_pixels(search.best, photo) for search, photo in zip(searches, photos, strict=True)]


def _look_closely(
    searches: Sequence[CardSearch], copies: Sequence[torch.Tensor], network: CardNetwork, hardware: Hardware
) -> None:
    device = copies[0].device
    with hardware.host_work("find"):
        on_host = np.array([search.view_to_photo() for search in searches], np.float32)
    with working_on(device.type, hardware, "find", len(copies)):
        matrices = torch.from_numpy(on_host).to(device)
        readings = _read(
            network, lambda rows: card_views.close_views(copies[rows], matrices[rows]), len(copies), device
        )
    with hardware.host_work("find"):
        for search, reading in zip(searches, readings, strict=True):
            search.see(reading)


def _read(
    network: CardNetwork, views_of: Callable[[slice], torch.Tensor], count: int, device: torch.device
) -> list[Reading]:
    """Of `count` views, which are made a batch at a time. The readings leave the device in one copy."""
    on_cpu = device.type == "cpu"
    batch_size = _CPU_BATCH if on_cpu else _GPU_BATCH
    outputs = []
    # The flags are the whole process's, so only the thread whose turn it is on the GPU may set them.
    with nullcontext() if on_cpu else torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for start in range(0, count, batch_size):
            views = views_of(slice(start, start + batch_size))
            filled = functional.pad(views, (0, 0, 0, 0, 0, 0, 0, batch_size - len(views)))
            outputs.append(network(filled)[: len(views)])
    return [Reading.of(row) for row in torch.cat(outputs).float().cpu().split(1)]


def _in_pixels(detection: Detection, photo: torch.Tensor) -> Detection:
    if detection.quad is None:
        return detection
    _, height, width = photo.shape
    return detection._replace(quad=card_views.shares_of_photo(detection.quad, photo) * (width, height))
