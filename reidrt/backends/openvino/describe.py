"""Describing an OpenVINO IR: an .xml file with its weights in a .bin."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.openvino.core import OPENVINO, read_model, shared_core, weights_file
from reidrt.errors import ModelError
from reidrt.images import PRESETS
from reidrt.network import (
    METADATA_KEY,
    ULTRALYTICS,
    BatchRule,
    Description,
    Evidence,
    InputScaling,
    Node,
    TensorSpec,
    probe_shape,
    scaling_evidence,
    weight_precision,
    with_graph_evidence,
)

_OLDEST_IR = 10
_ZOO_MODEL = re.compile(r"(person|face)-reidentification-retail-\d+|vehicle-reid-\d+")
_DTYPES = {"f16": "float16", "f32": "float32", "f64": "float64", "bf16": "bfloat16"}
_DTYPES |= {"u8": "uint8", "i8": "int8", "u16": "uint16", "i16": "int16", "i32": "int32"}
_LAYERS = ("Convolution", "GroupConvolution", "MatMul")
_PASSING = ("Convert", "Reshape", "Squeeze", "FakeQuantize", "Result")


def describe_ir(path: Path) -> Description:
    """Read an IR's inputs, outputs, precision and metadata, and what it does to its input."""
    weights = weights_file(path)
    _check_files(path, weights)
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
        metadata=model.get_rt_info([METADATA_KEY]).astype(str) if model.has_rt_info([METADATA_KEY]) else "",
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
        lambda scaling: _stated(model, path, scaling or InputScaling(), port),
    )


def _check_files(path: Path, weights: Path) -> None:
    """OpenVINO's own errors for these three faults do not name the cause."""
    root = ElementTree.parse(path).getroot()
    if root.tag != "net":
        raise ValueError(f"its root element is <{root.tag}>, not the <net> of an OpenVINO model")
    version = int(root.get("version", "0"))
    if version < _OLDEST_IR:
        raise ModelError(
            f"{path} is in IR version {version}, which OpenVINO no longer reads (it needs {_OLDEST_IR} or later). "
            "Download a current build of the model, or convert its source again."
        )
    spans = (data.attrib for data in root.iterfind("layers/layer[@type='Const']/data"))
    needed = max((int(span.get("offset", 0)) + int(span.get("size", 0)) for span in spans), default=0)
    if needed and not weights.is_file():
        raise ModelError(f"{path} keeps its weights in {weights.name}, which is missing. Put it in the same folder.")
    if needed and weights.stat().st_size < needed:
        raise ModelError(
            f"{weights} is truncated or belongs to another model: it has {weights.stat().st_size} bytes and "
            f"{path.name} needs {needed}. Copy or download it again."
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


def _stated(model: Any, path: Path, scaling: InputScaling, port: TensorSpec) -> Evidence | None:
    """Find the recipe that an IR's conversion record points to, or Ultralytics' notes beside it."""

    def recorded(key: str) -> str:
        place = ["conversion_parameters", key]
        return str(model.get_rt_info(place).astype(str)) if model.has_rt_info(place) else ""

    if name := _ZOO_MODEL.search(recorded("model_name") + " " + recorded("input_model")):
        return Evidence(PRESETS["openvino-zoo"], f"its conversion record names Open Model Zoo's {name[0]}")
    # Model Optimizer could fuse the scale and the channel swap into the first convolution. The record keeps them.
    mean = _numbers(recorded("mean_values"), 0)
    scale = _numbers(recorded("scale_values") or recorded("scale"), 1)
    reverses = recorded("reverse_input_channels") == "True"
    order = [2, 1, 0] if reverses else [0, 1, 2]  # The values are for the channels after the swap.
    told = InputScaling(1 / scale[order], -mean[order] / scale[order], tuple(order))
    if (told.rescales or (reverses and not scaling.rescales)) and (found := scaling_evidence(told, port)):
        return replace(found, reason=f"by its conversion record, {found.reason}")
    if reverses and not scaling.reverses:
        return scaling_evidence(scaling._replace(order=told.order), port)
    notes = path.with_name("metadata.yaml")
    return (
        ULTRALYTICS
        if not scaling.rescales and notes.is_file() and b"author: Ultralytics" in notes.read_bytes()
        else None
    )


def _numbers(text: str, default: float) -> Array:
    """Read one value a channel from such texts as "data[123.675,116.28,103.53]", "(255)" and "255.0"."""
    try:
        values = np.array(re.split(r"[\[(]", text)[-1].strip("]) ").replace(",", " ").split(), float)
    except ValueError:
        values = np.empty(0)
    return np.broadcast_to(values if values.size in (1, 3) and values.all() else default, 3).astype(float)
