"""OSNet's channel gates, found by pattern. The streams of a block share one, so it can weigh all at once."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidrt.arrays import Array
from reidrt.convert import graphs
from reidrt.convert.tuning.sideways import Shapes, averages_a_map


@dataclass
class Group:
    """`weights` are the two layers' kernels and biases. In each Mul, the stream comes first."""

    weights: list[Array]
    products: list[onnx.NodeProto] = field(default_factory=list)


def find(graph: onnx.GraphProto, shapes: Shapes) -> list[Group]:
    """Each x * sigmoid(conv(relu(conv(mean(x))))), grouped by equal weights."""
    makers = {name: node for node in graph.node for name in node.output}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    groups: dict[bytes, Group] = {}
    for product in (node for node in graph.node if node.op_type == "Mul"):
        for stream, gate in (list(product.input), list(product.input)[::-1]):
            trail = [makers.get(gate)]
            while trail[-1] and len(trail) < 5:
                trail.append(makers.get(trail[-1].input[0]))
            nodes = [node for node in trail if node]
            if [node.op_type for node in nodes[:4]] != ["Sigmoid", "Conv", "Relu", "Conv"] or len(nodes) < 5:
                continue
            names = [*nodes[3].input[1:], *nodes[1].input[1:]]
            if not (averages_a_map(nodes[4], stored) and nodes[4].input[0] == stream and set(names) <= set(stored)):
                continue
            weights = [numpy_helper.to_array(stored[name]) for name in names]
            if len(weights) == 4 and (weights[0].shape[1:], weights[2].shape) == _dense(
                shapes[stream][1], len(weights[0])
            ):
                product.input[:] = stream, gate
                key = b"".join(values.tobytes() for values in weights)
                groups.setdefault(key, Group(weights)).products.append(product)
    return [group for group in groups.values() if len(group.products) > 1]


def _dense(channels: int, hidden: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (channels, 1, 1), (channels, hidden, 1, 1)


def merge(graph: onnx.GraphProto, groups: list[Group]) -> None:
    editor = graphs.Editor(graph)
    for group in groups:
        names = [editor.constant(values) for values in group.weights]
        means = editor.op("Concat", *(editor.op("GlobalAveragePool", node.input[0]) for node in group.products), axis=0)
        hidden = editor.op("Relu", editor.op("Conv", means, *names[:2], kernel_shape=[1, 1]))
        hand_out(
            editor, editor.op("Sigmoid", editor.op("Conv", hidden, *names[2:], kernel_shape=[1, 1])), group.products
        )
    graph.node.extend(editor.nodes)


def hand_out(editor: graphs.Editor, gates: str, takers: list[onnx.NodeProto], size: int = 1) -> None:
    """Split along the first axis, into the takers' second inputs."""
    for node in takers:
        node.input[1] = editor.name("gate")
    sizes, results = [size] * len(takers), [node.input[1] for node in takers]
    editor.nodes.append(
        helper.make_node("Split", [gates, editor.constant(np.array(sizes))], results, editor.name("split"))
    )
