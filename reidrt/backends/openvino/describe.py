"""Describing an OpenVINO IR: an .xml file with its weights in a .bin."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reidrt import specs
from reidrt.arrays import Array
from reidrt.backends.openvino.core import OPENVINO, read_model, shared_core
from reidrt.backends.openvino.document import read_document
from reidrt.backends.openvino.record import has_ultralytics_notes, stated_evidence
from reidrt.backends.openvino.ssd import class_count
from reidrt.specs import BatchRule, Description, ModelStats, Network, Node, TensorSpec, weight_precision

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
    inputs, outputs = (tuple(map(_port, ends)) for ends in (model.inputs, model.outputs))
    precision = weight_precision(counts, quantised=quantised or counts["int8"] + counts["uint8"] > counts.total() / 2)
    notes = {specs.CLASS_COUNT_NOTE: str(count)} if (count := class_count(document)) else {}
    description = Description(inputs, outputs, BatchRule(), precision, metadata=document.metadata, notes=notes)
    if len(model.inputs) != 1 or not description.inputs[0].shape:
        return description
    source = model.inputs[0]
    port = description.inputs[0]
    size = source.get_partial_shape()[0]
    tensors = {_key(tensor): tensor for node in nodes for tensor in node.outputs()}
    batch = BatchRule(max(1, size.min_length), size.max_length if size.max_length > 0 else None)
    return specs.with_graph_evidence(
        replace(description, batch=batch),
        _neutral_nodes(nodes),
        _key(source),
        {_key(tensor): found.name for tensor, found in zip(model.outputs, outputs, strict=True)},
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


def _fixes_batch(shape: Any) -> bool:
    """Tell whether a Reshape's target is a constant that holds the batch size, also behind a change of type."""
    node = shape.get_node()
    if node.get_type_name() in ("Convert", "Reshape", "Unsqueeze"):
        return _fixes_batch(node.input_value(0))
    return node.get_type_name() == "Constant" and specs.fixes_batch(np.array(node.get_data()).ravel())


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
        front.reshape(list(specs.probe_shape(port) or ()))
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1", "ENABLE_CPU_PINNING": "NO"}
    request = shared_core().compile_model(front, "CPU", settings).create_infer_request()
    return lambda images: np.asarray(request.infer(images)[0])


def count_openvino(network: Network) -> ModelStats:
    """Count a model's weights and multiply-adds, and list the reshapes that hold the batch size."""
    model = read_model(network.path)
    batch = network.batch.minimum
    model.reshape(list(network.input_shape(batch)))
    parameters = 0
    work = 0
    hazards = []
    operators = Counter[str]()
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        result = _sides(node.output(0))
        if kind == "Constant":
            if result and node.get_element_type().get_type_name() not in ("i32", "i64"):
                parameters += math.prod(result)
            continue
        operators[kind] += kind not in ("Parameter", "Result")
        if kind in ("Convolution", "GroupConvolution"):
            work += math.prod(result) * math.prod(_sides(node.input_value(1))) // result[1]
        elif kind == "MatMul":
            work += math.prod(result) * _sides(node.input_value(0))[-2 if node.get_attributes()["transpose_a"] else -1]
        elif kind == "Reshape" and _sides(node.input_value(0))[:1] == [batch] and _fixes_batch(node.input_value(1)):
            hazards.append(f"layer '{node.get_friendly_name()}' (Reshape) holds the batch size in a constant")
    return ModelStats(parameters, work // batch, dict((+operators).most_common()), hazards)


def _sides(tensor: Any) -> list[int]:
    return [side.min_length for side in tensor.get_partial_shape()]
