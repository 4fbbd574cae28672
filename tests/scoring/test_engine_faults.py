"""Each fault is put where a library would raise it. The engine must blame the image, the model or the machine."""

import os
import pickle
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest

from raypad._images import samples as samples_module
from raypad._images.samples import ImageSample
from raypad._models.kinds.python import PythonConfig
from raypad._models.programs import StartError
from raypad._models.protocol import Outcome, Profile
from raypad._scoring import probe
from raypad._scoring.probe import MachineError
from raypad._scoring.runners.in_process import Engine
from tests.support.data import grey, python_model, write_files

CPU = Profile.reference("cpu")
TORCHVISION = replace(CPU, decoder="torchvision")
CONFIG = PythonConfig(kind="python", entry="net.py:load")

ALLOCATION_FAILURES = {
    "host": MemoryError(),
    "torch on CPUs": RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes."),
    "CUDA": RuntimeError("CUDA error: out of memory"),
    "cuBLAS": RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    "cuDNN": RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    "cuDNN's workspace": RuntimeError("GET was unable to find an engine to execute this computation"),
    "ONNX Runtime": Exception("[ONNXRuntimeError] : 6 : Failed to allocate memory for requested buffer of size 9"),
    "C++": RuntimeError("std::bad_alloc"),
}


class ProcessEnded(BaseException):
    pass


class Model:
    """Its score is an image's grey level. It raises `error` for a batch over `room`, or one with the `huge` level."""

    def __init__(self, error, *, room=64, huge=None):
        self.error = error
        self.room = room
        self.huge = huge
        self.batch_sizes = []

    def __call__(self, samples):
        self.batch_sizes.append(len(samples))
        levels = [level_of(sample) for sample in samples]
        if len(samples) > self.room or self.huge in levels:
            raise self.error
        return [Outcome(level) for level in levels]


def level_of(sample):
    return round(float(sample.array().mean()))


def greys(count, image_format="PNG"):
    return [ImageSample(grey(level, kind=image_format)) for level in range(count)]


def run(engine, scorer, samples, profile=CPU, batch_size=8):
    engine.decode(samples, profile)
    return engine.score(scorer, samples, batch_size)


def scores_of(outcomes):
    return [outcome.score for outcome in outcomes]


def fill_host_memory(monkeypatch):
    """No machine can give the probe this much."""
    monkeypatch.setattr(probe, "_HOST_BYTES", 1 << 60)


@pytest.fixture
def engine():
    return Engine(1, None)


@pytest.fixture
def exits(monkeypatch):
    def end_process(code):
        raise ProcessEnded

    monkeypatch.setattr(os, "_exit", end_process)


@pytest.fixture
def on_decode_jpeg(monkeypatch):
    """Installs a function that sees each batch of files before torchvision's decoder does."""
    from torchvision import io

    decode_jpeg = io.decode_jpeg

    def install(inspect):
        def inspected(files, *options):
            inspect([bytes(file.numpy()) for file in files])
            return decode_jpeg(files, *options)

        monkeypatch.setattr(io, "decode_jpeg", inspected)

    return install


@pytest.mark.parametrize("error", ALLOCATION_FAILURES.values(), ids=ALLOCATION_FAILURES)
def test_a_failed_allocation_halves_the_batch_and_fails_no_image(engine, error):
    model = Model(error, room=3)
    for _ in range(2):
        assert scores_of(run(engine, model, greys(8))) == list(range(8))
    assert model.batch_sizes == [8, 4] + [2] * 8


@pytest.mark.slow
def test_torchs_own_errors_for_a_full_gpu_halve_the_batch(engine, exits):
    import torch

    for error in (torch.OutOfMemoryError(), torch.AcceleratorError("CUDA error: out of memory")):
        model = Model(error, room=3)
        assert scores_of(run(engine, model, greys(8))) == list(range(8))
        assert model.batch_sizes == [8, 4, 2, 2, 2, 2]


def test_batches_grow_again_once_there_is_room(engine):
    model = Model(MemoryError(), room=2)
    run(engine, model, greys(8))
    model.room = 8
    run(engine, model, greys(250))
    assert model.batch_sizes[-2] == 8


def test_one_huge_image_fails_alone_and_leaves_the_batches_whole(engine):
    model = Model(MemoryError("no room"), huge=3)
    outcomes = run(engine, model, greys(21))
    assert scores_of(outcomes) == [None if level == 3 else level for level in range(21)]
    assert outcomes[3].failure == "out of memory: MemoryError: no room"
    assert model.batch_sizes[-2:] == [8, 8]


def test_a_model_that_never_fits_on_a_sound_machine_fails_its_images_and_stops_nothing(engine):
    outcomes = run(engine, Model(MemoryError(), room=0), greys(2))
    assert [outcome.failure.partition(":")[0] for outcome in outcomes] == ["out of memory"] * 2


def test_a_full_host_stops_the_run_and_names_the_node(engine, monkeypatch):
    fill_host_memory(monkeypatch)
    with pytest.raises(MachineError, match=f"The node {socket.gethostname()} has no main memory") as raised:
        run(engine, Model(MemoryError(), room=0), greys(4))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert type(copy) is MachineError
    assert str(copy) == str(raised.value)


def test_a_host_that_only_promises_memory_fails_the_probe(monkeypatch):
    nearly_full = psutil.virtual_memory()._replace(available=1 << 20)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: nearly_full)
    with pytest.raises(MachineError, match="1 MB are available"):
        probe.prove_host_memory()


class TestACompiledModel:
    PROFILE = replace(CPU, compiled=True)

    def test_whose_batch_does_not_fit_stops_the_run(self, engine, tmp_path):
        scorer = engine.load(CONFIG, python_model(tmp_path, "raise MemoryError"), self.PROFILE)
        with pytest.raises(MachineError, match="Lower --batch-size"):
            run(engine, scorer, greys(2), self.PROFILE)

    def test_fails_a_huge_image_alone(self, engine, tmp_path):
        folder = python_model(tmp_path, "if level == 1: raise MemoryError\nreturn level")
        scorer = engine.load(CONFIG, folder, self.PROFILE)
        assert scores_of(run(engine, scorer, greys(3), self.PROFILE)) == [0, None, 2]


def test_images_that_do_not_fit_in_memory_together_are_all_scored(engine, monkeypatch):
    samples = greys(8)
    decode = samples_module.decode

    def decode_while_there_is_room(data):
        if sum(sample.pixels is not None for sample in samples) >= 3:
            raise MemoryError
        return decode(data)

    monkeypatch.setattr(samples_module, "decode", decode_while_there_is_room)
    engine.decode(samples, CPU)
    for _ in range(2):  # The second model finds some pixels dropped.
        assert scores_of(engine.score(Model(None), samples, 8)) == list(range(8))


def test_an_image_too_large_to_decode_fails_alone(engine, monkeypatch):
    samples = greys(4)
    decode = samples_module.decode

    def decode_all_but_one(data):
        if data == samples[1].data:
            raise MemoryError
        return decode(data)

    monkeypatch.setattr(samples_module, "decode", decode_all_but_one)
    outcomes = run(engine, Model(None), samples)
    assert scores_of(outcomes) == [0, None, 2, 3]
    assert outcomes[1].failure.startswith("out of memory")


@pytest.mark.slow
def test_an_image_too_large_to_search_fails_alone(engine, monkeypatch, tmp_path):
    from raypad._images import edge_finder
    from raypad._models.network import NetworkScorer
    from raypad._models.network_config import NetworkConfig

    def find_card(small):
        if small.mean() == 1:
            raise MemoryError

    class BrightnessConfig(NetworkConfig):
        def load(self, folder, profile):
            return NetworkScorer(self, folder, profile, lambda batch: 255 * batch.mean(dim=(1, 2, 3)))

    monkeypatch.setattr(edge_finder, "find_card", find_card)
    scorer = engine.load(BrightnessConfig(kind="brightness", weights="", size=8, align=True), tmp_path, CPU)
    outcomes = run(engine, scorer, greys(4))
    assert scores_of(outcomes) == pytest.approx([0, None, 2, 3])
    assert outcomes[1].failure.startswith("out of memory")


def test_a_model_that_does_not_load_on_a_sound_machine_is_to_blame(engine, tmp_path):
    write_files(tmp_path, {"net.py": "raise MemoryError('I want it all')"})
    with pytest.raises(StartError, match="I want it all"):
        engine.load(CONFIG, tmp_path, CPU)


def test_a_load_that_fails_with_the_machine_is_the_machines_fault(engine, tmp_path, monkeypatch):
    engine.load(CONFIG, python_model(tmp_path / "sound"), CPU)
    fill_host_memory(monkeypatch)
    with pytest.raises(MachineError):
        engine.load(CONFIG, write_files(tmp_path / "unlucky", {"net.py": "raise MemoryError"}), CPU)


def test_the_probe_for_cpus_and_pillow_imports_no_torch():
    code = "import sys; from raypad._scoring.probe import *; prove(Profile.reference('cpu')); print(*sys.modules)"
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.slow
class TestTheDevicesDecoder:
    def test_a_node_without_it_says_so_before_any_model_loads(self, engine, tmp_path, monkeypatch):
        from raypad._images import jpeg_decoders

        monkeypatch.setitem(sys.modules, "nvidia", None)
        monkeypatch.setattr(jpeg_decoders, "jpeg_decoder", jpeg_decoders.jpeg_decoder.__wrapped__)
        with pytest.raises(MachineError, match="--decoder torchvision"):
            engine.load(CONFIG, python_model(tmp_path), replace(CPU, decoder="nvimgcodec"))

    def test_one_that_gives_wrong_pixels_fails_the_probe(self, monkeypatch):
        from torchvision import io

        assert probe.prove_decoder(TORCHVISION).largest <= 2
        decode_jpeg = io.decode_jpeg
        monkeypatch.setattr(io, "decode_jpeg", lambda *given: [planes.flip(0) for planes in decode_jpeg(*given)])
        with pytest.raises(MachineError, match="pixels are off"):
            probe.prove_decoder(TORCHVISION)

    def test_one_that_raises_for_everything_does_not_become_pillow(self, engine, on_decode_jpeg):
        def fail(files):
            raise RuntimeError("Failed to decode batch: 6")

        on_decode_jpeg(fail)
        samples = greys(4, "JPEG")
        with pytest.raises(MachineError, match=r"cannot decode a sound JPEG with torchvision.*batch: 6"):
            engine.decode(samples, TORCHVISION)
        assert all(sample.needs_decoding for sample in samples)

    def test_one_that_answers_none_for_everything_does_not_become_pillow(self, engine, monkeypatch):
        from raypad._images.jpeg_decoders import TorchvisionDecoder

        monkeypatch.setattr(TorchvisionDecoder, "decode", lambda self, files: [None] * len(files))
        with pytest.raises(MachineError, match="it gave no picture"):
            engine.decode(greys(4, "JPEG"), TORCHVISION)

    def test_one_that_answers_none_while_its_own_pictures_fill_the_gpu_gets_room(self, engine, monkeypatch, tmp_path):
        from raypad._images.jpeg_decoders import TorchvisionDecoder

        samples = greys(8, "JPEG")
        scorer = engine.load(CONFIG, python_model(tmp_path), TORCHVISION)
        decode = TorchvisionDecoder.decode

        def room():
            return 3 - sum(sample.pixels is not None for sample in samples)

        def decode_what_fits(self, files):
            return decode(self, files) if len(files) <= room() else [None] * len(files)

        def prove_memory():
            if not room():
                raise MachineError("out of memory")

        monkeypatch.setattr(TorchvisionDecoder, "decode", decode_what_fits)
        monkeypatch.setattr(probe, "prove_host_memory", prove_memory)
        outcomes = run(engine, scorer, samples, TORCHVISION)
        assert scores_of(outcomes) == list(range(8))
        assert {outcome.decoder for outcome in outcomes} == {"torchvision"}

    def test_only_the_image_that_it_refuses_goes_to_pillow(self, engine, on_decode_jpeg):
        samples = [ImageSample(grey(level, kind="JPEG")) for level in (0, 50, 100, 150)]

        def refuse_one(files):
            if samples[2].data in files:
                raise RuntimeError("Failed to decode batch: 4")

        on_decode_jpeg(refuse_one)
        outcomes = run(engine, Model(None), samples, TORCHVISION)
        assert scores_of(outcomes) == [0, 50, 100, 150]
        assert [outcome.decoder for outcome in outcomes] == ["torchvision", "torchvision", "pillow", "torchvision"]

    @pytest.mark.parametrize("message", ["Error while decoding JPEG images: CUDA out of memory.", "unexplained"])
    def test_a_batch_that_is_too_large_for_it_is_halved(self, engine, on_decode_jpeg, message):
        batch_sizes = []

        def hold_three(files):
            batch_sizes.append(len(files))
            if len(files) > 3:
                raise RuntimeError(message)

        on_decode_jpeg(hold_three)
        samples = greys(8, "JPEG")
        engine.decode(samples, TORCHVISION)
        assert {sample.decoder for sample in samples} == {"torchvision"}
        assert batch_sizes == [8, 4, 2, 2, 2, 2]

    def test_an_image_too_large_for_it_fails_alone(self, engine, on_decode_jpeg, tmp_path):
        samples = [ImageSample(grey(level, kind="JPEG")) for level in (0, 50, 100)]

        def lack_memory_for_one(files):
            if samples[1].data in files:
                raise RuntimeError("Failed to decode batch: 5")

        on_decode_jpeg(lack_memory_for_one)
        outcomes = run(engine, engine.load(CONFIG, python_model(tmp_path), TORCHVISION), samples, TORCHVISION)
        assert scores_of(outcomes) == [0, None, 100]
        assert outcomes[1].failure.startswith("out of memory")
        assert outcomes[2].decoder == "torchvision"


@pytest.mark.slow
class TestTheGpu:
    PROFILE = Profile.reference("cuda")

    @pytest.fixture(autouse=True)
    def gpu(self):
        from tests.support.fake_cuda import fake_cuda

        with fake_cuda():
            yield

    @staticmethod
    def break_convolutions(monkeypatch, message):
        import torch

        def fail(*arguments):
            raise RuntimeError(message)

        monkeypatch.setattr(torch.nn.functional, "conv2d", fail)

    def test_a_bad_driver_is_found_before_any_model_loads(self, engine, tmp_path, monkeypatch):
        self.break_convolutions(monkeypatch, "The NVIDIA driver on your system is too old")
        with pytest.raises(MachineError, match=r"cannot compute on its GPU.*too old.*nvidia-smi"):
            engine.load(CONFIG, python_model(tmp_path), self.PROFILE)

    def test_wrong_answers_fail_the_probe(self, monkeypatch):
        import torch

        monkeypatch.setattr(torch.nn.functional, "conv2d", lambda images, weights: images * np.nan)
        with pytest.raises(MachineError, match="nan"):
            probe.prove_gpu()

    def test_a_full_one_stops_the_run(self, engine, tmp_path, monkeypatch):
        folder = python_model(tmp_path, "raise RuntimeError('CUDA out of memory')")
        scorer = engine.load(CONFIG, folder, self.PROFILE)
        self.break_convolutions(monkeypatch, "cuDNN error: CUDNN_STATUS_ALLOC_FAILED")
        with pytest.raises(MachineError, match="--gpus-per-actor"):
            run(engine, scorer, greys(4), self.PROFILE)

    def test_a_models_own_error_fails_its_image(self, engine, tmp_path, exits):
        scorer = engine.load(CONFIG, python_model(tmp_path, "return 1 / level"), self.PROFILE)
        outcomes = run(engine, scorer, greys(3), self.PROFILE)
        assert scores_of(outcomes) == [None, 1, 0.5]
        assert outcomes[0].failure.startswith("model error: ZeroDivisionError")

    def test_a_plain_error_that_leaves_it_unusable_ends_the_process(self, engine, tmp_path, monkeypatch, exits):
        folder = python_model(tmp_path, "raise RuntimeError('CUBLAS_STATUS_EXECUTION_FAILED')")
        scorer = engine.load(CONFIG, folder, self.PROFILE)
        self.break_convolutions(monkeypatch, "an illegal memory access was encountered")
        with pytest.raises(ProcessEnded):
            run(engine, scorer, greys(2), self.PROFILE)

    def test_a_cuda_fault_ends_the_process(self, engine, exits):
        import torch

        with pytest.raises(ProcessEnded):
            run(engine, Model(torch.AcceleratorError("an illegal memory access"), room=0), greys(2))

    def test_a_node_without_onnx_runtime_is_not_the_models_fault(self, engine, tmp_path, monkeypatch):
        from raypad._models.kinds.onnx import OnnxConfig

        monkeypatch.setitem(sys.modules, "onnxruntime", None)
        with pytest.raises(MachineError, match="onnxruntime-gpu"):
            engine.load(OnnxConfig(kind="onnx"), tmp_path, self.PROFILE)
