"""Giving any graph the interface of an exported file: float32 NCHW images in, one float32 row per crop out."""

import difflib
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
from onnx import version_converter

from reidrt.errors import ModelError, listing
from reidrt.images import Layout, Preprocess
from reidrt.onnx_graphs import editing
from reidrt.onnx_graphs.editing import Editor, computed_tensors, replace_items, value_info, with_only_outputs
from reidrt.onnx_graphs.precision import to_fp32
from reidrt.onnx_graphs.running import with_outputs
from reidrt.specs import BatchRule, Network, TensorSpec

_OLDEST_OPSET = 13  # The first with per-channel quantisation. The other passes know no older operator forms.


def cut_at(model: onnx.ModelProto, output: str, name: str) -> onnx.ModelProto:
    """End the graph at a tensor, or at a node's result."""
    graph = model.graph
    results = {node.name: node.output[0] for node in graph.node} | {key: key for key in computed_tensors(graph)}
    if output not in results:
        close = difflib.get_close_matches(output, results, 5) or computed_tensors(graph)[-5:]
        raise ModelError(f"{name} has no tensor '{output}'. Set `output` to one that it has, such as {listing(close)}.")
    inferred = onnx.shape_inference.infer_shapes(model).graph
    known = {value.name: value for value in (*inferred.value_info, *inferred.output)}
    return with_only_outputs(model, known.get(results[output]) or value_info(results[output], "float32", None))


def standard_graph(network: Network) -> onnx.ModelProto:
    """Read a network as an FP32 graph with the standard interface.

    It has the network's input size and chosen outputs, and its smallest batch, which the self-check takes as right.
    """
    model = editing.load_onnx(network.path)
    model = modernised(with_only_outputs(model, *(model.graph.output[index] for index in network.output_indices)))
    _strip_notes(model)
    graph = model.graph
    batch = network.batch.minimum
    _adapt_input(graph, network)
    replace_items(graph.input, [value_info(network.input.name, "float32", [batch, 3, *network.size])])
    images = np.zeros((batch, 3, *network.size), np.float32)
    results = with_outputs(model, [port.name for port in network.outputs])(images)
    declared = []
    for port in network.outputs:
        result = results[port.name]
        shape = (batch, result.size // batch) if network.gives_vectors else result.shape
        _adapt_output(graph, port, shape[1] if len(shape) != result.ndim else None)
        declared.append(value_info(port.name, "float32", list(shape)))
    replace_items(graph.output, declared)
    return to_fp32(model)


def standard_network(source: Network, model: onnx.ModelProto, layout: Layout = "nchw") -> Network:
    """Describe the file that a standard graph of `source` is written to."""
    size = editing.fixed_batch(model) or None
    shape = (size, 3, *source.size) if layout == "nchw" else (size, *source.size, 3)
    sides = [[side.dim_value for side in value.type.tensor_type.shape.dim[1:]] for value in model.graph.output]
    images = TensorSpec(source.input.name, shape, "float32")
    outputs = tuple(TensorSpec(port.name, (size, *sides[n]), "float32") for n, port in enumerate(source.outputs))
    standard = replace(source, input=images, outputs=outputs, output_indices=tuple(range(len(sides))))
    return replace(standard, layout=layout, batch=BatchRule(size or 1, size))


def modernised(model: onnx.ModelProto) -> onnx.ModelProto:
    if any(entry.domain in ("", "ai.onnx") and entry.version < _OLDEST_OPSET for entry in model.opset_import):
        with suppress(RuntimeError):  # Then the graph goes on as it is, and the later proofs judge the outcome.
            return editing.tidy(version_converter.convert_version(model, _OLDEST_OPSET))
    return model


def _strip_notes(model: onnx.ModelProto) -> None:
    """PyTorch's exporter leaves stack traces, with the paths of the machine that it ran on, in these fields."""
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")


def rename_tensor(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
        for attribute in node.attribute:
            rename_tensor(attribute.g, old, new)


def _only_moved_then_cast(graph: onnx.GraphProto, name: str) -> bool:
    """Tell whether a tensor's type makes no difference, so that it can be float32 as it stands."""
    moves = ("Transpose", "Identity", "Gather", "Slice", "Reshape")
    readers = (node for node in graph.node if name in editing.inputs_of(node) and node.op_type not in ("Cast", "Shape"))
    return all(node.op_type in moves and _only_moved_then_cast(graph, node.output[0]) for node in readers)


def _adapt_input(graph: onnx.GraphProto, network: Network) -> None:
    editor = Editor(graph)
    source = network.input
    x = source.name
    if network.layout == "nhwc":
        x = editor.op("Transpose", x, perm=[0, 2, 3, 1])
    if source.quantisation:
        scale = np.float32(source.quantisation[0])
        zero_point = np.array(source.quantisation[1], source.dtype)
        x = editor.op("QuantizeLinear", x, editor.constant(scale), editor.constant(zero_point))
    elif source.dtype != "float32" and not _only_moved_then_cast(graph, source.name):
        x = editor.op("Cast", x, to=graph.input[0].type.tensor_type.elem_type)
    rename_tensor(graph, source.name, x)
    replace_items(graph.node, [*editor.nodes, *graph.node])


def _adapt_output(graph: onnx.GraphProto, result: TensorSpec, width: int | None) -> None:
    """Append what turns an output into float32, and with `width` into one vector of that length per image."""
    editor = Editor(graph)
    x = editor.name("raw")
    rename_tensor(graph, result.name, x)
    if result.quantisation:
        scale = np.float32(result.quantisation[0])
        zero_point = np.array(result.quantisation[1], result.dtype)
        x = editor.op("DequantizeLinear", x, editor.constant(scale), editor.constant(zero_point))
    elif result.dtype != "float32":
        x = editor.op("Cast", x, to=onnx.TensorProto.FLOAT)
    if width:
        x = editor.op("Reshape", x, editor.constant(np.array([-1, width], np.int64)))
    graph.node.extend(editor.nodes)
    rename_tensor(graph, x, result.name)


def with_input_for(model: onnx.ModelProto, fed: Preprocess, wanted: Preprocess) -> onnx.ModelProto:
    """Put in front of a standard graph what turns the colour order and scaling of `fed` into those of `wanted`."""
    result = editing.clone(model)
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
