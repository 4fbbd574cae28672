"""Telling a machine's fault from an image's or a model's, by work that succeeds on any sound machine.

Each `prove` function raises MachineError, and nothing else, where the machine fails. The caller must keep other work
off the device meanwhile.
"""

import io
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple, Self

import numpy as np
import psutil
from PIL import Image

from raypad._images.decode import Pixels, decode
from raypad._models.protocol import Profile
from raypad._runtime.memory import is_allocation_failure
from raypad._scoring.runners.attempts import one_line
from raypad.errors import RunError

# About what one ordinary photo needs. A machine with less to spare would fail sound images.
_HOST_BYTES = 64 << 20
_DEVICE_BYTES = 256 << 20

# In levels of 255. Decoders round and upsample colour differently, which moves a smooth picture by a level or two.
_MOST_MEAN_DIFFERENCE = 3
_MOST_DIFFERENCE = 32

_HOST_MEMORY_REMEDY = "Give the node more memory, or lower --actors or --models-at-once."
_DEVICE_MEMORY_REMEDY = "Raise --gpus-per-actor, lower --models-at-once, or stop whatever else is using the GPU."
_DRIVER_REMEDY = (
    "Check with nvidia-smi that the GPU is healthy and its driver suits torch's CUDA, or give --device cpu."
)
_DECODER_REMEDIES = {
    "pillow": "Install Pillow again on every node.",
    "torchvision": "Install a torchvision that was built for this torch and CUDA, or give --mode reference.",
    "nvimgcodec": (
        "Install raypad[gpu] on every node, and in a container set NVIDIA_DRIVER_CAPABILITIES=compute,utility,video. "
        "Or give --decoder torchvision."
    ),
}
_ONNX_REMEDIES = {
    "cpu": "Install raypad with the extra [onnx] on every node.",
    "cuda": "Install an onnxruntime-gpu that suits torch's CUDA in place of onnxruntime, or give --device cpu.",
}


class MachineError(RunError):
    """A node cannot do the run's work. No image and no model is to blame, so nothing is stored as a failure."""

    @classmethod
    def on_this_node(cls, fault: str, remedy: str) -> Self:
        """`fault` continues the sentence "The node NAME ..."."""
        return cls(f"The node {socket.gethostname()} {fault}. {remedy}")


class PixelDifference(NamedTuple):
    """Between two decodings of a picture, in levels of 255."""

    largest: int
    mean: float


def prove(profile: Profile, model_kind: str | None = None) -> None:
    """That this process can score in this profile. For CPUs and Pillow it imports no torch, unless the kind is onnx."""
    prove_host_memory()
    if profile.device == "cuda":
        prove_gpu()
    prove_decoder(profile)
    if model_kind == "onnx":
        prove_onnx_runtime(profile.device)
    if model_kind == "transformers" and not find_spec("transformers"):
        remedy = "Install raypad with the extra [transformers] on every node."
        raise MachineError.on_this_node("lacks the library transformers", remedy)


def prove_host_memory() -> None:
    with _as_machine_fault("has no main memory to spare", _HOST_MEMORY_REMEDY):
        np.empty(_HOST_BYTES, np.uint8)
        # Linux promises memory that it does not have, so the allocation alone shows little.
        available = psutil.virtual_memory().available
        if available < _HOST_BYTES:
            raise MemoryError(f"{available >> 20} MB are available")


def prove_gpu() -> str:
    """That the GPU has memory to spare, and that cuBLAS and cuDNN give right answers. Returns the GPU's name."""
    with _as_machine_fault("cannot compute on its GPU", _DRIVER_REMEDY, if_full=_DEVICE_MEMORY_REMEDY):
        import torch

        torch.empty(_DEVICE_BYTES, dtype=torch.uint8, device="cuda")
        torch.cuda.empty_cache()  # Or torch would keep that block from the decoder and the other actors.

        ones = torch.ones(1, 8, 16, 16, device="cuda")
        product = ones[0, 0] @ ones[0, 0]
        convolved = torch.nn.functional.conv2d(ones, torch.ones(8, 8, 3, 3, device="cuda"))
        answers = torch.stack([product.mean(), convolved.mean()]).tolist()
        expected = [16, 8 * 3 * 3]
        if not np.allclose(answers, expected, rtol=0.01):
            raise ArithmeticError(f"a product and a convolution gave {answers}, not {expected}")
        return torch.cuda.get_device_name()


def prove_decoder(profile: Profile) -> PixelDifference:
    """That the profile's decoder reads a sound JPEG as Pillow does. Pillow itself is held to the original picture."""
    fault = f"cannot decode a sound JPEG with {profile.decoder}"
    if_full = _HOST_MEMORY_REMEDY if profile.decoder == "pillow" else _DEVICE_MEMORY_REMEDY
    with _as_machine_fault(fault, _DECODER_REMEDIES[profile.decoder], if_full=if_full):
        jpeg = known_jpeg()
        by_pillow = decode(jpeg)
        if profile.decoder == "pillow":
            _require_alike(by_pillow, np.asarray(_known_picture()))
            return PixelDifference(largest=0, mean=0)
        return _require_alike(_decode_on_device(jpeg, profile), by_pillow)


def prove_onnx_runtime(device: str) -> None:
    """That ONNX Runtime is installed and runs one of its own examples on this device."""
    with _as_machine_fault(f"cannot run ONNX models on {device}", _ONNX_REMEDIES[device]):
        from onnxruntime import datasets

        from raypad._models.onnx_session import open_session

        session = open_session(datasets.get_example("sigmoid.onnx"), Profile.reference(device))  # type: ignore[arg-type]
        (model_input,) = session.get_inputs()
        session.run(None, {model_input.name: np.zeros(model_input.shape, np.float32)})


@contextmanager
def _as_machine_fault(fault: str, remedy: str, *, if_full: str | None = None) -> Iterator[None]:
    """`if_full` is the remedy where the error is a failed allocation."""
    try:
        yield
    except Exception as error:
        if if_full and is_allocation_failure(error):
            remedy = if_full
        raise MachineError.on_this_node(f"{fault} ({one_line(error)})", remedy) from None


@cache
def _known_picture() -> Image.Image:
    """Smooth ramps that differ in each channel, so that swapped channels or axes show."""
    down = Image.linear_gradient("L")
    across = down.transpose(Image.Transpose.ROTATE_90)
    return Image.merge("RGB", [down, across, Image.radial_gradient("L")]).crop((0, 0, 256, 192))


@cache
def known_jpeg() -> bytes:
    """A small image that every decoder and model should take."""
    jpeg = io.BytesIO()
    _known_picture().save(jpeg, "JPEG", quality=95)
    return jpeg.getvalue()


def _decode_on_device(jpeg: bytes, profile: Profile) -> Pixels:
    import torch

    from raypad._images import jpeg_decoders

    decoder = jpeg_decoders.jpeg_decoder(profile.decoder, profile.device)
    synchronize = torch.get_device_module(profile.device).synchronize
    synchronize()
    (pixels,) = decoder.decode([decoder.wrap(memoryview(jpeg))])
    synchronize()
    if pixels is None:
        raise ValueError("it gave no picture")
    return pixels.contiguous().cpu().numpy()


def _require_alike(decoded: Pixels, expected: Pixels) -> PixelDifference:
    if decoded.shape != expected.shape:
        raise ValueError(f"the picture has the shape {decoded.shape}, not {expected.shape}")
    differences = np.abs(decoded.astype(np.int16) - expected)
    difference = PixelDifference(largest=int(differences.max()), mean=float(differences.mean()))
    if difference.largest > _MOST_DIFFERENCE or difference.mean > _MOST_MEAN_DIFFERENCE:
        raise ValueError(
            f"pixels are off by up to {difference.largest} levels, and by {difference.mean:.1f} on average"
        )
    return difference
