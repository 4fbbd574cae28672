"""A model's files, as they are at this moment."""

from dataclasses import dataclass

from raypad._models.contents import Contents


@dataclass(frozen=True)
class Source:
    """`resolved` names this very version of a model that is on the hub or in MLflow."""

    contents: Contents
    resolved: str | None = None
