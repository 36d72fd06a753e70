"""Exact rewrites that make a float graph faster on a CPU, one crop at a time. Their results stay in the cache.

Each is used only on the runtime where it measured faster.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.checkpoints.architectures.graph import NEGLIGIBLE
from reidrt.convert import graphs
from reidrt.convert.passes.interface import modernised
from reidrt.convert.tuning import blocked, gates
from reidrt.convert.tuning.sideways import turn_sideways
from reidrt.runtime.protocol import Network


class Tuned(NamedTuple):
    """`sideways` means that it takes (1, 3, W, H). `rewrites` names what was done."""

    model: onnx.ModelProto
    sideways: bool
    rewrites: list[str]


def tune(network: Network, backend: str) -> Tuned:
    model = modernised(graphs.load(network.path))
    graph, (height, width) = model.graph, network.size
    graphs.keep_output(graph, graphs.port(network.output.name, network.output.dtype, None))
    graphs.assign(graph.input, [graphs.port(network.input.name, "float32", network.input_shape(1))])
    shapes, constants = graphs.survey(model, np.zeros(network.input_shape(1), np.float32))
    graphs.assign(graph.output, [graphs.port(network.output.name, network.output.dtype, shapes[network.output.name])])
    _settle_constants(graph, constants)
    rewrites = ["negligible weights zeroed"] if _zero_negligible(graph) else []
    has_gates = bool(gates.find(graph, shapes))
    sideways = height > width and (backend == "onnxruntime" or has_gates) and turn_sideways(graph, shapes)
    if sideways:
        rewrites.append("turned sideways")
    groups = gates.find(graph, shapes)
    if backend == "openvino" and groups:
        gates.merge(graph, groups)
        rewrites.append("gates merged")
    elif backend == "onnxruntime" and (faster := blocked.with_blocked_gates(model, groups)):
        model = faster
        rewrites.append("gates in the blocked layout")
    graphs.prune(graphs.tidy(model).graph)
    return Tuned(model, sideways, rewrites)


def _settle_constants(graph: onnx.GraphProto, constants: dict[str, Array]) -> None:
    """Store whatever does not depend on the pixels, so that the patterns need not look through it."""
    steady = [node for node in graph.node if all(name in constants for name in node.output)]
    graph.initializer.extend(numpy_helper.from_array(constants[name], name) for node in steady for name in node.output)
    graphs.assign(graph.node, [node for node in graph.node if node.output[0] not in constants])
    graphs.prune(graph)


def _zero_negligible(graph: onnx.GraphProto) -> bool:
    """Only convolutions' weights: a tiny epsilon elsewhere is meant."""
    weights, changed = {name for node in graph.node if node.op_type == "Conv" for name in node.input[1:]}, False
    for tensor in graph.initializer:
        if tensor.name in weights and tensor.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor)
            if (tiny := (np.abs(values) < NEGLIGIBLE) & (values != 0)).any():
                tensor.CopyFrom(numpy_helper.from_array(np.where(tiny, np.float32(0), values), tensor.name))
                changed = True
    return changed
