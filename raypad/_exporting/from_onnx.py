"""From an ONNX network to a graph that takes bytes and gives scores, by adding nodes before and after it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper

from raypad._datasets.labels import is_bona_fide
from raypad._exporting import batches
from raypad._exporting.interface import INPUT, OUTPUT, input_shape
from raypad._models.kinds.onnx import OnnxConfig

_AXES_ARE_INPUTS_FROM_OPSET = 18


class _Nodes:
    """New nodes and their constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operation: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        """Gives the name of the node's output."""
        output = output or f"step_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, inputs, [output], **attributes))
        return output

    def constant(self, values: Any, dtype: type) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name


def graph_of(config: OnnxConfig, folder: Path) -> bytes:
    model = compose.add_prefix(onnx.load(folder / config.weights), "network/")
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    (network_input,) = (value for value in graph.input if value.name not in weights)

    added = _Nodes()
    _add_normalisation(added, config, network_input)
    added.nodes += graph.node
    opset = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    _add_score(added, config, graph.output[0].name, opset)
    shape = input_shape(config)
    model.graph.CopyFrom(batches.from_bytes_to_scores(added.nodes, [*graph.initializer, *added.constants], shape))
    model.ir_version = max(model.ir_version, 4)  # Before that, each weight had to be listed as an input too.
    wrapped = model.SerializeToString()
    return wrapped if batches.is_free(wrapped, shape) else batches.one_at_a_time(wrapped, shape)


def _add_normalisation(added: _Nodes, config: OnnxConfig, network_input: onnx.ValueInfoProto) -> None:
    images = INPUT
    if network_input.type.tensor_type.elem_type != TensorProto.UINT8:
        images = added.add("Cast", images, to=TensorProto.FLOAT)
        images = added.add("Div", images, added.constant(255, np.float32))
        images = added.add("Sub", images, added.constant(config.mean or 0, np.float32))
        images = added.add("Div", images, added.constant(config.std or 1, np.float32))
    if config.layout == "nchw":
        images = added.add("Transpose", images, perm=[0, 3, 1, 2])
    added.add("Identity", images, output=network_input.name)


def _add_score(added: _Nodes, config: OnnxConfig, network_output: str, opset: int) -> None:
    logits = added.add("Cast", network_output, to=TensorProto.FLOAT)
    logits = added.add("Reshape", logits, added.constant([-1, config.output_count], np.int64))
    if not config.classes:
        added.add("Gather", logits, added.constant(0, np.int64), axis=1, output=OUTPUT)
        return

    (bona_fide,) = (index for index, name in enumerate(config.classes) if is_bona_fide(name))
    attacks = [index for index in range(len(config.classes)) if index != bona_fide]
    attack_logits = added.add("Gather", logits, added.constant(attacks, np.int64), axis=1)
    if opset >= _AXES_ARE_INPUTS_FROM_OPSET:
        attack_logit = added.add("ReduceLogSumExp", attack_logits, added.constant([1], np.int64), keepdims=0)
    else:
        attack_logit = added.add("ReduceLogSumExp", attack_logits, axes=[1], keepdims=0)
    bona_fide_logit = added.add("Gather", logits, added.constant(bona_fide, np.int64), axis=1)
    added.add("Sub", attack_logit, bona_fide_logit, output=OUTPUT)
