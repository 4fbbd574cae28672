"""Files of weights that the user gives: a backbone to start from, or a card finder."""

import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from timm.layers.pos_embed import resample_abs_pos_embed

from raypad._images.network_finder import finder_of
from raypad._models.weights import find_weights, read_weights
from raypad._runtime import files
from raypad._runtime.console import some
from raypad.errors import InputError

FINDER_FILE = "finder.safetensors"


def read_finder(location: str) -> dict[str, torch.Tensor]:
    with _local_copy(location) as path:
        weights = read_weights(path)
    try:
        finder_of(weights)
    except RuntimeError:
        raise InputError(
            f"{files.redacted(location)} is no card finder. Give the {FINDER_FILE} that `--finder learn` wrote."
        ) from None
    return weights


def load_body(backbone: Any, location: str, architecture: str) -> None:
    """Load all but the classifier of a timm network. All of that must fit, or some would stay random unseen."""
    heads = backbone.pretrained_cfg["classifier"]
    if isinstance(heads, str):
        heads = [heads]
    head_prefixes = tuple(f"{head}." for head in heads)
    expected = _without(backbone.state_dict(), head_prefixes)
    with _local_copy(location) as path:
        supplied = _without(find_weights(path, expected.keys()), head_prefixes)

    if "pos_embed" in supplied and "pos_embed" in expected and hasattr(backbone, "patch_embed"):
        supplied["pos_embed"] = _for_grid(supplied["pos_embed"], backbone)

    misfits = []
    for name in sorted(expected.keys() | supplied.keys()):
        if name.endswith("num_batches_tracked"):  # Older files lack these counters.
            continue
        if name not in expected or name not in supplied or expected[name].shape != supplied[name].shape:
            misfits.append(name)
    if misfits:
        raise InputError(
            f"{files.redacted(location)} does not fit {architecture}, at {some(misfits, len(misfits))}. "
            "Check --architecture."
        )
    backbone.load_state_dict(supplied, strict=False)


def _for_grid(embedding: torch.Tensor, transformer: Any) -> torch.Tensor:
    """A transformer's position embedding, resized for the input's size as timm does it with weights from the hub."""
    if embedding.shape == transformer.pos_embed.shape or embedding.shape[2:] != transformer.pos_embed.shape[2:]:
        return embedding
    grid = transformer.patch_embed.grid_size
    prefix_tokens = transformer.pos_embed.shape[1] - math.prod(grid)
    resized: torch.Tensor = resample_abs_pos_embed(embedding, list(grid), num_prefix_tokens=prefix_tokens)
    return resized


def _without(weights: Mapping[str, torch.Tensor], prefixes: tuple[str, ...]) -> dict[str, torch.Tensor]:
    return {name: tensor for name, tensor in weights.items() if not name.startswith(prefixes)}


@contextmanager
def _local_copy(location: str) -> Iterator[Path]:
    """Under the same name, which tells the format, and which messages use."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, Path(files.redacted(location).partition("?")[0]).name)
        path.write_bytes(files.read_given(location))
        yield path
