"""Making a loaded torch network into a scorer that is as quick as the profile allows."""

from pathlib import Path
from typing import Any

import torch
from timm.layers.conv2d_same import Conv2dSame
from timm.layers.conv_bn_act import ConvNormAct
from timm.layers.norm_act import BatchNormAct2d
from timm.models import _efficientnet_blocks as blocks
from timm.models.efficientnet import EfficientNet
from timm.models.mobilenetv3 import MobileNetV3
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from raypad._models.building import with_statistics
from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._models.network import Forward, NetworkScorer, blank_batch, outputs, scores_from
from raypad._models.protocol import Profile
from raypad.method import Method

# Types are matched exactly throughout, since a subclass may do something else with its weights.
_CONVOLUTIONS = (nn.Conv2d, Conv2dSame)

# In each of timm's blocks: each convolution whose output goes to a batch norm and nowhere else.
_NORMS_BY_CONVOLUTION: dict[type, dict[str, str]] = {
    ConvNormAct: {"conv": "bn"},
    EfficientNet: {"conv_stem": "bn1", "conv_head": "bn2"},
    MobileNetV3: {"conv_stem": "bn1"},
    blocks.ConvBnAct: {"conv": "bn1"},
    blocks.DepthwiseSeparableConv: {"conv_dw": "bn1", "conv_pw": "bn2"},
    blocks.InvertedResidual: {"conv_pw": "bn1", "conv_dw": "bn2", "conv_pwl": "bn3"},
    blocks.EdgeResidual: {"conv_exp": "bn1", "conv_pwl": "bn2"},
}


def for_method(
    config: TorchNetworkConfig, method: Method, folder: Path, profile: Profile, *, is_built_in: bool
) -> NetworkScorer:
    """Only a built-in method is rewritten for speed: a user's own may use its layers in any way."""
    half = profile.precision == "float16"
    method.eval()
    if is_built_in:
        fold_batch_norms(method)
    method.to(profile.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if is_built_in and half:
        cast_weights_once(method, blank_batch(1, config, profile.device))
    forward = _compiled(method, config, profile) if profile.compiled else method

    def score(images: torch.Tensor) -> torch.Tensor:
        logits = outputs(forward, images, half=half)
        return method.score(logits) if config.classes else scores_from(logits, config)

    return NetworkScorer(with_statistics(config), folder, profile, score)


@torch.no_grad()
def fold_batch_norms(network: nn.Module) -> None:
    """Once trained, a batch norm only scales and shifts, which the convolution before it can do at no cost."""
    for block in list(network.modules()):
        for convolution_name, norm_name in _NORMS_BY_CONVOLUTION.get(type(block), {}).items():
            convolution = getattr(block, convolution_name, None)
            norm = getattr(block, norm_name, None)
            if type(convolution) in _CONVOLUTIONS and type(norm) is BatchNormAct2d and norm.running_mean is not None:
                _fold(convolution, norm)
                setattr(block, norm_name, norm.act)


def _fold(convolution: Any, norm: Any) -> None:
    convolution.weight, convolution.bias = fuse_conv_bn_weights(
        conv_w=convolution.weight,
        conv_b=convolution.bias,
        bn_rm=norm.running_mean,
        bn_rv=norm.running_var,
        bn_eps=norm.eps,
        bn_w=norm.weight,
        bn_b=norm.bias,
    )


@torch.no_grad()
def cast_weights_once(network: nn.Module, example: torch.Tensor) -> None:
    """Keep in float16 the weights that autocast would cast again for every batch. No score changes.

    `.half()` would save a few more operations, but it can overflow in norms and sums, and float16 logits tie.
    The example shows which layers run under autocast, and which the network keeps in float32.
    """
    in_half: set[nn.Module] = set()
    in_full: set[nn.Module] = set()

    def note(layer: nn.Module, _: object) -> None:
        if torch.is_autocast_enabled(example.device.type):
            in_half.add(layer)
        else:
            in_full.add(layer)

    layers = [layer for layer in network.modules() if type(layer) in (*_CONVOLUTIONS, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    outputs(network, example, half=True)
    for hook in hooks:
        hook.remove()
    for layer in in_half - in_full:
        layer.half()


@torch.inference_mode()
def _compiled(method: Method, config: TorchNetworkConfig, profile: Profile) -> Forward:
    """It is compiled now, under the start's time limit, and for one shape: a short batch is padded."""
    batch_size = config.batch_size or config.default_batch_size(profile)
    padded = blank_batch(batch_size, config, profile.device)
    compiled = torch.compile(method, dynamic=False)

    def forward(images: torch.Tensor) -> torch.Tensor:
        answers = []
        for part in images.split(batch_size):
            padded[: len(part)] = part
            answers.append(compiled(padded)[: len(part)])
        return torch.cat(answers)

    outputs(forward, padded.clone(), half=profile.precision == "float16")
    return forward
