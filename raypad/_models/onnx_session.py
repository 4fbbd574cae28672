"""Running an exported network with ONNX Runtime, on the profile's device and nowhere else."""

from pathlib import Path
from typing import Any

import onnxruntime
import torch

from raypad._models.protocol import Profile


def open_session(path: Path | str, profile: Profile) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    provider = "CPUExecutionProvider"
    provider_options = {}
    if profile.device == "cuda":
        provider = "CUDAExecutionProvider"
        # By default ONNX Runtime's float32 is TF32, which keeps no more digits than float16.
        provider_options["use_tf32"] = "0" if profile.precision == "float32" else "1"
    session = onnxruntime.InferenceSession(path, settings, providers=[(provider, provider_options)])
    if provider not in session.get_providers():
        raise RuntimeError("onnxruntime cannot use the GPU: install onnxruntime-gpu, or give --device cpu")
    session.disable_fallback()  # After a fault on the GPU it would quietly go on with the CPU.
    return session
