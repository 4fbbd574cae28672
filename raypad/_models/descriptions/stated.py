"""What another library's files say of a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# Nothing in a bare network says these, and a default would give wrong scores with no sign of it.
KEYS_OF_INPUT = ("size", "mean", "std")


@dataclass(frozen=True)
class Stated:
    """`values` are keys of `model.yaml`, and `unknown` those that the user must add.

    `labels` are the model's own names for its outputs. `files` are those that it needs, unless it needs all.
    """

    values: Mapping[str, Any]
    unknown: Sequence[str] = ()
    labels: Sequence[str] = ()
    files: Collection[str] | None = None
