"""The keys of a model that can be shown the card alone, in place of the whole photo."""

import hashlib
from collections.abc import Collection
from functools import cache
from pathlib import Path

from raypad._images import finders
from raypad._models.protocol import ModelConfig, Profile
from raypad.errors import InputError


class AligningConfig(ModelConfig):
    """`finder` is the name of one of raypad's, or a file in the model's folder. With none, it is `edges`."""

    align: bool = False
    finder: str | None = None

    @property
    def finder_file(self) -> str | None:
        return None if self.finder in finders.NAMES else self.finder

    @property
    def finder_name(self) -> str | None:
        """None for a model that does not align, or has a finder of its own."""
        if not self.align or self.finder_file:
            return None
        return self.finder or finders.EDGES

    @property
    def revision(self) -> int:
        return 1 if self.finder_file else 0

    @property
    def uses_quads(self) -> bool:
        return self.align

    def own_causes(self, profile: Profile) -> dict[str, object]:
        """The weights that ship with raypad are not among the model's files."""
        if self.finder_name == finders.CARDS:
            return {"finder_weights": _digest_of_shipped_weights()}
        return {}

    def check(self, files: Collection[str], place: str) -> None:
        if self.finder_file and Path(self.finder_file).as_posix() not in files:
            raise InputError(
                f"{place} names {self.finder_file!r}, which is not in the model's folder. Add it, or name one of "
                f"raypad's finders: {', '.join(finders.NAMES)}."
            )
        if self.finder and not self.align:
            raise InputError(f"{place} names a finder, which has no use without `align: true`. Add that.")


@cache
def _digest_of_shipped_weights() -> str:
    return hashlib.sha256(finders.CARDS_WEIGHTS.read_bytes()).hexdigest()
