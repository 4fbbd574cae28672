"""`kind: timm_hub`: a classifier as timm saves it for the Hugging Face hub, with a `config.json`."""

from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import Any

from raypad._models.kinds.timm import TimmConfig
from raypad._models.protocol import require_file


class TimmHubConfig(TimmConfig):
    """timm builds the network from that file, which may give the architecture further arguments."""

    def check(self, files: Collection[str], place: str) -> None:
        super().check(files, place)
        require_file("config.json", files, place)

    def backbone_maker(self, folder: Path) -> Callable[..., Any]:
        import timm

        return partial(timm.create_model, f"local-dir:{folder}")
