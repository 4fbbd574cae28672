"""Tensors that say they are on a GPU, for running the GPU's code on a machine that has none.

    with fake_cuda() as gpu:
        scores = network.to("cuda")(batch.to("cuda")).tolist()
    assert gpu.blocking_copies

As with torch's FakeTensorMode, CUDA's autocast applies, mixing devices raises, and `.numpy()` is refused. Unlike
there, a tensor has values, which the CPU computes. So scores can be compared, and code that depends on values runs.
Tensors can be made on the device only by the thread that entered the context, as it is that thread's mode.
"""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten

DEVICE = torch.device("cuda", 0)
_CPU = torch.device("cpu")

# The host must wait for the device's values to know the size of these operations' results.
_SIZED_BY_VALUES = (aten.nonzero, aten.masked_select, aten._unique2, aten.unique_dim)
_READ_VALUES = (aten._local_scalar_dense, aten.item, aten.is_nonzero, aten.equal, aten.allclose)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


@dataclass
class FakeGpu:
    """`blocking_copies` names each time that the host waited for the device. `operations` counts all but views."""

    blocking_copies: list[str] = field(default_factory=list)
    operations: Counter = field(default_factory=Counter)

    def clear(self):
        self.blocking_copies.clear()
        self.operations.clear()


class FakeCudaTensor(torch.Tensor):
    """`values_on_cpu` is the real tensor behind it."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        # A view must be of the same sort as its base, whichever mode it is taken in.
        with torch.inference_mode(values.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(
                cls,
                values.shape,
                strides=values.stride(),
                storage_offset=values.storage_offset(),
                dtype=values.dtype,
                device=DEVICE,
            )
        tensor.values_on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise RuntimeError(f"{operation} used the fake GPU on another thread, or after its context")

    def __repr__(self):
        return f"FakeCudaTensor({self.values_on_cpu})"

    def tolist(self):
        return self.cpu().tolist()

    def backward(self):
        _backward(self)

    def data_ptr(self):
        return self.values_on_cpu.data_ptr()

    def new_tensor(self, data, dtype=None):
        return torch.tensor(data, dtype=dtype or self.dtype, device=DEVICE)


class _FakeCudaMode(TorchDispatchMode):
    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        named_devices = [leaf.type for leaf in leaves if isinstance(leaf, torch.device)]
        has_input_on_gpu = any(tensor.is_cuda for tensor in tensors)
        if not has_input_on_gpu and "cuda" not in named_devices:
            return operation(*args, **kwargs)
        if operation.overloadpacket in (aten.to, aten.type_as):  # In inference mode these arrive whole.
            with self:
                return operation.decompose(*args, **kwargs)

        result_is_on_gpu = named_devices[0] == "cuda" if named_devices else has_input_on_gpu
        _require_one_device(operation, args, tensors)
        self._record(operation, args, kwargs, result_is_on_gpu)
        on_cpu = _CPU_EQUIVALENTS.get(operation, operation)
        result = on_cpu(*tree_map(_unwrapped, args), **tree_map(_unwrapped, kwargs))
        inputs = {id(_unwrapped(tensor)): tensor for tensor in tensors}

        def wrapped(value):
            if id(value) in inputs:  # The operation worked in place.
                return inputs[id(value)]
            if isinstance(value, torch.Tensor) and result_is_on_gpu:
                return FakeCudaTensor(value)
            return value

        return tree_map(wrapped, result)

    def _record(self, operation, args, kwargs, result_is_on_gpu):
        name = operation.overloadpacket
        if not operation.is_view:
            self.gpu.operations[name.__name__] += 1
        if name is aten._to_copy and args[0].is_cuda != result_is_on_gpu and not kwargs.get("non_blocking"):
            self.gpu.blocking_copies.append("upload" if result_is_on_gpu else "download")
        elif name is aten.copy_ and args[0].is_cuda != args[1].is_cuda:
            self.gpu.blocking_copies.append("upload" if args[0].is_cuda else "download")
        elif name in _READ_VALUES or name in _SIZED_BY_VALUES:
            self.gpu.blocking_copies.append(name.__name__)
        elif name in _INDEXING:
            indices = [index for index in args[1] if index is not None]
            if any(index.dtype == torch.bool or not index.is_cuda for index in indices):
                self.gpu.blocking_copies.append(name.__name__)


def _require_one_device(operation, args, tensors):
    """CUDA allows a single number on the CPU, and indices there."""
    if operation.overloadpacket is aten.copy_:
        return
    if operation.overloadpacket in _INDEXING and args[0].is_cuda:
        tensors = [args[0], *(value for value in args[2:] if isinstance(value, torch.Tensor))]
    is_on_gpu = {tensor.is_cuda for tensor in tensors if tensor.is_cuda or tensor.ndim}
    if len(is_on_gpu) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {operation} got cuda:0 and cpu")


def _unwrapped(value):
    if isinstance(value, FakeCudaTensor):
        return value.values_on_cpu
    return _CPU if isinstance(value, torch.device) else value


def _batch_norm(*args):
    return (*aten.native_batch_norm(*args), torch.empty(0, dtype=torch.uint8))


def _batch_norm_backward(inputs, gradient, weight, mean, variance, saved_mean, saved_variance, epsilon, reserve):
    statistics = (mean, variance, saved_mean, saved_variance)
    return aten.native_batch_norm_backward(gradient, inputs, weight, *statistics, True, epsilon, [True] * 3)


def _softmax(inputs, dimension, half_to_float):
    return aten._softmax(inputs.float() if half_to_float else inputs, dimension, False)


_CPU_EQUIVALENTS = {
    aten.cudnn_batch_norm.default: _batch_norm,
    aten.cudnn_batch_norm_backward.default: _batch_norm_backward,
    aten._softmax.default: _softmax,
}


def _made_on_cpu_then_moved(factory):
    """torch builds a tensor from Python's numbers out of any mode's sight."""

    def make(data, *args, device=None, **kwargs):
        tensor = factory(data, *args, **kwargs)
        return tensor if device is None else tensor.to(device)

    return make


@torch.no_grad()
def _backward(loss):
    """torch's own engine asks the driver for its streams. This calls the same derivatives, in the order they need."""
    gradients = {loss.grad_fn: {0: torch.ones_like(loss)}}
    for node in _backward_order(loss.grad_fn):
        incoming = gradients.pop(node, None)
        if incoming is None:
            continue
        if hasattr(node, "variable"):  # A parameter.
            parameter = node.variable
            earlier = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            parameter.grad = earlier.add_(incoming[0])
            continue
        outgoing = node(*(incoming.get(slot) for slot in range(len(node._input_metadata))))
        if not isinstance(outgoing, tuple):
            outgoing = (outgoing,)
        for (source, slot), gradient in zip(node.next_functions, outgoing, strict=True):
            if source is not None and gradient is not None:
                expected = source._input_metadata[slot]
                gradient = gradient.sum_to_size(expected.shape).to(expected.dtype)
                slots = gradients.setdefault(source, {})
                slots[slot] = slots[slot] + gradient if slot in slots else gradient


def _backward_order(root):
    """Each node of the graph, after all those that use its result."""
    users = {root: set()}
    unvisited = [root]
    while unvisited:
        node = unvisited.pop()
        for source, _ in node.next_functions:
            if source is None:
                continue
            if source not in users:
                unvisited.append(source)
            users.setdefault(source, set()).add(node)
    return TopologicalSorter(users).static_order()


@contextlib.contextmanager
def fake_cuda():
    gpu = FakeGpu()
    with pytest.MonkeyPatch.context() as patch:
        if not torch.cuda.is_available():
            patch.setattr(torch.cuda, "_lazy_init", lambda: None)
            torch._C._ensureCUDADeviceGuardSet()
        patch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
        patch.setattr(torch.cuda, "synchronize", lambda device=None: gpu.blocking_copies.append("synchronize"))
        patch.setattr(torch.cuda, "get_device_name", lambda device=None: "Fake GPU")
        patch.setattr(torch, "tensor", _made_on_cpu_then_moved(torch.tensor))
        patch.setattr(torch, "as_tensor", _made_on_cpu_then_moved(torch.as_tensor))
        patch.setattr(torch.__future__, "_overwrite_module_params_on_conversion", True)
        with _FakeCudaMode(gpu):
            yield gpu
