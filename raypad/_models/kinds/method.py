"""`kind: method`: a network that `raypad train --method` made, with the method's own score."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._models.methods import NAMES
from raypad._models.protocol import Profile, Scorer, require_file
from raypad._models.timm_import import import_timm_quickly
from raypad.errors import InputError

if TYPE_CHECKING:
    from raypad.method import Method


class MethodConfig(TorchNetworkConfig):
    """`method` is the name of one of raypad's, or a file in the folder."""

    method: str
    higher: Literal["attack"] = "attack"
    classes: tuple[str, ...] = Field(min_length=2)

    @property
    def runs_own_code(self) -> bool:
        return self.method.endswith(".py")

    def check(self, files: Collection[str], place: str) -> None:
        super().check(files, place)
        if self.method.endswith(".py"):
            require_file(self.method, files, place)
        elif self.method not in NAMES:
            raise InputError(f"In {place}: 'method' cannot be {self.method!r}. Give a .py file or {', '.join(NAMES)}.")

    def load_method(self, folder: Path) -> "Method":
        from raypad._models import building
        from raypad._models.weights import load_weights

        method = building.build(building.method_class(self.method, folder), self)
        if method.patches != (self.patches or 0):
            raise InputError(
                f"The method {self.method} takes {method.patches} patches. Correct `patches` in model.yaml."
            )
        load_weights(method, folder / self.weights, self.weights_prefix)
        return method

    def load(self, folder: Path, profile: Profile) -> Scorer:
        if not profile.compiled:
            import_timm_quickly()
        from raypad._models import torch_scorer

        method = self.load_method(folder)
        return torch_scorer.for_method(self, method, folder, profile, is_built_in=self.method in NAMES)
