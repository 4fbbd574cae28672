"""Declaring options, and checking their values. A field is at once a flag, a YAML key and its help."""

import os
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from raypad.errors import InputError

_T = TypeVar("_T")
_Model = TypeVar("_Model", bound=BaseModel)


def _as_list(value: Any) -> Any:
    """Let one value stand for a list of one, and a mapping for a list of KEY=VALUE texts."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        texts = []
        for key, items in value.items():
            texts += [f"{key}={item}" for item in _as_list(items)]
        return texts
    return [value]


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _percentage_as_share(value: Any) -> Any:
    """In fractions, so that 0.7% is the very same float as 0.007."""
    if isinstance(value, str) and value.endswith("%"):
        try:
            return float(Fraction(value.removesuffix("%")) / 100)
        except (ValueError, ArithmeticError):
            raise ValueError("write it as a share or a percentage, such as 0.01 or 1%") from None
    return value


def _check_pair(text: str) -> str:
    name, equals, _ = text.partition("=")
    if not equals or not name.strip():
        raise ValueError("write it as NAME=VALUE")
    return text


# A path, or a URI such as s3://bucket/folder.
Location = Annotated[str, BeforeValidator(_path_as_text), Field(min_length=1)]
# From 0 to 1, written as 0.01 or as 1%.
Share = Annotated[float, BeforeValidator(_percentage_as_share), Field(ge=0, le=1)]
# A text of the form NAME=VALUE, which `pairs` takes apart.
Pair = Annotated[str, AfterValidator(_check_pair)]
# An option whose flag may be repeated.
Many = Annotated[tuple[_T, ...], BeforeValidator(_as_list)]
Higher = Literal["attack", "bona_fide"]
Device = Literal["cpu", "cuda"]
ExecutorChoice = Literal["auto", "local", "ray"]


def option(default: Any, metavar: str, description: str, **limits: Any) -> Any:
    """Declare an option. The default `...` makes it required."""
    return Field(default, title=metavar, description=description, **limits)


def pairs(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Take each NAME=VALUE apart."""
    names_and_values = []
    for text in texts:
        name, _, value = text.partition("=")
        names_and_values.append((name.strip(), value.strip()))
    return names_and_values


class Options(BaseModel):
    """The base of every config. It cannot be changed, and it refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def validated(kind: type[_Model], values: dict[str, Any], place: str | None = None) -> _Model:
    """Check `values`, which came from the file `place` or else from flags."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        sentences = [_describe_problem(problem, kind, is_from_file=bool(place)) for problem in error.errors()]
        message = " ".join(sentences)
        raise InputError(f"In {place}: {message}" if place else message) from None


def _describe_problem(problem: Mapping[str, Any], kind: type[BaseModel], *, is_from_file: bool) -> str:
    """One of pydantic's errors as a sentence, which names the option as the user wrote it."""
    path = [part for part in problem["loc"] if isinstance(part, str)]  # without positions in lists
    key = ".".join(path)
    name = repr(key) if is_from_file else f"--{key.replace('_', '-')}"
    if problem["type"] == "missing":
        return f"{name} is required."
    if problem["type"] == "extra_forbidden":
        if "." in key:  # It is inside a section, whose keys are not those of `kind`.
            return f"The key {key!r} is unknown."
        return f"The key {key!r} is unknown. The keys are: {', '.join(sorted(kind.model_fields))}."
    reason = problem["msg"].removeprefix("Value error, ")
    if not key:  # The problem is with several options together.
        return f"{reason}."
    return f"{name} cannot be {problem['input']!r}: {reason}."
