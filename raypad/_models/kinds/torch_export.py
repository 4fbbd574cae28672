"""`kind: torch_export`: a file that `torch.export.save` wrote."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from raypad._models.opaque_config import OpaqueConfig
from raypad._models.torch_files import require_kind
from raypad.errors import InputError

if TYPE_CHECKING:
    from raypad._models.opaque_network import OpaqueNetwork


class TorchExportConfig(OpaqueConfig):
    weights: str = "model.pt2"

    def open_network(self, folder: Path, device: str) -> "OpaqueNetwork":
        import torch
        from torch.export.passes import move_to_device_pass

        from raypad._models.opaque_network import OpaqueNetwork, training_mode_error

        require_kind(folder / self.weights, "torch_export")
        with (folder / self.weights).open("rb") as stream:  # Given a path, torch minds how its name ends.
            program = torch.export.load(stream)
        if any(_is_training(node) for node in program.graph.nodes):
            raise training_mode_error(self.weights)
        least, most = self._batch_limits(program)
        return OpaqueNetwork(move_to_device_pass(program, device).module(), self, least=least, most=most)

    def _batch_limits(self, program: Any) -> tuple[int, int | None]:
        inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
        if len(inputs) != 1:
            raise InputError(f"{self.weights} takes {len(inputs)} inputs. Export one that takes the images alone.")
        length = inputs[0].meta["val"].shape[0]
        if isinstance(length, int):
            return length, length
        limits = program.range_constraints[length.node.expr]
        # torch states 2 for a length that may also be 1.
        least = int(limits.lower) if limits.lower > 2 else 1
        return least, int(limits.upper) if limits.upper.is_Integer else None


def _is_training(node: Any) -> bool:
    """Whether it is a dropout that drops, or a batch norm that goes by the batch."""
    schema = getattr(node.target, "_schema", None)
    if schema is None or not ("dropout" in schema.name or "batch_norm" in schema.name):
        return False
    arguments = dict(zip([argument.name for argument in schema.arguments], node.args, strict=False)) | node.kwargs
    return bool(arguments.get("training") or (arguments.get("train") and arguments.get("p")))
