"""An ONNX graph's nodes in neutral terms, and running those before its first learned layer."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.onnx_graphs import Editor, attributes_of, inputs_of, reference_session
from reidrt.specs import Node

Constants = Mapping[str, onnx.TensorProto]

_WEIGHT_POSITIONS = {"QLinearConv": 3, "QLinearMatMul": 3, "QGemm": 3}
_PASSING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Dropout", "QuantizeLinear", "DequantizeLinear"}


def neutral_node(node: onnx.NodeProto, constants: Constants) -> Node:
    kind = node.op_type
    inputs = [name for name in inputs_of(node) if name not in constants]
    weights = [constants.get(name) for name in node.input[_WEIGHT_POSITIONS.get(kind, 1) :][:1]]
    names = " ".join([node.name, *node.input[1:]])
    if "Conv" in kind:  # Its weights are learned even where the graph computes them.
        return Node("conv", inputs, node.output, tuple(weights[0].dims) if weights and weights[0] else (4, 4), names)
    if ("MatMul" in kind or "Gemm" in kind) and weights and weights[0]:
        sides = tuple(weights[0].dims)
        return Node("dense", inputs, node.output, sides if attributes_of(node).get("transB") else sides[::-1], names)
    if _holds_a_layer(node):
        return Node("other", inputs, node.output, (4, 4))
    is_passing = kind in _PASSING or (kind == "Add" and len(inputs) == 1)
    return Node("shape" if kind in ("Shape", "Size") else "pass" if is_passing else "other", inputs, node.output)


def _holds_a_layer(node: onnx.NodeProto) -> bool:
    inner = [child for attribute in node.attribute for child in attribute.g.node]
    return any(child.op_type in ("Conv", "Gemm", "MatMul") or _holds_a_layer(child) for child in inner)


def front_runner(model: onnx.ModelProto, folder: Path, end: str, count: int) -> Callable[[Array], Array]:
    """Make a function that gives the tensor `end`, from those of the first `count` nodes that it needs."""
    needed = {end}
    nodes: list[onnx.NodeProto] = []
    for node in reversed(model.graph.node[:count]):
        if needed.intersection(node.output):
            nodes.insert(0, node)
            needed.update(inputs_of(node))
    stored = {t.name: numpy_helper.to_array(t, str(folder)) for t in model.graph.initializer if t.name in needed}
    graph = onnx.GraphProto(name="front", node=nodes, input=model.graph.input, output=[onnx.ValueInfoProto(name=end)])
    graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in stored.items())
    _drop_learned_scales(graph, stored)
    run = reference_session(onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=graph))
    return lambda images: run({graph.input[0].name: images})[0]


def _drop_learned_scales(graph: onnx.GraphProto, stored: Mapping[str, Array]) -> None:
    """Keep only the statistics of a trained batch norm. They describe the input, and its scale and shift do not."""
    editor = Editor(graph)
    for node in graph.node:
        if node.op_type == "BatchNormalization" and set(node.input[1:]) <= set(stored):
            scale, _, mean, variance = (stored[name] for name in node.input[1:])
            if mean.any() and not math.isclose(variance.max(), 1, rel_tol=1e-3):
                node.input[1:3] = editor.constant(np.ones_like(scale)), editor.constant(np.zeros_like(scale))
