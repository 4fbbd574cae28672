"""`kind: method`: a network that `raypad train --method` made, with the method's own score."""

from collections.abc import Collection
from pathlib import Path

from raypad._models.kinds.timm import TorchNetworkConfig
from raypad._models.methods import NAMES
from raypad._models.protocol import Profile, Scorer, require_file
from raypad._models.timm_import import import_timm_quickly
from raypad.errors import InputError


class MethodConfig(TorchNetworkConfig):
    """`method` is the name of one of raypad's, or a file in the folder."""

    method: str

    @property
    def runs_own_code(self) -> bool:
        return self.method.endswith(".py")

    def check(self, files: Collection[str], place: str) -> None:
        super().check(files, place)
        if self.method.endswith(".py"):
            require_file(self.method, files, place)
        elif self.method not in NAMES:
            raise InputError(f"In {place}: 'method' cannot be {self.method!r}. Give a .py file or {', '.join(NAMES)}.")

    def load(self, folder: Path, profile: Profile) -> Scorer:
        if not profile.compiled:
            import_timm_quickly()
        from raypad._models import building, torch_scorer
        from raypad._models.weights import read_weights

        method = building.build(building.method_class(self.method, folder), self)
        method.load_state_dict(read_weights(folder / self.weights))
        return torch_scorer.for_method(self, method, folder, profile, is_built_in=self.method in NAMES)
