"""Preparing a float graph for the exact rewrites that make it faster on a CPU, one crop at a time."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.graph.editing import NEGLIGIBLE, clone, load_onnx, pruned, replace_items, value_info, with_only_output
from reidrt.graph.interface import modernised
from reidrt.graph.running import survey
from reidrt.network import Network


def single_crop_graph(network: Network) -> onnx.ModelProto | None:
    """Return the graph for one crop, with all that does not depend on the pixels stored as constants.

    None if it has branches or loops: the rewrites cannot see into them, and a proof may never take them.
    """
    model = modernised(load_onnx(network.path))
    graph = model.graph
    if any(attribute.HasField("g") or attribute.graphs for node in graph.node for attribute in node.attribute):
        return None
    output = network.output
    model = with_only_output(model, value_info(output.name, output.dtype, None))
    graph = model.graph
    replace_items(graph.input, [value_info(network.input.name, "float32", network.input_shape(1))])
    shapes, constants = survey(model, np.zeros(network.input_shape(1), np.float32))
    replace_items(graph.output, [value_info(output.name, output.dtype, shapes[output.name])])
    folded = [name for node in graph.node for name in node.output if name in constants]
    graph.initializer.extend(numpy_helper.from_array(constants[name], name) for name in folded)
    replace_items(graph.node, [node for node in graph.node if node.output[0] not in constants])
    return pruned(model)


def without_negligible_weights(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Set the convolution weights that are all but zero to zero. A tiny epsilon elsewhere is meant."""
    result = clone(model)
    weights = {name for node in result.graph.node if node.op_type == "Conv" for name in node.input[1:]}
    changed = False
    for tensor in result.graph.initializer:
        if tensor.name in weights and tensor.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor)
            negligible = (np.abs(values) < NEGLIGIBLE) & (values != 0)
            if negligible.any():
                tensor.CopyFrom(numpy_helper.from_array(np.where(negligible, np.float32(0), values), tensor.name))
                changed = True
    return result if changed else None
