"""Running a torch classifier: strict loading, and log-odds in float32."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch

from raypad._images.aligning import crop
from raypad._images.photos import Photo
from raypad._models.protocol import Outcome, Profile, Scorer, scored
from raypad._models.timm_kind import Network, TimmModel


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """Tensors by name, without the prefixes that DistributedDataParallel and torch.compile add."""
    if path.suffix == ".safetensors":
        state: Any = safetensors.torch.load_file(path)
    else:
        state = torch.load(path, map_location="cpu", weights_only=True)
        state = next((state[key] for key in ("state_dict", "model_state_dict", "model") if key in state), state)
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", name): tensor for name, tensor in state.items()}


def create(architecture: str, classes: int, size: int, **options: Any) -> Any:
    # Architectures with position embeddings are built for one size.
    known = timm.get_pretrained_cfg(architecture)
    sized: dict[str, Any] = {"img_size": size} if known and known.fixed_input_size else {}
    return timm.create_model(architecture, num_classes=classes, **sized, **options)


def restore(model: TimmModel, weights: Path) -> Any:
    if not timm.is_model(model.architecture):
        raise ValueError(f"timm has no architecture {model.architecture!r}")
    network = create(model.architecture, len(model.classes), model.size)
    network.load_state_dict(read_weights(weights), strict=True)
    return network


def normalised(batch: torch.Tensor, model: Network) -> torch.Tensor:
    given = model.mean or (0, 0, 0), model.std or (1, 1, 1)
    centre, spread = (torch.tensor(values, device=batch.device).view(1, 3, 1, 1) for values in given)
    return batch.contiguous(memory_format=torch.channels_last).float().div_(255).sub_(centre).div_(spread)


def log_odds(logits: torch.Tensor, bona_fide: int) -> torch.Tensor:
    """Of attack. Unlike a probability, it does not saturate into ties."""
    logits = logits.double()
    attacks = torch.cat([logits[:, :bona_fide], logits[:, bona_fide + 1 :]], dim=1)
    return attacks.logsumexp(dim=1) - logits[:, bona_fide]


@torch.inference_mode()
def scores(network: Any, pixels: torch.Tensor, model: Network, *, half: bool) -> list[float]:
    with torch.autocast(pixels.device.type, torch.float16, enabled=half):
        features = network.forward_features(normalised(pixels, model))
    return log_odds(network.forward_head(features.float()), model._bona_fide_index()).tolist()


def on_crops(model: Network, profile: Profile, score: Callable[[torch.Tensor], list[float]]) -> Scorer:
    """A scorer from a function of uint8 batches."""

    def scorer(photos: Sequence[Photo]) -> list[Outcome]:
        crops = [crop(photo, model.size, model.align, profile.device) for photo in photos]
        values = score(torch.stack([each.pixels for each in crops]))
        return [scored(value)._replace(whole_frame=each.whole_frame) for value, each in zip(values, crops, strict=True)]

    return scorer


def scorer(model: TimmModel, network: Any, profile: Profile) -> Scorer:
    network = network.eval().to(profile.device, memory_format=torch.channels_last)
    model = model.model_copy(
        update={name: getattr(model, name) or network.pretrained_cfg[name] for name in ("mean", "std")}
    )
    return on_crops(model, profile, partial(scores, network, model=model, half=profile.precision == "float16"))
