"""Fitting a graph to a host that preprocesses in its own way."""

import numpy as np
import onnx

from reidrt.images import Preprocess
from reidrt.onnx_graphs.editing import Editor, clone, replace_items
from reidrt.onnx_graphs.interface import rename_tensor


def with_input_for(model: onnx.ModelProto, fed: Preprocess, wanted: Preprocess) -> onnx.ModelProto:
    """Put in front of a standard graph what turns the colour order and scaling of `fed` into those of `wanted`."""
    result = clone(model)
    graph = result.graph
    editor = Editor(graph)
    source = x = graph.input[0].name
    order = np.array([0, 1, 2] if fed.color == wanted.color else [2, 1, 0], np.int64)
    gains = np.array(fed.std)[order] / wanted.std
    offsets = (np.array(fed.mean)[order] - wanted.mean) / wanted.std
    if fed.color != wanted.color:
        x = editor.op("Gather", x, editor.constant(order), axis=1)
    for kind, values, idle in (("Mul", gains, 1), ("Add", offsets, 0)):
        if (values != idle).any():
            x = editor.op(kind, x, editor.constant(values.astype(np.float32).reshape(1, 3, 1, 1)))
    rename_tensor(graph, source, x)
    replace_items(graph.node, [*editor.nodes, *graph.node])
    return result
