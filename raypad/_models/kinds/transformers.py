"""`kind: transformers`: an image classifier of Hugging Face's library, as `save_pretrained` writes it."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from raypad._models.protocol import Profile, Scorer, require_file
from raypad._models.torch_config import TorchConfig

if TYPE_CHECKING:
    from raypad._models.scoring_network import ScoringNetwork


class TransformersConfig(TorchConfig):
    """The keys of the input that the user leaves out are those of its image `processor`."""

    weights: str = Field("model.safetensors", pattern=r"(^|/)(model\.safetensors|pytorch_model\.bin)(\.index\.json)?$")
    processor: str | None = Field(None, pattern=r"(^|/)preprocessor_config\.json$")

    def check(self, files: Collection[str], place: str) -> None:
        super().check(files, place)
        if self.processor:
            require_file(self.processor, files, place)

    def scoring_network(self, folder: Path) -> "ScoringNetwork":
        from raypad._models.transformers_network import open_classifier

        return open_classifier(self, folder)

    def load(self, folder: Path, profile: Profile) -> Scorer:
        return self.scoring_network(folder).to(profile.device).scorer(folder, profile)
