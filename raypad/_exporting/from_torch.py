"""From a torch network to an ONNX graph that takes bytes and gives scores."""

import io
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from raypad._exporting import batches
from raypad._exporting.interface import BATCH, INPUT, OPSET, OUTPUT, input_shape
from raypad._models.network_config import NetworkConfig
from raypad._scoring.runners.attempts import one_line
from raypad.errors import InputError

_EXAMPLE_IMAGES = 2  # A batch of one would be taken for a constant.
_STDOUT = 1


class _FromBytes(torch.nn.Module):
    """The network with its normalisation before it."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, network: torch.nn.Module, config: NetworkConfig) -> None:
        super().__init__()
        self.network = network
        self.training = False  # Not by `eval()`, which the module of an exported program refuses.
        self.register_buffer("mean", torch.tensor(config.mean or (0.0, 0.0, 0.0)))
        self.register_buffer("std", torch.tensor(config.std or (1.0, 1.0, 1.0)))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        normalised = (images.float() / 255 - self.mean) / self.std
        with _PortableOperations():
            scores: torch.Tensor = self.network(normalised.permute(0, 3, 1, 2))
        return scores.reshape(-1).float()


class _PortableOperations(TorchFunctionMode):
    """Puts equal operations in place of those that ONNX lacks, or that its runtimes do badly."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        replacements: dict[Any, Callable[..., Any]] = {
            torch.Tensor.double: torch.Tensor.float,  # Runtimes for phones and GPUs have no float64.
            torch.Tensor.unflatten: _unflatten,
            functional.logsigmoid: _log_sigmoid,
            functional.adaptive_max_pool2d: _adaptive_max_pool,
        }
        return replacements.get(function, function)(*args, **(kwargs or {}))


def _unflatten(tensor: torch.Tensor, dim: int, sizes: Sequence[int]) -> torch.Tensor:
    """Tracing would fix every axis of the result, the batch included."""
    dim %= tensor.ndim
    return tensor.reshape(*tensor.shape[:dim], *sizes, *tensor.shape[dim + 1 :])


def _log_sigmoid(logits: torch.Tensor) -> torch.Tensor:
    """The exporters take the logarithm of a sigmoid, which saturates."""
    return logits.clamp(max=0) - (1 + (-logits.abs()).exp()).log()


def _adaptive_max_pool(maps: torch.Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """ONNX pools only in windows of one size."""
    if return_indices:
        return functional.adaptive_max_pool2d(maps, output_size, return_indices=True)
    sizes = (output_size, output_size) if isinstance(output_size, int) else output_size
    for axis, cells in zip((-2, -1), sizes, strict=True):
        length = int(maps.shape[axis])
        cells = cells or length
        windows = []
        for cell in range(cells):
            start = cell * length // cells
            end = -(-(cell + 1) * length // cells)  # Rounded up.
            windows.append(maps.narrow(axis, start, end - start).amax(axis))
        maps = torch.stack(windows, axis)
    return maps


def graph_of(network: torch.nn.Module, config: NetworkConfig, location: str) -> bytes:
    """`network` gives the scores of normalised images.

    Tracing is many times as quick as `torch.export`, and only it can read TorchScript. It knows fewer operations.
    """
    module = _FromBytes(network, config)
    complaints = []
    for exporter in (_by_tracing, _by_torch_export):
        try:
            with _quietly(), torch.no_grad():
                return _for_any_batch(exporter, module, input_shape(config))
        except Exception as error:  # The network's own code runs here too.
            complaints.append(one_line(error.__cause__ or error))
    raise InputError(
        f"The model {location} cannot be written as ONNX. Replace the operation that torch names, or keep the model "
        f"in torch. Tracing: {complaints[0]} With torch.export: {complaints[1]}"
    )


def _for_any_batch(
    exporter: Callable[[torch.nn.Module, torch.Tensor], bytes], module: torch.nn.Module, shape: tuple[int, int, int]
) -> bytes:
    """A network's code, or the file that it was saved in, may fix the size of its batch."""
    example = torch.zeros(_EXAMPLE_IMAGES, *shape, dtype=torch.uint8)
    graph = exporter(module, example)
    if batches.is_free(graph, shape):
        return graph
    return batches.one_at_a_time(exporter(module, example[:1]), shape)


def _by_tracing(module: torch.nn.Module, example: torch.Tensor) -> bytes:
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        module = torch.jit.trace(module, example, check_trace=False)  # The exporter takes TorchScript only as a whole.
    buffer = io.BytesIO()
    torch.onnx.export(
        module,
        (example,),
        buffer,  # type: ignore[arg-type]
        dynamo=False,
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_axes={INPUT: {0: BATCH}, OUTPUT: {0: BATCH}},
        opset_version=OPSET,
    )
    return buffer.getvalue()


def _by_torch_export(module: torch.nn.Module, example: torch.Tensor) -> bytes:
    program: Any = torch.onnx.export(
        module,
        (example,),
        dynamo=True,
        input_names=[INPUT],
        output_names=[OUTPUT],
        dynamic_shapes=({0: torch.export.Dim.AUTO},),
        opset_version=OPSET,
        verbose=False,
    )
    batch_axis = program.model.graph.inputs[0].shape[0]
    if not isinstance(batch_axis, int):
        program.rename_axes({batch_axis: BATCH})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold stack traces, with this machine's paths.
    return bytes(program.model_proto.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters warn of much that may go wrong, and the check shows whether it did.

    A trace that fails prints its whole graph from C++, past `sys.stdout`.
    """
    with ExitStack() as restoring, warnings.catch_warnings(action="ignore"), open(os.devnull, "w") as nowhere:
        logging.disable(logging.WARNING)
        restoring.callback(logging.disable, logging.NOTSET)
        stdout = os.dup(_STDOUT)
        restoring.callback(os.close, stdout)
        os.dup2(nowhere.fileno(), _STDOUT)
        restoring.callback(os.dup2, stdout, _STDOUT)
        yield
