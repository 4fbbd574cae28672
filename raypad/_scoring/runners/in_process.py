"""Decoding and scoring in this process: in a worker for trusted models, or in a supervised child."""

import gc
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

from raypad._images.finders import named_finder
from raypad._images.perturbations import Steps, perturbed
from raypad._images.samples import ImageSample
from raypad._models.aligning_config import AligningConfig
from raypad._models.programs import BatchError, StartError
from raypad._models.protocol import ModelConfig, Outcome, Profile, Scorer
from raypad._models.staged_scorer import StagedScorer
from raypad._runtime.failures import FailureKind
from raypad._runtime.memory import is_allocation_failure, release_device_cache
from raypad._scoring import probe
from raypad._scoring.runners.attempts import bisect, one_line
from raypad._scoring.runners.batch_decoder import BatchDecoder
from raypad._scoring.runners.batch_limit import BatchLimit
from raypad._scoring.runners.device_faults import exit_after_device_fault, exit_if_device_is_lost
from raypad._scoring.runners.shared_hardware import SharedHardware
from raypad._scoring.stopwatch import Stopwatch
from raypad._store.fingerprints import Limits
from raypad.errors import InputError


class _NoMemoryError(Exception):
    """A batch did not fit. The message is the allocation's own error."""


@dataclass(frozen=True)
class _ModelState:
    """What the engine keeps for each scorer."""

    profile: Profile
    limit: BatchLimit = field(default_factory=BatchLimit)


class Engine:
    """Models that share decoded images. One thread at a time uses the device, while others read, decode and crop.

    A fault is blamed on a model or an image only if the machine then passes the probe. If it does not, every method
    raises MachineError. A model that overruns its `limits`, or causes a fault on the GPU, ends the whole process.
    """

    def __init__(self, threads: int, limits: Limits | None) -> None:
        self.stopwatch = Stopwatch()
        self._hardware = SharedHardware(threads, limits, self.stopwatch)
        self._decoders: dict[Profile, BatchDecoder] = {}
        self._models: WeakKeyDictionary[Scorer, _ModelState] = WeakKeyDictionary()
        self._proven: set[tuple[Profile, str]] = set()
        self._finder_names: frozenset[str] = frozenset()

    def load(self, config: ModelConfig, folder: Path, profile: Profile) -> Scorer:
        """Raises StartError for a model that does not load on a sound machine."""
        with self._hardware.setup_turn():
            if (profile, config.kind) not in self._proven:
                probe.prove(profile, config.kind)
                self._proven.add((profile, config.kind))
            scorer = _load_or_blame(config, folder, profile)
        self._models[scorer] = _ModelState(profile)
        if isinstance(config, AligningConfig) and config.finder_name:
            self._finder_names |= {config.finder_name}
        return scorer

    def decode(self, samples: Sequence[ImageSample], profile: Profile) -> None:
        """Images that memory does not hold together are left undecoded, and `score` takes them in smaller batches."""
        with suppress(_NoMemoryError):
            self._decode_all(samples, profile)
        for name in self._finder_names:
            self._find_cards([sample for sample in samples if sample.pixels is not None], name, profile)

    def perturb(self, samples: Sequence[ImageSample], steps: Steps) -> list[ImageSample]:
        """Decoded samples of these after the steps. The originals are decoded only if `decode` has not had them."""
        with self._hardware.host_work("decode"):
            return self._hardware.in_parallel(partial(perturbed, steps=steps), samples)

    def score(self, scorer: Scorer, samples: Sequence[ImageSample], batch_size: int) -> list[Outcome]:
        """Of images that `decode` has had. Batches shrink where memory is short."""
        model = self._models.setdefault(scorer, _ModelState(Profile.reference("cpu")))
        outcomes: list[Outcome] = []
        while len(outcomes) < len(samples):
            first = len(outcomes)
            batch = samples[first : first + min(batch_size, model.limit.images)]
            try:
                outcomes += bisect(partial(self._attempt, scorer), batch)
            except _NoMemoryError:
                model.limit.note_failure(len(batch))
            else:
                model.limit.note_success()
                continue
            # Out here the error is gone, and with it the tensors that its traceback held.
            release_device_cache()
            if len(batch) == 1:
                outcomes.append(self._last_attempt(scorer, batch[0], samples))
        return [
            Outcome(failure=sample.failure) if sample.failure else outcome._replace(decoder=sample.decoder)
            for sample, outcome in zip(samples, outcomes, strict=True)
        ]

    def _decode_all(self, samples: Sequence[ImageSample], profile: Profile) -> None:
        decoder = self._decoders.setdefault(profile, BatchDecoder(profile, self._hardware))
        try:
            decoder.decode(samples)
        except Exception as error:
            # Also where the decoder's probe found no room: the images that are decoded so far may be what fills it.
            if is_allocation_failure(error):
                raise _NoMemoryError(one_line(error)) from None
            raise

    def _find_cards(self, samples: Sequence[ImageSample], finder_name: str, profile: Profile) -> None:
        """Ahead of the models, whose batches may be too small to keep the CPU's threads busy."""
        from raypad._images.aligning import find_cards

        try:
            find_cards(samples, named_finder(finder_name, profile.device), self._hardware)
        except Exception as error:  # Any other fault is met again when the images are scored, and dealt with there.
            exit_if_device_is_lost(error)

    def _last_attempt(self, scorer: Scorer, sample: ImageSample, neighbours: Sequence[ImageSample]) -> Outcome:
        """For an image that did not fit even alone. It gets all the memory that its neighbours held."""
        for neighbour in neighbours:
            if neighbour is not sample and neighbour.decoder:
                neighbour.drop_pixels()
        _free_memory()
        try:
            return bisect(partial(self._attempt, scorer), [sample])[0]
        except _NoMemoryError as error:
            reason = FailureKind.OUT_OF_MEMORY.reason(str(error))
        if sample.decoder:
            sample.drop_pixels()  # If the image itself fills the memory, that is not the machine's fault.
        _free_memory()
        profile = self._models[scorer].profile
        with self._hardware.setup_turn():
            probe.prove(profile)
        if profile.compiled:
            self._require_room_for_compiled_batch(scorer)
        return Outcome(failure=reason)

    def _require_room_for_compiled_batch(self, scorer: Scorer) -> None:
        """A compiled model pads every batch to one size, so a single image needs as much memory as a full batch."""
        try:
            bisect(partial(self._attempt, scorer), [ImageSample(probe.known_jpeg())])
        except _NoMemoryError as error:
            fault = f"has no room for a compiled model's batch, which cannot shrink ({error})"
            raise probe.MachineError.on_this_node(fault, "Lower --batch-size.") from None

    def _attempt(self, scorer: Scorer, samples: Sequence[ImageSample]) -> list[Outcome]:
        """Raises _NoMemoryError for a batch that does not fit, and BatchError for one that the model fails on."""
        profile = self._models[scorer].profile
        if any(sample.needs_decoding for sample in samples):
            self._decode_all(samples, profile)
        try:
            outcomes = iter(self._run(scorer, [sample for sample in samples if not sample.failure]))
        except (Exception, SystemExit) as error:
            if is_allocation_failure(error):
                raise _NoMemoryError(one_line(error)) from None
            exit_if_device_is_lost(error)
            reason = FailureKind.MODEL_ERROR.reason(one_line(error))
        else:
            return [Outcome(failure=sample.failure) if sample.failure else next(outcomes) for sample in samples]
        if len(samples) == 1 and profile.device == "cuda":
            self._require_working_gpu()
        raise BatchError(reason)

    def _run(self, scorer: Scorer, samples: Sequence[ImageSample]) -> list[Outcome]:
        if not samples:
            return []
        started = self._hardware.seconds_worked
        if isinstance(scorer, StagedScorer):
            run = partial(scorer.run, scorer.prepare(samples, self._hardware))
        else:
            run = partial(scorer, samples)
        with self._hardware.device_turn("model", len(samples)):
            outcomes = run()
        seconds_per_image = (self._hardware.seconds_worked - started) / len(samples)
        return [outcome._replace(seconds=seconds_per_image) for outcome in outcomes]

    def _require_working_gpu(self) -> None:
        """cuBLAS, cuDNN and ONNX Runtime report a fault on the GPU as a plain error, like any of a model's own."""
        release_device_cache()
        with self._hardware.setup_turn():
            try:
                probe.prove_gpu()
            except probe.MachineError as error:
                exit_after_device_fault(error)


def _load_or_blame(config: ModelConfig, folder: Path, profile: Profile) -> Scorer:
    try:
        return config.load(folder, profile)
    except (Exception, SystemExit) as error:
        sentences = str(error) if isinstance(error, InputError) else one_line(error)
        message = sentences.replace(f"{folder}/", "")
        log = traceback.format_exc()
    _free_memory()
    probe.prove(profile, config.kind)
    raise StartError(message, log)


def _free_memory() -> None:
    gc.collect()
    release_device_cache()
