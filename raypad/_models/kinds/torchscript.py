"""`kind: torchscript`: a file that `torch.jit.save` wrote."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from raypad._models.opaque_config import OpaqueConfig
from raypad._models.torch_files import require_kind

if TYPE_CHECKING:
    from raypad._models.opaque_network import OpaqueNetwork


class TorchScriptConfig(OpaqueConfig):
    weights: str = "model.pt"

    def open_network(self, folder: Path, device: str) -> "OpaqueNetwork":
        import torch

        from raypad._models.opaque_network import OpaqueNetwork

        require_kind(folder / self.weights, "torchscript")
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch has deprecated the format.
            network = torch.jit.load(folder / self.weights, map_location=device)
        return OpaqueNetwork(network.eval(), self)
