"""Reading a file of weights."""

import re
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
_WRAPPER_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Tensors by name, without the prefixes that DistributedDataParallel and torch.compile add."""
    state = safetensors.torch.load_file(path) if path.suffix == ".safetensors" else _read_checkpoint(path)
    return {_WRAPPER_PREFIXES.sub("", name): tensor for name, tensor in state.items()}


def _read_checkpoint(path: Path) -> Any:
    """A training script's file may hold the weights under a key, beside the optimiser's state."""
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    for key in _CHECKPOINT_KEYS:
        if key in checkpoint:
            return checkpoint[key]
    return checkpoint
