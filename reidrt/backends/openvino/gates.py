"""Merging OSNet's channel gates. The streams of a block share one, so it can weigh all of them at once.

OpenVINO then dispatches far fewer tiny layers, which makes OSNet x0.25 about a tenth faster.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper

from reidrt.arrays import Array
from reidrt.backends.interface import Converted, NotConvertibleError
from reidrt.graph import CycleError, Editor, attributes_of, pruned, standard_graph, standard_network, survey, tidy
from reidrt.network import Network

_GATE_FROM_ITS_END = ["Sigmoid", "Conv", "Relu", "Conv"]


@dataclass
class _GateGroup:
    """The multiplications by one gate. `weights` are its two layers' kernels and biases."""

    weights: list[Array]
    products: list[onnx.NodeProto] = field(default_factory=list)


def merge_gates(network: Network) -> Converted:
    """Rewrite a graph for one crop, so that the gates of each group are computed as one batch."""
    model = standard_graph(network)
    if any(attribute.HasField("g") or attribute.graphs for node in model.graph.node for attribute in node.attribute):
        raise NotConvertibleError("it has branches or loops, which the proof might not take")
    groups = _find_gates(model, network.size)
    if not groups:
        raise NotConvertibleError("it has no gates that share their weights")
    editor = Editor(model.graph)
    for group in groups:
        names = [editor.constant(values) for values in group.weights]
        means = editor.op("Concat", *(editor.op("GlobalAveragePool", node.input[0]) for node in group.products), axis=0)
        hidden = editor.op("Relu", editor.op("Conv", means, *names[:2], kernel_shape=[1, 1]))
        gates = editor.op("Sigmoid", editor.op("Conv", hidden, *names[2:], kernel_shape=[1, 1]))
        for node in group.products:
            node.input[1] = editor.name("gate")
        sizes = editor.constant(np.ones(len(group.products), np.int64))
        results = [node.input[1] for node in group.products]
        editor.nodes.append(helper.make_node("Split", [gates, sizes], results, editor.name("split")))
    model.graph.node.extend(editor.nodes)
    try:
        model = pruned(tidy(model))
    except CycleError:
        raise NotConvertibleError("one of its gates waits for another with the same weights") from None
    return Converted(model.SerializeToString(), standard_network(network, model), ("gates merged",))


def _find_gates(model: onnx.ModelProto, size: tuple[int, int]) -> list[_GateGroup]:
    """Find each x * sigmoid(conv(relu(conv(mean(x))))), grouped by equal weights.

    The nodes are the model's own, and each Mul is turned so that its stream comes first.
    """
    shapes, constants = survey(model, np.zeros((1, 3, *size), np.float32))
    makers = {name: node for node in model.graph.node for name in node.output}
    groups: dict[bytes, _GateGroup] = {}
    for product in (node for node in model.graph.node if node.op_type == "Mul"):
        for stream, gate in itertools.permutations(list(product.input)):
            weights = _gate_weights(stream, gate, makers, constants)
            if weights and _is_dense(weights, shapes[stream][1]):
                product.input[:] = stream, gate
                key = b"".join(values.tobytes() for values in weights)
                groups.setdefault(key, _GateGroup(weights)).products.append(product)
    return [group for group in groups.values() if len(group.products) > 1]


def _gate_weights(
    stream: str, gate: str, makers: dict[str, onnx.NodeProto], constants: dict[str, Array]
) -> list[Array] | None:
    """Return the kernels and biases of the gate that is computed from `stream`, if that is what `gate` is."""
    trail = []
    for kind in _GATE_FROM_ITS_END:
        if gate not in makers or makers[gate].op_type != kind:
            return None
        trail.append(makers[gate])
        gate = makers[gate].input[0]
    mean = makers.get(gate)
    if mean is None or not _averages_a_map(mean, constants) or mean.input[0] != stream:
        return None
    _, second, _, first = trail
    names = [*first.input[1:], *second.input[1:]]
    if len(names) != 4 or not set(names) <= set(constants):
        return None
    return [constants[name] for name in names]


def _averages_a_map(node: onnx.NodeProto, constants: dict[str, Array]) -> bool:
    if node.op_type != "ReduceMean":
        return node.op_type == "GlobalAveragePool"
    axes = constants.get(node.input[1], ()) if node.input[1:] else attributes_of(node).get("axes", ())
    return sorted(axis % 4 for axis in axes) == [2, 3]


def _is_dense(weights: list[Array], channels: int) -> bool:
    first, _, second, _ = weights
    hidden = len(first)
    return first.shape == (hidden, channels, 1, 1) and second.shape == (channels, hidden, 1, 1)
