"""Low-rank adapters from peft, which a backbone has only while it trains."""

import copy
from typing import Any

import torch

from raypad._models.methods.lora import Lora
from raypad._training.tasks import Weights
from raypad.errors import InputError

_RANK = 16


def with_adapters(method: Lora, seed: int) -> Lora:
    """A copy whose backbone is frozen, with an adapter beside each of its linear layers."""
    try:
        import peft
    except ImportError:
        raise InputError("The method lora needs peft. In raypad's folder, run: pip install '.[lora]'") from None

    layers = [name for name, layer in method.backbone.named_modules() if isinstance(layer, torch.nn.Linear)]
    if not layers:
        raise InputError("The method lora needs linear layers to adapt. Give a transformer as --architecture.")
    adapted = copy.deepcopy(method)
    torch.manual_seed(seed)
    config = peft.LoraConfig(r=_RANK, lora_alpha=_RANK, target_modules=layers)
    adapted.backbone = peft.get_peft_model(adapted.backbone, config)
    return adapted


def merged(adapted: Lora, weights: Weights) -> Weights:
    """The weights of the method without adapters that computes the same."""
    plain: Any = copy.deepcopy(adapted).cpu()
    plain.load_state_dict(weights)
    plain.backbone = plain.backbone.merge_and_unload()
    return dict(plain.state_dict())
