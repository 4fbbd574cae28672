"""Loading a classifier with transformers, from its folder alone."""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from raypad._models.image_processors import keys_of_colours, keys_of_shape
from raypad._models.kinds.transformers import TransformersConfig
from raypad._models.network import blank_batch
from raypad._models.scoring_network import ScoringNetwork
from raypad._models.weights import require_fit
from raypad.errors import InputError

_FROM_FOLDER_ALONE = {"local_files_only": True, "trust_remote_code": False}


def with_processor_keys(config: TransformersConfig, folder: Path) -> tuple[TransformersConfig, bool]:
    """The config with what its image processor decides filled in, and whether that gives the channels as BGR."""
    transformers.logging.set_verbosity_error()
    if not config.processor:
        return config, False
    location = (folder / config.processor).parent
    processor = transformers.AutoImageProcessor.from_pretrained(location, **_FROM_FOLDER_ALONE)
    is_bgr = bool(getattr(processor, "do_flip_channel_order", False))
    keys = keys_of_colours(processor, is_bgr=is_bgr)
    if "size" not in config.model_fields_set:
        keys |= keys_of_shape(processor, is_bgr=is_bgr)
    return config.model_copy(update={key: keys[key] for key in keys.keys() - config.model_fields_set}), is_bgr


def open_classifier(config: TransformersConfig, folder: Path) -> ScoringNetwork:
    config, is_bgr = with_processor_keys(config, folder)
    transformers.logging.disable_progress_bar()
    network = ScoringNetwork(_Logits(_load(folder / config.weights), is_bgr=is_bgr).eval(), config)
    try:
        with torch.inference_mode():
            network(blank_batch(1, config, "cpu"))
    except ValueError as error:
        raise InputError(f"The network does not take this input ({error}). Check 'size'.") from None
    return network


def _load(weights: Path) -> Any:
    """transformers would leave whatever does not fit random, with a warning."""
    try:
        classifier, report = transformers.AutoModelForImageClassification.from_pretrained(
            weights.parent,
            dtype=torch.float32,
            use_safetensors="safetensors" in weights.name,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **_FROM_FOLDER_ALONE,
        )
    except SafetensorError:
        raise InputError(f"{weights.name} is damaged. Copy it again.") from None
    require_fit(
        weights.name,
        missing=sorted(report["missing_keys"]),
        unexpected=sorted(report["unexpected_keys"]),
        misshapen=sorted(report["mismatched_keys"]),
    )
    return classifier


class _Logits(torch.nn.Module):
    def __init__(self, classifier: Any, *, is_bgr: bool) -> None:
        super().__init__()
        for name, layer in list(classifier.named_children()):
            if name.endswith("classifier"):
                setattr(classifier, name, _InFloat32(layer))
        self.classifier = classifier
        self._is_bgr = is_bgr

    def forward(self, images: torch.Tensor) -> Any:
        # Several of the library's networks `view` their activations, which fails with the channels last.
        pixels = (images.flip(1) if self._is_bgr else images).contiguous()
        return self.classifier(pixel_values=pixels, return_dict=True).logits


class _InFloat32(torch.nn.Module):
    """float16 logits would tie."""

    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: torch.Tensor) -> Any:
        with torch.autocast(features.device.type, enabled=False):
            return self.layer(features.float())
