"""The weights that training starts from. The driver gets them, so workers need no hub."""

import hashlib
import pickle
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors import SafetensorError

from raypad import _storage
from raypad._console import some
from raypad._models import network
from raypad._runners.attempts import one_line
from raypad._training.options import Schedule
from raypad.errors import InputError


def starting_network(schedule: Schedule, classes: int, seed: int) -> Any:
    name = schedule.architecture
    if not timm.is_model(name):
        similar = timm.list_models(f"*{name.split('_')[0][:10]}*", pretrained=True)
        raise InputError(
            f"timm has no architecture {name!r}." + f" It has {some(similar, len(similar))}." * bool(similar)
        )
    torch.manual_seed(seed)
    try:
        built = network.create(name, classes, schedule.size, pretrained=schedule.weights == "imagenet")
    except Exception as error:  # The hub's client raises many kinds.
        raise InputError(
            f"The weights of {name} cannot be had ({one_line(error)}). Give a file with --weights FILE, or choose "
            "to start from nothing with --weights random."
        ) from None
    if schedule.weights not in ("imagenet", "random"):
        _load_body(built, schedule.weights, name)
    return built


def _load_body(built: Any, location: str, name: str) -> None:
    """Everything but the classifier must fit, or some of it would stay random unseen."""
    place = _storage.redacted(location)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "weights").with_suffix(Path(place).suffix)).write_bytes(_storage.read_given(location))
        try:
            given = network.read_weights(path)
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, AttributeError):
            raise InputError(f"{place} is not a file of weights. Give a .safetensors file, or a state dict.") from None
    heads = built.pretrained_cfg["classifier"]
    heads = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
    own, given = (
        {key: each for key, each in of.items() if not key.startswith(heads)} for of in (built.state_dict(), given)
    )
    keys = sorted(key for key in own.keys() | given.keys() if not key.endswith("num_batches_tracked"))
    if odd := [key for key in keys if key not in own or key not in given or own[key].shape != given[key].shape]:
        raise InputError(f"{place} does not fit {name}, at {some(odd, len(odd))}. Check --architecture.")
    built.load_state_dict(given, strict=False)


def digest(built: Any) -> str:
    hashed = hashlib.sha256()
    for tensor in built.state_dict().values():
        hashed.update(tensor.contiguous().numpy().tobytes())
    return hashed.hexdigest()
