"""`kind: mlflow`: a model that only MLflow can load. Its other flavors are opened as the kinds that they hold."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from raypad._models.folder_imports import FolderImports
from raypad._models.opaque_config import OpaqueConfig
from raypad._runtime.mlflow_faults import quieten_mlflow

if TYPE_CHECKING:
    import torch

    from raypad._models.opaque_network import OpaqueNetwork

# Where MLflow puts the modules of `code_paths`.
_CODE_FOLDER = "code"


class MlflowConfig(OpaqueConfig):
    """`pytorch` is a pickled network. A `python_function` takes a batch as a NumPy array."""

    weights: Literal["MLmodel"] = "MLmodel"
    flavor: Literal["pytorch", "python_function"]

    @property
    def runs_own_code(self) -> bool:
        return True

    def open_network(self, folder: Path, device: str) -> "OpaqueNetwork":
        from raypad._models.opaque_network import OpaqueNetwork

        quieten_mlflow()
        code = folder / _CODE_FOLDER
        imports = FolderImports(code, code) if code.is_dir() else FolderImports(folder, folder)
        with imports.active():
            try:
                network = _load_pytorch(folder, device) if self.flavor == "pytorch" else _load_function(folder)
            except ModuleNotFoundError as error:
                remedy = "Install it on every node, or log the model with that module in code_paths."
                raise ModuleNotFoundError(f"It needs the module {error.name!r}. {remedy}") from None

        def call(images: "torch.Tensor") -> Any:
            with imports.active():
                return network(images)

        return OpaqueNetwork(call, self)


def _load_pytorch(folder: Path, device: str) -> Any:
    import mlflow.pytorch

    with warnings.catch_warnings(action="ignore"):  # torch warns at length where the file is TorchScript.
        return mlflow.pytorch.load_model(str(folder), map_location=device).eval()


def _load_function(folder: Path) -> Callable[["torch.Tensor"], Any]:
    import mlflow.pyfunc
    import numpy as np
    import torch

    model = mlflow.pyfunc.load_model(str(folder), suppress_warnings=True)

    def call(images: torch.Tensor) -> Any:
        answer = model.predict(images.cpu().numpy())
        arrays = answer if isinstance(answer, dict) else {"": answer}
        return {name: torch.tensor(np.asarray(array), device=images.device) for name, array in arrays.items()}

    return call
