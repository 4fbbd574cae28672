"""Decoding a batch with a profile's decoders, and telling a refused JPEG from a broken decoder."""

from collections.abc import Sequence
from concurrent.futures import wait

from raypad._images.samples import ImageSample, decode_on_cpu
from raypad._models.protocol import Profile
from raypad._runtime.memory import is_allocation_failure, release_device_cache
from raypad._scoring import probe
from raypad._scoring.runners.batch_limit import BatchLimit
from raypad._scoring.runners.device_faults import exit_if_device_is_lost
from raypad._scoring.runners.shared_hardware import SharedHardware


class BatchDecoder:
    """Plain JPEGs go to the profile's decoder, while Pillow takes the other images on the CPU's threads."""

    def __init__(self, profile: Profile, hardware: SharedHardware) -> None:
        self._profile = profile
        self._hardware = hardware
        self._limit = BatchLimit()

    def decode(self, samples: Sequence[ImageSample]) -> None:
        """Those that still need it. If memory does not suffice, the allocation's error is raised, and some still do."""
        for_device = []
        for_pillow = []
        for sample in samples:
            if not sample.needs_decoding:
                continue
            if self._profile.decoder != "pillow" and sample.header.suits_device:
                for_device.append(sample)
            else:
                for_pillow.append(sample)

        futures = self._hardware.start(decode_on_cpu, for_pillow)
        try:
            self._decode_on_device(for_device)
        finally:
            with self._hardware.host_work("decode"):
                wait(futures)
        for future in futures:
            future.result()

    def _decode_on_device(self, samples: Sequence[ImageSample]) -> None:
        """A decoder that lacks memory may answer just as if it refused the files, so either halves the batch."""
        while pending := [sample for sample in samples if sample.needs_decoding]:
            batch = pending[: self._limit.images]
            if self._try_on_device(batch):
                self._limit.note_success()
                continue
            self._limit.note_failure(len(batch))
            release_device_cache()
            if len(batch) == 1:
                self._leave_to_pillow(batch[0])

    def _try_on_device(self, batch: Sequence[ImageSample]) -> bool:
        """Whether every image was decoded. A single one that is known not to fit raises that error."""
        from raypad._images.device_decode import decode_on_device

        try:
            decode_on_device(batch, self._profile.decoder, self._profile.device, self._hardware)
        except Exception as error:
            exit_if_device_is_lost(error)
            if len(batch) == 1 and is_allocation_failure(error):
                self._limit.note_failure(1)
                raise
        return not any(sample.needs_decoding for sample in batch)

    def _leave_to_pillow(self, sample: ImageSample) -> None:
        """Only once the decoder has shown that it works, and has refused the image again with memory to spare."""
        with self._hardware.setup_turn():
            probe.prove(self._profile)
        if not self._try_on_device([sample]):
            with self._hardware.host_work("decode"):
                decode_on_cpu(sample)
