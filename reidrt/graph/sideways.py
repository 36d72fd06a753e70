"""Swapping a network's height and width, with its kernels.

Convolution kernels work along a row and take the padded columns one at a time. A person's crop has short rows,
down to 4 pixels at the end of a ResNet, and on its side they are twice as long.
"""

from __future__ import annotations

import onnx
from onnx import numpy_helper

from reidrt.graph.editing import Editor, attributes_of, clone, pruned
from reidrt.graph.running import tensor_shapes

_WINDOWED = {"Conv", "MaxPool", "AveragePool"}
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "PRelu"}
_INDIFFERENT = {
    *("Relu", "LeakyRelu", "Elu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip", "Identity"),
    *("BatchNormalization", "InstanceNormalization", "GlobalAveragePool", "GlobalMaxPool"),
}

Shapes = dict[str, tuple[int, ...]]


def turned_sideways(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Make a graph take (N, 3, W, H). None if its input is not tall, or any layer might tell rows from columns."""
    model = clone(model)
    graph = model.graph
    shapes = tensor_shapes(model)
    height, width = shapes[graph.input[0].name][2:]
    stored = {tensor.name: tensor for tensor in graph.initializer}
    maps = {name for name, shape in shapes.items() if name not in stored and len(shape) == 4 and shape[2:] != (1, 1)}
    nodes = [node for node in graph.node if maps.intersection([*node.input, *node.output])]
    if height <= width or graph.output[0].name in maps or not all(_symmetric(node, shapes, stored) for node in nodes):
        return None
    editor = Editor(graph)
    for node in nodes:
        for position, name in enumerate(node.input):
            if name in stored and len(shapes[name]) == 4 and shapes[name][2:] != (1, 1):
                node.input[position] = editor.constant(numpy_helper.to_array(stored[name]).swapaxes(2, 3))
        for attribute in node.attribute if node.op_type in _WINDOWED else ():
            if attribute.name in ("kernel_shape", "strides", "dilations", "pads"):
                attribute.ints[:] = [attribute.ints[place ^ 1] for place in range(len(attribute.ints))]
    sides = graph.input[0].type.tensor_type.shape.dim
    sides[2].dim_value = width
    sides[3].dim_value = height
    return pruned(model)


def averages_a_map(node: onnx.NodeProto, stored: dict[str, onnx.TensorProto]) -> bool:
    if node.op_type != "ReduceMean":
        return node.op_type == "GlobalAveragePool"
    given = [numpy_helper.to_array(stored[name]) for name in node.input[1:] if name in stored]
    return sorted(axis % 4 for axis in (given[0] if given else attributes_of(node).get("axes", []))) == [2, 3]


def _symmetric(node: onnx.NodeProto, shapes: Shapes, stored: dict[str, onnx.TensorProto]) -> bool:
    if node.op_type in _BROADCASTING:
        return all(len(shapes[name]) == 4 or set(shapes[name][-2:]) <= {1} for name in node.input)
    if node.op_type == "Concat":
        return attributes_of(node)["axis"] in (1, -3)
    return len(node.output) == 1 and (node.op_type in _WINDOWED | _INDIFFERENT or averages_a_map(node, stored))
