"""Running a torch classifier: strict loading, resizing on the device, and log-odds in float32."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
from torchvision.transforms.v2 import functional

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


def resized(photo: Photo, model: Network, device: str) -> torch.Tensor:
    """3 x size x size, still uint8."""
    if (key := model.size) not in photo.derived:
        pixels = torch.as_tensor(photo.pixels).to(device).permute(2, 0, 1)
        photo.derived[key] = functional.resize(pixels, [model.size, model.size], antialias=True)
    return photo.derived[key]  # type: ignore[no-any-return]


def normalised(batch: torch.Tensor, mean: Sequence[float], std: Sequence[float]) -> torch.Tensor:
    centre, spread = (torch.tensor(values, device=batch.device).view(1, 3, 1, 1) for values in (mean, std))
    return batch.contiguous(memory_format=torch.channels_last).float().div_(255).sub_(centre).div_(spread)


def log_odds(logits: torch.Tensor, bona_fide: int) -> torch.Tensor:
    """Of attack. Unlike a probability, it does not saturate into ties."""
    logits = logits.double()
    attacks = torch.cat([logits[:, :bona_fide], logits[:, bona_fide + 1 :]], dim=1)
    return attacks.logsumexp(dim=1) - logits[:, bona_fide]


def scorer(model: TimmModel, network: Any, profile: Profile) -> Scorer:
    network = network.eval().to(profile.device, memory_format=torch.channels_last)
    mean, std = model.mean or network.pretrained_cfg["mean"], model.std or network.pretrained_cfg["std"]

    @torch.inference_mode()
    def score(photos: Sequence[Photo]) -> list[Outcome]:
        batch = normalised(torch.stack([resized(photo, model, profile.device) for photo in photos]), mean, std)
        with torch.autocast(profile.device, torch.float16, enabled=profile.precision == "float16"):
            features = network.forward_features(batch)
        logits = network.forward_head(features.float())
        return [scored(value) for value in log_odds(logits, model._bona_fide_index()).tolist()]

    return score
