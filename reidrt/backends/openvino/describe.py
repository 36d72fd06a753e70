"""Describing an OpenVINO IR: an .xml file with its weights in a .bin."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.openvino.core import OPENVINO, read_model, shared_core
from reidrt.backends.openvino.document import read_document
from reidrt.backends.openvino.record import has_ultralytics_notes, stated_evidence
from reidrt.backends.openvino.ssd import class_count
from reidrt.specs import (
    CLASS_COUNT_NOTE,
    BatchRule,
    Description,
    Node,
    TensorSpec,
    probe_shape,
    weight_precision,
    with_graph_evidence,
)

_DTYPES = {"f16": "float16", "f32": "float32", "f64": "float64", "bf16": "bfloat16"}
_DTYPES |= {"u8": "uint8", "i8": "int8", "u16": "uint16", "i16": "int16", "i32": "int32"}
_LAYERS = ("Convolution", "GroupConvolution", "MatMul")
_PASSING = ("Convert", "Reshape", "Squeeze", "FakeQuantize", "Result")


def describe_ir(path: Path, name: str) -> Description:
    """Read an IR's inputs, outputs, precision and metadata, and what it does to its input."""
    document = read_document(path, name)  # OpenVINO's own errors for a faulty file do not name the cause.
    model = read_model(path)
    nodes = model.get_ordered_ops()
    counts: Counter[str] = Counter()
    for node in nodes:
        if node.get_type_name() == "Constant":
            counts[_dtype(node.output(0))] += math.prod(node.output(0).get_shape())
    quantised = any(node.get_type_name() == "FakeQuantize" for node in nodes)
    description = Description(
        tuple(map(_port, model.inputs)),
        tuple(map(_port, model.outputs)),
        BatchRule(),
        weight_precision(counts, quantised=quantised or counts["int8"] + counts["uint8"] > counts.total() / 2),
        metadata=document.metadata,
        notes={CLASS_COUNT_NOTE: str(count)} if (count := class_count(document)) else {},
    )
    if len(model.inputs) != 1 or not description.inputs[0].shape:
        return description
    source = model.inputs[0]
    port = description.inputs[0]
    size = source.get_partial_shape()[0]
    tensors = {_key(tensor): tensor for node in nodes for tensor in node.outputs()}
    return with_graph_evidence(
        replace(
            description, batch=BatchRule(max(1, size.min_length), size.max_length if size.max_length > 0 else None)
        ),
        _neutral_nodes(nodes),
        _key(source),
        {_key(tensor): found.name for tensor, found in zip(model.outputs, description.outputs, strict=True)},
        lambda end, _: _front_runner(model, tensors[end], port),
        lambda key: _port(tensors[key]).name,
        lambda scaling: stated_evidence(document.record, has_ultralytics_notes(path), scaling, port),
    )


def _dtype(tensor: Any) -> str:
    name: str = tensor.get_element_type().get_type_name()
    return _DTYPES.get(name, name)


def _port(tensor: Any) -> TensorSpec:
    shape = tensor.get_partial_shape()
    sides = tuple(side.get_length() if side.is_static else None for side in shape) if shape.rank.is_static else ()
    name = tensor.get_any_name() if tensor.get_names() else tensor.get_node().get_friendly_name()
    return TensorSpec(name, sides, _dtype(tensor))


def _key(tensor: Any) -> Hashable:
    return tensor.get_node().get_name(), tensor.get_index()


def small_constant(tensor: Any) -> Array | None:
    """Return a small constant's values, also behind a change of type or shape."""
    node = tensor.get_node()
    kind = node.get_type_name()
    if kind == "Constant":
        return np.array(node.get_data()).ravel() if math.prod(tensor.get_shape()) <= 4 else None
    if kind in ("Convert", "Reshape", "Unsqueeze"):
        return small_constant(node.input_value(0))
    return None


def _neutral_nodes(nodes: list[Any]) -> list[Node]:
    """Translate the operators that depend on the input."""
    live: set[Hashable] = set()
    found = []
    for node in nodes:
        kind = node.get_type_name()
        inputs = [key for key in map(_key, node.input_values()) if key in live]
        if not inputs and kind != "Parameter":
            continue
        outputs = list(map(_key, node.outputs()))
        live.update(outputs)
        if kind in _LAYERS and len(inputs) == 1:
            weights = node.input_value(1)
            sides = [side.min_length for side in weights.get_partial_shape()]
            if kind == "GroupConvolution":
                sides[:2] = [sides[0] * sides[1]]
            elif kind == "MatMul" and not node.get_attributes()["transpose_b"]:
                sides.reverse()
            names = f"{node.get_friendly_name()} {weights.get_node().get_friendly_name()}"
            found.append(Node("dense" if kind == "MatMul" else "conv", inputs, outputs, tuple(sides), names))
        else:
            is_passing = kind in _PASSING or (kind in ("Add", "Multiply") and len(inputs) == 1)
            found.append(Node("shape" if kind == "ShapeOf" else "pass" if is_passing else "other", inputs, outputs))
    return found


def _front_runner(model: Any, end: Any, port: TensorSpec) -> Callable[[Array], Array]:
    front = OPENVINO.load().Model([end], model.get_parameters()).clone()
    if None in port.shape:
        front.reshape(list(probe_shape(port) or ()))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1", "ENABLE_CPU_PINNING": "NO"}
    request = shared_core().compile_model(front, "CPU", settings).create_infer_request()
    return lambda images: np.asarray(request.infer(images)[0])
