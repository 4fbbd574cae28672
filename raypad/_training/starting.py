"""The network that training starts from. The driver makes it, so workers need no hub and no file."""

import copy
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from raypad._models import building
from raypad._models.kinds.method import MethodConfig
from raypad._models.kinds.timm import TimmConfig, TorchNetworkConfig
from raypad._models.methods import NAMES
from raypad._runtime import files
from raypad._runtime.console import some
from raypad._scoring.runners.attempts import one_line
from raypad._training.finder import CardFinding
from raypad._training.options import Schedule
from raypad._training.weights import FINDER_FILE, load_body
from raypad.errors import InputError
from raypad.method import Classifier, Method

# What a user's own method is called in the model's folder.
_METHOD_FILE = "method.py"


@dataclass(frozen=True)
class InitialModel:
    """`config` will be its `model.yaml`. `sources` holds the file of a user's own method, by name."""

    config: TorchNetworkConfig
    method: Method
    sources: Mapping[str, bytes] = field(default_factory=dict)


def initial_detector(schedule: Schedule, labels: Sequence[str], seed: int) -> InitialModel:
    if schedule.method is None:
        return _build(Classifier, None, schedule, labels, seed)
    if schedule.method in NAMES:
        return _build(building.method_class(schedule.method, Path()), schedule.method, schedule, labels, seed)
    if schedule.method.endswith(".py"):
        return _users_own(schedule.method, schedule, labels, seed)
    raise InputError(f"--method cannot be {schedule.method!r}. Give a .py file, or one of {', '.join(NAMES)}.")


def initial_finder(config: TorchNetworkConfig, seed: int) -> Method:
    torch.manual_seed(seed)
    return building.build(CardFinding, config)


def _users_own(location: str, schedule: Schedule, labels: Sequence[str], seed: int) -> InitialModel:
    source = files.read_given(location)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _METHOD_FILE).write_bytes(source)
        try:
            method_class = building.method_class(_METHOD_FILE, Path(folder))
            model = _build(method_class, _METHOD_FILE, schedule, labels, seed)
            _try_out(model.method, schedule.size)
        except InputError:
            raise
        except Exception as error:  # The user's code may raise anything.
            raise InputError(f"The method {files.redacted(location)} does not run. {one_line(error)}") from None
    return replace(model, sources={_METHOD_FILE: source})


def _build(
    method_class: type[Method], method_name: str | None, schedule: Schedule, labels: Sequence[str], seed: int
) -> InitialModel:
    """`method_name` is the one for `model.yaml`. The plain classifier has none."""
    architecture = schedule.architecture or method_class.architecture
    settings: dict[str, Any] = {
        "architecture": architecture,
        "classes": tuple(dict.fromkeys([*labels, *method_class.made_classes])),
        "size": schedule.size,
        "align": schedule.align,
        "finder": schedule._finder_name or (FINDER_FILE if schedule.finder else None),
    }
    config: TorchNetworkConfig
    if method_name:
        config = MethodConfig(kind="method", method=method_name, patches=method_class.patches or None, **settings)
    else:
        config = TimmConfig(kind="timm", **settings)

    uses_backbone = False

    def make_backbone(**options: Any) -> Any:
        nonlocal uses_backbone
        uses_backbone = True
        return _backbone(architecture, schedule, options)

    torch.manual_seed(seed)
    method = building.build(method_class, config, make_backbone)
    if not uses_backbone and (schedule.architecture or _starts_from_a_file(schedule)):
        raise InputError(f"The method {schedule.method} has no timm backbone. Leave out --architecture and --weights.")
    return InitialModel(building.with_statistics(config), method)


def _starts_from_a_file(schedule: Schedule) -> bool:
    return schedule.weights not in ("imagenet", "random")


def _try_out(method: Method, size: int) -> None:
    """On two images, so that a fault is met at once, and not on every worker after the images are aligned."""
    method = copy.deepcopy(method)
    height = (1 + method.patches) * size
    image = np.zeros((height, size, 3), np.uint8)
    augmented, _ = method.augment(image, 0, image, np.random.default_rng(0))
    if augmented.shape != image.shape:
        raise ValueError("augment must keep the image's shape")

    images = torch.randn(2, 3, height, size)
    method.train()
    if method.loss(method(images), torch.tensor([0, 1])).shape != (2,):
        raise ValueError("loss must give one number for each image")
    method.eval()
    if method.score(method(images)).shape != (2,):
        raise ValueError("score must give one number for each image")


def _backbone(architecture: str | None, schedule: Schedule, options: Mapping[str, Any]) -> Any:
    if architecture is None:
        raise InputError(f"The method {schedule.method} asks for a backbone. Name one with --architecture.")
    _require_known(architecture)
    try:
        backbone = building.backbone(architecture, schedule.size, pretrained=schedule.weights == "imagenet", **options)
    except Exception as error:  # The hub's client raises many kinds.
        raise InputError(
            f"The weights of {architecture} cannot be had ({one_line(error)}). Give a file with --weights FILE, or "
            "choose to start from nothing with --weights random."
        ) from None
    if _starts_from_a_file(schedule):
        load_body(backbone, schedule.weights, architecture)
    return backbone


def _require_known(architecture: str) -> None:
    if timm.is_model(architecture):
        return
    message = f"timm has no architecture {architecture!r}."
    family = architecture.split("_")[0][:10]
    if similar := timm.list_models(f"*{family}*", pretrained=True):
        message += f" It has {some(similar, len(similar))}."
    raise InputError(message)
