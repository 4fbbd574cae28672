"""Running an exported network with ONNX Runtime, on the profile's device and nowhere else."""

from pathlib import Path
from typing import Any

import numpy as np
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


def run_session(session: Any, images: torch.Tensor) -> torch.Tensor:
    """The first output for a float32 batch, in main memory, with a row for each image.

    ONNX Runtime reads the batch where it lies, so on a GPU the images are never copied to the host and back.
    """
    (model_input,) = session.get_inputs()
    output_name = session.get_outputs()[0].name
    images = images.contiguous()
    torch.get_device_module(images.device).synchronize()  # ONNX Runtime works on a stream of its own.
    takes_single_images = model_input.shape[0] == 1
    answers = []
    for part in images.split(1 if takes_single_images else len(images)):
        binding = session.io_binding()
        binding.bind_input(
            model_input.name,
            device_type=part.device.type,
            device_id=part.device.index or 0,
            element_type=np.uint8 if part.dtype == torch.uint8 else np.float32,
            shape=tuple(part.shape),
            buffer_ptr=part.data_ptr(),
        )
        binding.bind_output(output_name)
        session.run_with_iobinding(binding)
        (answer,) = binding.copy_outputs_to_cpu()
        answers.append(answer.reshape(len(part), -1))
    return torch.from_numpy(np.concatenate(answers))
