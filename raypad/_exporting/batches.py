"""Giving a free batch size to a graph that was made for one image."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, compose, helper, numpy_helper

from raypad._exporting.interface import BATCH, INPUT, OUTPUT

_FATAL_ERRORS_ONLY = 4
_TRIAL_SIZES = (1, 3)


def is_free(graph: bytes, image_shape: tuple[int, int, int]) -> bool:
    """Whether it takes any batch size. A graph may declare that it does, and have a fixed one within."""
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = _FATAL_ERRORS_ONLY
    session = onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
    for size in _TRIAL_SIZES:
        try:
            (scores,) = session.run(None, {INPUT: np.zeros((size, *image_shape), np.uint8)})
        except Exception:  # ONNX Runtime's errors share no other base.
            return False
        if scores.shape != (size,):
            return False
    return True


def one_at_a_time(graph: bytes, image_shape: tuple[int, int, int]) -> bytes:
    """A graph that runs this one on each image of a batch in turn, by ONNX's `Scan`."""
    model = compose.add_prefix(onnx.load_from_string(graph), "one/")
    single = model.graph
    shapes = {"batch_of_one": [1, *image_shape], "no_axes": []}
    body = helper.make_graph(
        [
            helper.make_node("Reshape", ["image", "batch_of_one"], [single.input[0].name]),
            *single.node,
            helper.make_node("Reshape", [single.output[0].name, "no_axes"], ["its_score"]),
        ],
        "one image",
        inputs=[helper.make_tensor_value_info("image", TensorProto.UINT8, image_shape)],
        outputs=[helper.make_tensor_value_info("its_score", TensorProto.FLOAT, [])],
        initializer=[
            *single.initializer,
            *(numpy_helper.from_array(np.array(shape, np.int64), name) for name, shape in shapes.items()),
        ],
    )
    scan = helper.make_node("Scan", [INPUT], [OUTPUT], body=body, num_scan_inputs=1)
    model.graph.CopyFrom(from_bytes_to_scores([scan], [], image_shape))
    return bytes(model.SerializeToString())


def from_bytes_to_scores(
    nodes: list[onnx.NodeProto], constants: list[TensorProto], image_shape: tuple[int, int, int]
) -> onnx.GraphProto:
    """These nodes as a graph with an export's input and output."""
    return helper.make_graph(
        nodes,
        "detector",
        inputs=[helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [BATCH, *image_shape])],
        outputs=[helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [BATCH])],
        initializer=constants,
    )
