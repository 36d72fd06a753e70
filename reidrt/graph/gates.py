"""OSNet's channel gates, found by pattern. The streams of a block share one, so it can weigh all at once."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidrt.arrays import Array
from reidrt.graph.editing import CycleError, Editor, clone, pruned, tidy
from reidrt.graph.running import tensor_shapes
from reidrt.graph.sideways import averages_a_map

_GATE_FROM_ITS_END = ["Sigmoid", "Conv", "Relu", "Conv"]


@dataclass
class GateGroup:
    """The multiplications by one gate. `weights` are its two layers' kernels and biases."""

    weights: list[Array]
    products: list[onnx.NodeProto] = field(default_factory=list)


def find_gates(model: onnx.ModelProto) -> list[GateGroup]:
    """Find each x * sigmoid(conv(relu(conv(mean(x))))), grouped by equal weights.

    The nodes are the model's own, and each Mul is turned so that its stream comes first.
    """
    graph = model.graph
    shapes = tensor_shapes(model)
    makers = {name: node for node in graph.node for name in node.output}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    groups: dict[bytes, GateGroup] = {}
    for product in (node for node in graph.node if node.op_type == "Mul"):
        for stream, gate in itertools.permutations(list(product.input)):
            weights = _gate_weights(stream, gate, makers, stored)
            if weights and _is_dense(weights, shapes[stream][1]):
                product.input[:] = stream, gate
                key = b"".join(values.tobytes() for values in weights)
                groups.setdefault(key, GateGroup(weights)).products.append(product)
    return [group for group in groups.values() if len(group.products) > 1]


def with_merged_gates(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Compute the gates of each group as one batch."""
    result = clone(model)
    groups = find_gates(result)
    if not groups:
        return None
    editor = Editor(result.graph)
    for group in groups:
        names = [editor.constant(values) for values in group.weights]
        means = editor.op("Concat", *(editor.op("GlobalAveragePool", node.input[0]) for node in group.products), axis=0)
        hidden = editor.op("Relu", editor.op("Conv", means, *names[:2], kernel_shape=[1, 1]))
        gates = editor.op("Sigmoid", editor.op("Conv", hidden, *names[2:], kernel_shape=[1, 1]))
        hand_out(editor, gates, group.products)
    return with_gate_nodes(result, editor)


def hand_out(editor: Editor, gates: str, takers: list[onnx.NodeProto], size: int = 1) -> None:
    """Split `gates` along the first axis, into the takers' second inputs."""
    for node in takers:
        node.input[1] = editor.name("gate")
    sizes = editor.constant(np.array([size] * len(takers)))
    results = [node.input[1] for node in takers]
    editor.nodes.append(helper.make_node("Split", [gates, sizes], results, editor.name("split")))


def with_gate_nodes(model: onnx.ModelProto, editor: Editor) -> onnx.ModelProto | None:
    """Put an editor's merged gates in their places. None if one gate of a group waits for another."""
    model.graph.node.extend(editor.nodes)
    try:
        return pruned(tidy(model))
    except CycleError:
        return None


def _gate_weights(
    stream: str, gate: str, makers: dict[str, onnx.NodeProto], stored: dict[str, onnx.TensorProto]
) -> list[Array] | None:
    """Return the kernels and biases of the gate that is computed from `stream`, if that is what `gate` is."""
    trail = []
    for kind in _GATE_FROM_ITS_END:
        if gate not in makers or makers[gate].op_type != kind:
            return None
        trail.append(makers[gate])
        gate = makers[gate].input[0]
    mean = makers.get(gate)
    if mean is None or not averages_a_map(mean, stored) or mean.input[0] != stream:
        return None
    _, second, _, first = trail
    names = [*first.input[1:], *second.input[1:]]
    if len(names) != 4 or not set(names) <= set(stored):
        return None
    return [numpy_helper.to_array(stored[name]) for name in names]


def _is_dense(weights: list[Array], channels: int) -> bool:
    first, _, second, _ = weights
    hidden = len(first)
    return first.shape == (hidden, channels, 1, 1) and second.shape == (channels, hidden, 1, 1)
