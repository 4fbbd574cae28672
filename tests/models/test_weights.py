"""Checkpoints as training scripts save them."""

import argparse
import collections
import pathlib
import shutil

import numpy as np
import pytest

from raypad.errors import InputError

pytestmark = pytest.mark.slow


class AttributeDict(dict):
    """As Lightning keeps its hyperparameters."""


class Noticed:
    """Unpickling one writes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copy, (__file__, str(self.path))


def network(classes=2):
    from torch import nn

    layers = {"conv": nn.Conv2d(3, 4, 1), "norm": nn.BatchNorm2d(4), "head": nn.Linear(4, classes)}
    return nn.Sequential(collections.OrderedDict(layers))


def under(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def load(tmp_path, checkpoint, prefix=None):
    import torch

    from raypad._models.weights import load_weights

    torch.save(checkpoint, tmp_path / "w.pt")
    loaded = network()
    load_weights(loaded, tmp_path / "w.pt", prefix)
    return loaded.conv.weight.tolist()


@pytest.mark.parametrize(
    "saved",
    [
        lambda state, other: state,
        lambda state, other: {**state, "epoch": 3},
        lambda state, other: {"state_dict": under("model.", state), "hyper_parameters": AttributeDict(lr=0.1)},
        lambda state, other: {"state_dict": under("net._orig_mod.", state) | {"loss.weight": other["head.bias"]}},
        lambda state, other: {"state_dict": state, "state_dict_ema": other, "args": argparse.Namespace(lr=0.1)},
        lambda state, other: {"model_state_dict": state, "eer": np.float64(0.1), "curve": np.ones(3)},
        lambda state, other: {"net": under("module.", state), "best": other["head.bias"], "out": pathlib.Path("a")},
        lambda state, other: {"state": {"model": state, "log": collections.defaultdict(list, loss=[1])}},
    ],
)
def test_the_weights_are_found_wherever_a_script_put_them(tmp_path, saved):
    state = network().state_dict()
    assert load(tmp_path, saved(state, network().state_dict())) == state["conv.weight"].tolist()


def test_a_checkpoints_code_never_runs(tmp_path):
    with pytest.raises(InputError, match=r"torch\.save\(network\.state_dict\(\)"):
        load(tmp_path, Noticed(tmp_path / "ran"))
    load(tmp_path, {"state_dict": network().state_dict(), "callback": Noticed(tmp_path / "ran")})
    assert not (tmp_path / "ran").exists()


def test_of_two_sets_of_weights_the_user_chooses(tmp_path):
    average = network().state_dict()
    checkpoint = {"state_dict": under("student.", network().state_dict()) | under("average.", average)}
    with pytest.raises(InputError, match=r"'state_dict\.student\.', 'state_dict\.average\.'.*weights_prefix"):
        load(tmp_path, checkpoint)
    assert load(tmp_path, checkpoint, "state_dict.average") == average["conv.weight"].tolist()


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        (lambda state: network(), r"whole pickled network.*torch\.save\(network\.state_dict\(\)"),
        (lambda state: network(3).state_dict(), r"'head\.weight' is \[3, 4\] in the file, and \[2, 4\] in the network"),
        (
            lambda state: {f"model.{name.replace('head', 'fc')}": tensor for name, tensor in state.items()},
            r"lacks 'head\.weight', 'head\.bias'\. The network has no 'fc\.weight', 'fc\.bias'",
        ),
        (lambda state: under("model.", state) | {"extra.bias": state["head.bias"]}, r"beside .*'extra\.bias'"),
    ],
)
def test_weights_that_do_not_fit_are_refused_with_the_keys_that_differ(tmp_path, saved, words):
    with pytest.raises(InputError, match=words):
        load(tmp_path, saved(network().state_dict()))


@pytest.mark.parametrize("name", ["w.pt", "w.safetensors"])
@pytest.mark.parametrize("contents", [b"", b"PK\x03\x04 cut short", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_checkpoint_is_called_damaged(tmp_path, name, contents):
    from raypad._models.weights import read_weights

    (tmp_path / name).write_bytes(contents)
    with pytest.raises(InputError, match="damaged"):
        read_weights(tmp_path / name)
