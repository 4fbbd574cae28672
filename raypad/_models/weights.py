"""Reading a file of weights, and finding those of a network in it. A file that will not do raises InputError."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import safetensors.torch
import torch

from raypad._models.checkpoints import read_checkpoint
from raypad._runtime.console import some
from raypad.errors import InputError

Weights = dict[str, torch.Tensor]

# Where scripts put the weights that they mean to be used, in order of precedence. The last is the file's top level.
_USUAL_PLACES = ("state_dict.", "model_state_dict.", "model.", "")
# What DistributedDataParallel and torch.compile add to names.
_WRAPPER_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")
# Parts of a training module that never see an image, and what an average of the weights counts its steps in.
_BOOKKEEPING = re.compile(r"loss|criterion|metric|class_weight|pos_weight|n_averaged", re.IGNORECASE)
_MOST_NAMED = 3


def read_weights(path: Path) -> Weights:
    """The file's state dict, for a network that has the very names."""
    states = _read_states(path)
    place = _usual_place(states) if len(states) > 1 else next(iter(states))
    if place is None:
        raise InputError(f"{path.name} has several sets of weights: {_listed(states)}. Save the one to use alone.")
    return states[place]


def load_weights(network: torch.nn.Module, path: Path, prefix: str | None = None) -> None:
    """All of the network's weights, wherever in the file they lie. `prefix` is the user's word on that."""
    weights = find_weights(path, network.state_dict().keys(), prefix)
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    misshapen = [name for name in shapes if name in weights and weights[name].shape != shapes[name]]
    fitting = {name: tensor for name, tensor in weights.items() if name not in misshapen}
    loaded = network.load_state_dict(fitting, strict=False)
    require_fit(
        path.name,
        missing=[name for name in loaded.missing_keys if name not in misshapen],
        unexpected=loaded.unexpected_keys,
        misshapen=[(name, weights[name].shape, shapes[name]) for name in misshapen],
    )


def find_weights(path: Path, names: Collection[str], prefix: str | None = None) -> Weights:
    """The part of the file that has the most of these names, without what a training script put before them."""
    states = _read_states(path)
    if prefix is not None:
        return _chosen_by_user(states, names, prefix.rstrip(".") + ".", path.name)

    matches = _matches(states, names)
    if not matches:
        return states[_usual_place(states) or next(iter(states))]
    place = _usual_place({place for place, _ in matches})
    if place is not None:
        matches = [match for match in matches if match[0] == place]
    if len(matches) > 1:
        prefixes = [place + inner for place, inner in matches]
        raise InputError(
            f"{path.name} has several sets of weights that suit the network: {_listed(prefixes)}. "
            f"Say which, as in `weights_prefix: {prefixes[0]}`"
        )

    ((place, inner),) = matches
    # These may be further layers, without which every score would be wrong.
    beside = [name for name in states[place] if not name.startswith(inner) and not _BOOKKEEPING.search(name)]
    if beside:
        raise InputError(
            f"{path.name} has weights beside the network's: {_listed(beside)}. If they take no part in the score, "
            f"write `weights_prefix: {place}{inner}`. If they do, save the whole network with torch.export."
        )
    return _under(states[place], inner)


def require_fit(
    file: str,
    *,
    missing: Collection[str],
    unexpected: Collection[str],
    misshapen: Collection[tuple[str, Collection[int], Collection[int]]],
) -> None:
    """`misshapen` has a name, its shape in the file and its shape in the network."""
    differences = []
    if missing:
        differences.append(f"It lacks {_listed(missing)}.")
    if unexpected:
        differences.append(f"The network has no {_listed(unexpected)}.")
    for name, given, wanted in list(misshapen)[:_MOST_NAMED]:
        differences.append(f"{name!r} is {list(given)} in the file, and {list(wanted)} in the network.")
    if len(misshapen) > _MOST_NAMED:
        differences.append(f"{len(misshapen) - _MOST_NAMED:,} more differ in shape.")
    if differences:
        raise InputError(
            f"{file} does not fit the network. {' '.join(differences)} Check the architecture, classes and size."
        )


def _read_states(path: Path) -> dict[str, Weights]:
    states = {"": _read_safetensors(path)} if path.suffix == ".safetensors" else read_checkpoint(path)
    return {place: _under(state, "") for place, state in states.items()}


def _read_safetensors(path: Path) -> Weights:
    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError:
        raise InputError(f"{path.name} is damaged, or is not a safetensors file. Copy it again.") from None


def _usual_place(places: Collection[str]) -> str | None:
    return next((place for place in _USUAL_PLACES if place in places), None)


def _matches(states: Mapping[str, Weights], names: Collection[str]) -> list[tuple[str, str]]:
    """Each state dict and prefix within it under which the most of the `names` are found."""
    counts: Counter[tuple[str, str]] = Counter()
    for place, state in states.items():
        for key in state:
            starts = [0, *(dot.end() for dot in re.finditer(r"\.", key))]
            counts.update((place, key[:start]) for start in starts if key[start:] in names)
    most = max(counts.values(), default=0)
    if most < len(names) / 2:  # Two architectures share a few names by chance.
        return []
    return [match for match, count in counts.items() if count == most]


def _chosen_by_user(states: Mapping[str, Weights], names: Collection[str], prefix: str, file: str) -> Weights:
    by_path = {place + name: tensor for place, state in states.items() for name, tensor in state.items()}
    if weights := _under(by_path, prefix):
        return weights
    prefixes = [place + inner for place, inner in _matches(states, names)] or list(states)
    raise InputError(f"{file} has nothing under the `weights_prefix` {prefix!r}. It has {_listed(prefixes)}.")


def _under(weights: Weights, prefix: str) -> Weights:
    """Those whose names have the prefix, without it."""
    names = [name for name in weights if name.startswith(prefix)]
    return {_WRAPPER_PREFIXES.sub("", name.removeprefix(prefix)): weights[name] for name in names}


def _listed(names: Collection[str]) -> str:
    return some(names, len(names), _MOST_NAMED)
