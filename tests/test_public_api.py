"""`fixtures/public_api.txt` lists what the first release offered. Later ones may add to it, and never take from it."""

import dataclasses
import importlib
import inspect
from pathlib import Path

import click
import pytest
from pydantic import BaseModel

from raypad._cli.main import _program

RELEASED = (Path(__file__).parent / "fixtures" / "public_api.txt").read_text().splitlines()
NEEDS_TORCH = ("raypad.method", "raypad._methods.classifier")


def names_in(module_name):
    """The module's public names, with the parameters of its functions and the members of its classes."""
    module = importlib.import_module(module_name)
    for name in getattr(module, "__all__", ["Classifier"]):
        value = getattr(module, name)
        yield name
        if inspect.isfunction(value):
            yield from parameters_of(value, name)
        elif inspect.isclass(value):
            yield from members_of(value, name)


def parameters_of(function, name):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD) else position
        yield f"{name}({place}:{parameter.name})"


def members_of(kind, name):
    if issubclass(kind, BaseModel):
        yield from (f"{name}.{field}" for field in kind.model_fields)
    elif dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    own_classes = [base for base in kind.__mro__ if base.__module__.startswith("raypad")]
    for base in own_classes:
        for member, value in vars(base).items():
            if member.startswith(("_", "model_")):
                continue
            yield f"{name}.{member}"
            if inspect.isfunction(value):
                yield from parameters_of(value, f"{name}.{member}")


def flags_of(command_name):
    command = _program.get_command(click.Context(_program), command_name)
    for parameter in command.params:
        yield from (*parameter.opts, *parameter.secondary_opts)


def released():
    """Each line is a module or a command, a colon, and its names."""
    for line in RELEASED:
        owner, _, names = line.partition(": ")
        marks = [pytest.mark.slow] if owner in NEEDS_TORCH else []
        yield pytest.param(owner, set(names.split()), id=owner, marks=marks)


@pytest.mark.parametrize(("owner", "names"), list(released()))
def test_every_released_name_and_flag_is_still_there(owner, names):
    is_command = owner.startswith("raypad ")
    offered = flags_of(owner.removeprefix("raypad ")) if is_command else names_in(owner)
    assert names - set(offered) == set()
