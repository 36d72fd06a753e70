"""Lowering a standardised ONNX graph to a TFLite file that takes NHWC images.

This writer is our own because no converter installs beside current versions of the runtimes.
"""

import onnx

from reidrt.arrays import Array
from reidrt.backends.tflite.writer import arithmetic, layers, movement
from reidrt.backends.tflite.writer.flatbuffer import Builder
from reidrt.backends.tflite.writer.lowering import NHWC, Lowering
from reidrt.errors import ModelError, UnsupportedError
from reidrt.onnx_graphs import node_title

RULES = layers.RULES | arithmetic.RULES | movement.RULES


def lower(model: onnx.ModelProto, images: Array, name: str, *, half: bool, metadata: dict[str, str]) -> bytes:
    """Write a standard graph as TFLite, node by node. With `half`, the weights are stored in FP16."""
    builder = Builder(half=half)
    graph = model.graph
    lowering = Lowering(model, images, builder)
    source = builder.tensor(lowering.shape(graph.input[0].name, NHWC))
    lowering.bind(graph.input[0].name, source, NHWC)
    for node in graph.node:
        if node.output[0] in lowering.values:  # A constant, or arithmetic on shapes.
            continue
        try:
            if node.op_type not in RULES or node.domain not in ("", "ai.onnx"):
                raise UnsupportedError("the writer has no such operator")
            RULES[node.op_type](lowering, node)
        except UnsupportedError as error:
            raise ModelError(
                f"Cannot write {node_title(node)} of {name} as TFLite: {error}. "
                "Use ONNX or OpenVINO instead, or end the graph before this node with `output`."
            ) from None
    result = lowering.get(graph.output[0].name)
    builder.rename(source, graph.input[0].name)
    builder.rename(result, graph.output[0].name)
    return builder.finish(source, result, metadata)
