"""The network that training starts from. The driver makes it, so workers need no hub and no file."""

import copy
import hashlib
import pickle
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError

from raypad._images.learned_finder import Marker
from raypad._models import building
from raypad._models.kinds.method import MethodConfig
from raypad._models.kinds.timm import TimmConfig, TorchNetworkConfig
from raypad._models.methods import NAMES
from raypad._runtime import files
from raypad._runtime.console import some
from raypad._scoring.runners.attempts import one_line
from raypad._training.options import Schedule
from raypad.errors import InputError
from raypad.method import Classifier, Method

_OWN_METHOD, FINDER = "method.py", "finder.safetensors"


@dataclass(frozen=True)
class Start:
    """`files` go into the model's folder."""

    model: TorchNetworkConfig
    network: Method
    files: Mapping[str, bytes]


def start(schedule: Schedule, labels: Sequence[str], seed: int) -> Start:
    if schedule.method is None or schedule.method in NAMES:
        kind = building.method_class(schedule.method, Path()) if schedule.method else Classifier
        return _start(kind, schedule, labels, seed, {})
    if not schedule.method.endswith(".py"):
        raise InputError(f"--method cannot be {schedule.method!r}. Give a .py file, or one of {', '.join(NAMES)}.")
    source = files.read_given(schedule.method)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _OWN_METHOD).write_bytes(source)
        try:
            kind = building.method_class(_OWN_METHOD, Path(folder))
            _rehearse((started := _start(kind, schedule, labels, seed, {_OWN_METHOD: source})).network, schedule.size)
        except InputError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"The method {files.redacted(schedule.method)} does not run. {one_line(error)}") from None
    return started


def _start(kind: type[Method], schedule: Schedule, labels: Sequence[str], seed: int, files: dict[str, bytes]) -> Start:
    given: dict[str, Any] = {
        "architecture": (name := schedule.architecture or kind.architecture),
        "classes": tuple(dict.fromkeys([*labels, *kind.made_classes])),
        "size": schedule.size,
        "align": schedule.align,
        "finder": FINDER if schedule.finder else None,
    }
    model: TorchNetworkConfig
    if schedule.method:
        model = MethodConfig(kind="method", method=_OWN_METHOD if files else schedule.method, **given)
    else:
        model = TimmConfig(kind="timm", **given)
    made = []

    def backbone(**options: Any) -> Any:
        made.append(_backbone(name, schedule, options))
        return made[-1]

    torch.manual_seed(seed)
    network = building.build(kind, model, backbone)
    if not made and (schedule.architecture or schedule.weights not in ("imagenet", "random")):
        raise InputError(f"The method {schedule.method} has no timm backbone. Leave out --architecture and --weights.")
    return Start(building.with_statistics(model), network, files)


def _rehearse(network: Method, size: int) -> None:
    """A fault is met here at once, and not on every worker after the images are aligned."""
    network, targets, image = copy.deepcopy(network), torch.tensor([0, 1]), np.zeros((size, size, 3), np.uint8)
    if network.augment(image, 0, image, np.random.default_rng(0))[0].shape != image.shape:
        raise ValueError("augment must keep the image's shape")
    images = torch.randn(2, 3, size, size)
    if network.loss(network.train()(images), targets).shape != (2,):
        raise ValueError("loss must give one number for each image")
    if network.score(network.eval()(images)).shape != (2,):
        raise ValueError("score must give one number for each image")


def _backbone(name: str | None, schedule: Schedule, options: Mapping[str, Any]) -> Any:
    if name is None:
        raise InputError(f"The method {schedule.method} asks for a backbone. Name one with --architecture.")
    if not timm.is_model(name):
        similar = timm.list_models(f"*{name.split('_')[0][:10]}*", pretrained=True)
        raise InputError(
            f"timm has no architecture {name!r}." + f" It has {some(similar, len(similar))}." * bool(similar)
        )
    try:
        built = building.backbone(name, schedule.size, pretrained=schedule.weights == "imagenet", **options)
    except Exception as error:  # The hub's client raises many kinds.
        raise InputError(
            f"The weights of {name} cannot be had ({one_line(error)}). Give a file with --weights FILE, or choose "
            "to start from nothing with --weights random."
        ) from None
    if schedule.weights not in ("imagenet", "random"):
        _load_body(built, schedule.weights, name)
    return built


def _given_weights(location: str) -> dict[str, torch.Tensor]:
    place = files.redacted(location)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "weights").with_suffix(Path(place).suffix)).write_bytes(files.read_given(location))
        try:
            return building.read_weights(path)
        except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, TypeError, AttributeError):
            raise InputError(f"{place} is not a file of weights. Give a .safetensors file, or a state dict.") from None


def given_finder(location: str) -> dict[str, torch.Tensor]:
    weights = _given_weights(location)
    try:
        Marker().load_state_dict(weights)
    except RuntimeError:
        raise InputError(
            f"{files.redacted(location)} is no card finder. Give the {FINDER} that `--finder learn` wrote."
        ) from None
    return weights


def _load_body(built: Any, location: str, name: str) -> None:
    """Everything but the classifier must fit, or some of it would stay random unseen."""
    heads = built.pretrained_cfg["classifier"]
    heads = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads))
    own, given = (
        {key: each for key, each in of.items() if not key.startswith(heads)}
        for of in (built.state_dict(), _given_weights(location))
    )
    keys = sorted(key for key in own.keys() | given.keys() if not key.endswith("num_batches_tracked"))
    if odd := [key for key in keys if key not in own or key not in given or own[key].shape != given[key].shape]:
        raise InputError(
            f"{files.redacted(location)} does not fit {name}, at {some(odd, len(odd))}. Check --architecture."
        )
    built.load_state_dict(given, strict=False)


def digest(weights: Mapping[str, torch.Tensor], *files: bytes) -> str:
    hashed = hashlib.sha256(b"".join(files))
    for _, tensor in sorted(weights.items()):
        hashed.update(tensor.contiguous().numpy().tobytes())
    return hashed.hexdigest()
