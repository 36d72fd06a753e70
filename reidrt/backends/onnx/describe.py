"""Describing an ONNX file. Importing `onnx` is slow, so callers cache the result and import this late."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper

from reidrt import onnx_graphs, specs
from reidrt.arrays import Array
from reidrt.backends.onnx.front import front_runner, neutral_node
from reidrt.errors import ModelError
from reidrt.images import PRESETS
from reidrt.onnx_graphs import attributes_of, cycled, load_onnx, standard_graph, survey, tidy
from reidrt.specs import METADATA_KEY, Description, Evidence, InputScaling, ModelStats, Network, TensorSpec, batch_rule

_KEEPING_A_CONSTANT = {"Identity", "Cast", "Reshape", "Unsqueeze", "Transpose", "QuantizeLinear", "DequantizeLinear"}
_QUANTISED = {"DequantizeLinear", "QLinearConv", "ConvInteger", "MatMulInteger", "QLinearMatMul"}


def describe_onnx(
    path: Path, stated: Callable[[InputScaling | None, TensorSpec], Evidence | None] = lambda *_: None
) -> Description:
    """Read a graph's inputs, outputs, precision and metadata, and what it does to its input.

    `stated` returns what notes from outside the graph say, given what its front does to its input.
    """
    model = onnx.load_model_from_string(path.read_bytes())
    if not model.graph.node or not model.graph.output:
        raise ValueError("it holds no graph")
    model = tidy(inliner.inline_local_functions(model) if model.functions else model)
    graph = model.graph
    notes = {entry.key: entry.value for entry in model.metadata_props}
    constants = _Constants(graph, path.parent)
    inputs = tuple(_port(value, graph, constants) for value in graph.input if value.name not in constants.tensors)
    counts: Counter[str] = Counter()
    for tensor in constants.tensors.values():
        counts[_dtype(tensor.data_type)] += math.prod(tensor.dims)
    outputs = tuple(_port(value, graph, constants) for value in graph.output)
    precision = specs.weight_precision(counts, quantised=any(node.op_type in _QUANTISED for node in graph.node))
    metadata = notes.get(METADATA_KEY, "")
    description = Description(inputs, outputs, batch_rule(inputs), precision, metadata=metadata, notes=notes)
    if len(inputs) != 1:
        return description
    description = specs.with_graph_evidence(
        description,
        [neutral_node(node, constants.tensors) for node in graph.node],
        inputs[0].name,
        {port.name: port.name for port in description.outputs},
        lambda end, count: front_runner(model, path.parent, str(end), count),
        stated=lambda scaling: stated(scaling, inputs[0]),
    )
    found = description.evidence
    # Scaling says nothing of the resize filter. The input name that fast-reid's exporter gives does.
    scales_like_fastreid = found and found.preprocessing == replace(PRESETS["fastreid"], resize="linear")
    if scales_like_fastreid and "batched_inputs" in inputs[0].name:
        found = Evidence(PRESETS["fastreid"], "it is a fast-reid export, which scales 0..255 pixels itself")
    size = None
    if notes.get("author") == "Ultralytics":
        found = found if found and found.source == "file" else specs.ULTRALYTICS
        sides = re.fullmatch(r"\[(\d{1,4}), (\d{1,4})\]", notes.get("imgsz", ""))
        size = (int(sides[1]), int(sides[2])) if sides else None
    is_training = any(map(_uses_batch_statistics, graph.node))
    doubts = _doubts_batch(graph, constants)
    return replace(description, evidence=found, recorded_size=size, in_training_mode=is_training, doubts_batch=doubts)


def _uses_batch_statistics(node: onnx.NodeProto) -> bool:
    is_training = len(node.output) > 1 or any(field.name == "training_mode" and field.i for field in node.attribute)
    return node.op_type == "BatchNormalization" and is_training


def _doubts_batch(graph: onnx.GraphProto, constants: _Constants) -> bool:
    """Tell whether the input declares a batch of 0, or one above 1 where the rest of the graph still says 1."""
    declared, *others = (value.type.tensor_type.shape.dim[:1] for value in (*graph.input, *graph.output))
    if not declared or not declared[0].HasField("dim_value") or declared[0].dim_value in (-1, 1):
        return False
    targets = (constants.small(node, 1) for node in graph.node if node.op_type == "Reshape")
    firsts = [*(dims[0].dim_value for dims in others if dims), *(t[0] for t in targets if t is not None and t.size)]
    return declared[0].dim_value == 0 or 1 in firsts


class _Constants:
    """A graph's constant tensors by name."""

    def __init__(self, graph: onnx.GraphProto, folder: Path) -> None:
        self._folder = folder
        self.tensors = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type in _KEEPING_A_CONSTANT and node.input[0] in self.tensors:
                self.tensors[node.output[0]] = self.tensors[node.input[0]]

    def small(self, node: onnx.NodeProto, position: int) -> Array | None:
        """Return a node's input as a flat array, if it is a constant of at most one value per channel or axis."""
        tensor = self.tensors.get(node.input[position]) if position < len(node.input) else None
        if tensor is None or math.prod(tensor.dims) > 4:
            return None
        return numpy_helper.to_array(tensor, str(self._folder)).ravel()

    def quantisation(self, node: onnx.NodeProto) -> tuple[str, float, int] | None:
        """Type, scale and zero point of a QuantizeLinear or DequantizeLinear with one scale."""
        scale = self.small(node, 1)
        zero_point = self.small(node, 2)
        zero_point = np.zeros(1, np.uint8) if zero_point is None else zero_point
        if scale is None or scale.size != 1 or zero_point.dtype.kind not in "iu":
            return None
        return zero_point.dtype.name, float(scale[0]), int(zero_point[0])


def _dtype(element_type: int) -> str:
    if element_type == onnx.TensorProto.BFLOAT16:  # Older onnx maps it to float32.
        return "bfloat16"
    return str(helper.tensor_dtype_to_np_dtype(element_type).name) if element_type else "unknown"


def _port(value: onnx.ValueInfoProto, graph: onnx.GraphProto, constants: _Constants) -> TensorSpec:
    tensor = value.type.tensor_type
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    port = TensorSpec(value.name, shape, _dtype(tensor.elem_type))
    for node in graph.node if "int" in port.dtype else ():
        ends = {"DequantizeLinear": node.input, "QuantizeLinear": node.output}.get(node.op_type)
        if ends and ends[0] == value.name and (found := constants.quantisation(node)):
            return replace(port, quantisation=found[1:])
    return port


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """Yield every tensor in a message, also those in attributes, branches and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            for part in () if not field.message_type else [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(part)


def external_files(path: Path, model_name: str) -> list[str]:
    """List the side files that a model names. One outside its folder is refused."""
    model = onnx.load_model_from_string(path.read_bytes())
    external = (tensor for tensor in _tensors_in(model) if tensor.data_location == onnx.TensorProto.EXTERNAL)
    names = {entry.value for tensor in external for entry in tensor.external_data if entry.key == "location"}
    for name in names:
        location = PureWindowsPath(name)  # Knows both separators, and drives.
        if location.anchor or ".." in location.parts:
            raise ModelError(f"{model_name} points to weights outside its folder ({name}). Export it as a single file.")
    return sorted(names)


def count_onnx(network: Network, images: Array) -> ModelStats:
    """Count a graph's weights and multiply-adds, and try to open its batch to find the hazards."""

    original = load_onnx(network.path).graph
    model = standard_graph(network)
    batch = network.batch.minimum
    shapes, _ = survey(model, cycled(images, batch))
    work = 0
    for node in model.graph.node:
        results = math.prod(shapes[node.output[0]])
        if node.op_type in ("Conv", "ConvInteger", "QLinearConv"):
            work += results * math.prod(shapes[node.input[3 if node.op_type == "QLinearConv" else 1]][1:])
        elif node.op_type in ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"):
            work += results * shapes[node.input[0]][0 if attributes_of(node).get("transA") else -1]
    try:
        _, repairs = onnx_graphs.with_dynamic_batch(model, images, network.batch)
        hazards = [f"{node} is tied to the batch size; `export` repairs that" for node in repairs]
    except onnx_graphs.UnrepairableError as error:
        hazards = [f"{error}; that cannot be repaired"]
    # Scalars and 64-bit integers are bounds, scales and shapes.
    weights = [t for t in original.initializer if t.dims and t.data_type != t.INT64]
    operators = Counter(node.op_type for node in original.node)
    return ModelStats(sum(math.prod(t.dims) for t in weights), work // batch, dict(operators.most_common()), hazards)
