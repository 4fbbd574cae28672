"""The tensors in a file that `torch.save` wrote. None of the file's code runs, and no class of its is imported."""

import pickle
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from raypad._models.torch_files import kind_of_torch_file
from raypad.errors import InputError

_HOW_TO_SAVE = (
    "Load it where its code is, and save the weights alone: torch.save(network.state_dict(), 'weights.pt'). "
    "If the network is not one of timm's, save it with torch.export."
)
_MOST_LEVELS = 4


def read_checkpoint(path: Path) -> dict[str, dict[str, torch.Tensor]]:
    """Each dict of tensors in it, by the keys that lead there, each followed by a dot. The outermost has none."""
    with path.open("rb") as stream:
        kind = kind_of_torch_file(stream)
    if kind:
        raise InputError(f"{path.name} holds a whole program, and not weights alone. Give it `kind: {kind}`.")
    try:
        checkpoint = _load(path)
    except pickle.UnpicklingError:
        raise InputError(f"{path.name} cannot be read as weights without running code. {_HOW_TO_SAVE}") from None
    except (zipfile.BadZipFile, EOFError, IndexError, KeyError, OSError, UnicodeDecodeError):
        raise InputError(f"{path.name} is damaged, or is not a file of weights. Copy it again.") from None

    states = dict(_states_in(checkpoint, place="", levels=_MOST_LEVELS))
    if not states:
        raise InputError(f"{path.name} holds no state dict, but perhaps a whole pickled network. {_HOW_TO_SAVE}")
    return states


def _load(path: Path) -> Any:
    """Scripts save their arguments and metrics too. Each class that torch does not allow gets a harmless stand-in."""
    stand_ins: list[Any] = []
    with path.open("rb") as stream:
        is_bare_pickle = stream.read(1) == pickle.PROTO  # As before torch 1.6.
    if not is_bare_pickle:
        zipfile.ZipFile(path).close()  # Any other file fails here, and not with torch's RuntimeError.
        for name in torch.serialization.get_unsafe_globals_in_checkpoint(path):
            is_mapping = name.lower().endswith("dict")
            stand_ins.append((_MappingStandIn if is_mapping else _StandIn, name))
    with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings(action="ignore"):
        return torch.load(path, map_location="cpu", weights_only=True)


class _StandIn(list[Any]):
    """Takes whatever the pickle gives it, and does nothing with it."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: object) -> None:
        pass


class _MappingStandIn:
    """torch sets items only in its own few kinds of dict, so it is given one of those."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def _states_in(value: object, place: str, levels: int) -> Iterator[tuple[str, dict[str, torch.Tensor]]]:
    if not isinstance(value, Mapping) or not levels:
        return
    if tensors := {str(key): item for key, item in value.items() if isinstance(item, torch.Tensor)}:
        yield place, tensors
    for key, item in value.items():
        yield from _states_in(item, f"{place}{key}.", levels - 1)
