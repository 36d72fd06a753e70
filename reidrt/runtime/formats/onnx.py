"""Describing an ONNX file. Importing `onnx` is slow, so callers cache the result and import this late."""

from __future__ import annotations

import graphlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidrt.arrays import Array
from reidrt.errors import ModelError
from reidrt.images.preprocess import PRESETS
from reidrt.runtime.formats.description import Description, Evidence, batch_rule, weight_precision
from reidrt.runtime.formats.head import Step, batch_norm, evidence, quantised_range, reversal, trace
from reidrt.runtime.formats.metadata import KEY
from reidrt.runtime.protocol import Port

_QUANTISED = {"DequantizeLinear", "QLinearConv", "ConvInteger", "MatMulInteger", "QLinearMatMul"}
_PASSING = {"Identity", "Cast", "DequantizeLinear"}


def describe(path: Path) -> Description:
    model = onnx.load_model_from_string(path.read_bytes())
    graph = model.graph
    if not graph.node or not graph.output:
        raise ValueError("it holds no graph")
    side_files, constants = _side_files(path, model), _Constants(graph, path.parent)
    inputs = tuple(_port(value, graph, constants) for value in graph.input if value.name not in constants.tensors)
    counts: Counter[str] = Counter()
    for tensor in constants.tensors.values():
        counts[_dtype(tensor.data_type)] += math.prod(tensor.dims)
    description = Description(
        inputs,
        tuple(_port(value, graph, constants) for value in graph.output),
        batch_rule(inputs),
        weight_precision(counts, quantised=any(node.op_type in _QUANTISED for node in graph.node)),
        side_files=side_files,
        metadata=next((entry.value for entry in model.metadata_props if entry.key == KEY), ""),
    )
    if len(inputs) != 1:
        return description
    head = trace(
        inputs[0].name, inputs[0], (step for node in in_running_order(graph) for step in _steps(node, constants))
    )
    found = evidence(head, inputs[0])
    # Scaling says nothing of the resize filter. The input name that fast-reid's exporter gives does.
    if found and found.recipe == replace(PRESETS["fastreid"], resize="linear") and "batched_inputs" in inputs[0].name:
        found = Evidence(PRESETS["fastreid"], "it is a fast-reid export, which scales 0..255 pixels itself")
    return replace(description, evidence=found, input_range=head.input_range)


def inputs_of(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node reads, with those that its branches and loop bodies read."""
    inner = [name for attribute in node.attribute for child in attribute.g.node for name in inputs_of(child)]
    return [name for name in (*node.input, *inner) if name]


def in_running_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The standard asks for sorted nodes. Some FP16 converters append their casts, and the runtimes accept that."""
    makers = {name: position for position, node in enumerate(graph.node) for name in node.output}
    needs = {n: [makers[name] for name in inputs_of(node) if name in makers] for n, node in enumerate(graph.node)}
    if all(maker < position for position, earlier in needs.items() for maker in earlier):
        return list(graph.node)
    return [graph.node[position] for position in graphlib.TopologicalSorter(needs).static_order()]


class _Constants:
    """A graph's constant tensors by name."""

    def __init__(self, graph: onnx.GraphProto, folder: Path) -> None:
        self._folder = folder
        self.tensors = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.tensors[node.output[0]] = node.attribute[0].t
            elif node.op_type in ("Identity", "Cast", "Reshape", "Unsqueeze") and node.input[0] in self.tensors:
                self.tensors[node.output[0]] = self.tensors[node.input[0]]

    def small(self, node: onnx.NodeProto, position: int) -> Array | None:
        """A node's input as a flat array, if it is a constant of at most one value a channel or axis."""
        tensor = self.tensors.get(node.input[position]) if position < len(node.input) else None
        if tensor is None or math.prod(tensor.dims) > 4:
            return None
        return numpy_helper.to_array(tensor, str(self._folder)).ravel()

    def quantisation(self, node: onnx.NodeProto) -> tuple[str, float, int] | None:
        """Type, scale and zero point of a QuantizeLinear or DequantizeLinear with one scale."""
        scale, zero_point = self.small(node, 1), self.small(node, 2)
        zero_point = np.zeros(1, np.uint8) if zero_point is None else zero_point
        if scale is None or scale.size != 1 or zero_point.dtype.kind not in "iu":
            return None
        return zero_point.dtype.name, float(scale[0]), int(zero_point[0])


def _dtype(element_type: int) -> str:
    if element_type == onnx.TensorProto.BFLOAT16:  # Older onnx maps it to float32.
        return "bfloat16"
    return str(helper.tensor_dtype_to_np_dtype(element_type).name) if element_type else "unknown"


def _port(value: onnx.ValueInfoProto, graph: onnx.GraphProto, constants: _Constants) -> Port:
    tensor = value.type.tensor_type
    shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
    port = Port(value.name, shape, _dtype(tensor.elem_type))
    for node in graph.node if "int" in port.dtype else ():
        ends = {"DequantizeLinear": node.input, "QuantizeLinear": node.output}.get(node.op_type)
        if ends and ends[0] == value.name and (found := constants.quantisation(node)):
            return replace(port, quantisation=found[1:])
    return port


def _tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """Also those in attributes, branches and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for field, value in message.ListFields():
            for part in () if not field.message_type else [value] if hasattr(value, "ListFields") else value:
                yield from _tensors_in(part)


def _side_files(path: Path, model: onnx.ModelProto) -> tuple[str, ...]:
    names = {
        entry.value
        for tensor in _tensors_in(model)
        for entry in tensor.external_data
        if entry.key == "location" and tensor.data_location == onnx.TensorProto.EXTERNAL
    }
    for name in names:
        location = PureWindowsPath(name)  # Knows both separators, and drives.
        if location.anchor or ".." in location.parts:
            raise ModelError(f"{path} points to weights outside its folder ({name}). Export it as a single file.")
    return tuple(sorted(names))


def _steps(node: onnx.NodeProto, constants: _Constants) -> Iterator[Step]:
    kind, first, outputs = node.op_type, node.input[:1], node.output
    if kind in ("Shape", "Constant") or (outputs and outputs[0] in constants.tensors):
        return
    if kind in _PASSING:
        yield Step("pass", first, outputs)
    elif kind in ("Split", "Concat", "Transpose"):
        yield Step(kind.lower(), node.input if kind == "Concat" else first, outputs)
    elif kind in ("Mul", "Add") and node.input[0] in constants.tensors:
        yield Step(kind.lower(), node.input, outputs, constants.small(node, 0))
    elif kind in ("Mul", "Add", "Div", "Sub", "Gather"):
        yield Step("pick" if kind == "Gather" else kind.lower(), node.input, outputs, constants.small(node, 1))
    elif kind == "Slice":
        yield reversal(first[0], outputs[0], constants.small(node, 4), constants.small(node, 3))
    elif kind == "QuantizeLinear" and (found := constants.quantisation(node)):
        yield Step("range", first, outputs, np.array(quantised_range(*found)))
    elif kind == "BatchNormalization":
        yield from batch_norm(first[0], outputs[0], constants.small(node, 3), constants.small(node, 4))
    else:
        yield Step("other", node.input, outputs)
