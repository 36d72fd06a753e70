"""Lowering the operators that only move values about."""

import numpy as np
import onnx

from reidrt.backends.tflite.writer.lowering import Lowering, Rule
from reidrt.errors import UnsupportedError
from reidrt.onnx_graphs import attributes_of

_NEEDS_FIXED_BATCH = "it cuts along the batch, which TFLite can do only at a fixed size (set `batch`)"


def _same(lowering: Lowering, node: onnx.NodeProto) -> None:
    if node.op_type == "Cast" and attributes_of(node)["to"] not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        raise UnsupportedError("only float tensors are supported")
    lowering.bind(node.output[0], *lowering.as_held(node.input[0]))


def _transpose(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = lowering.as_held(node.input[0])
    moved = attributes_of(node).get("perm") or list(reversed(range(len(order))))
    lowering.bind(node.output[0], x, [moved.index(axis) for axis in order])


def _reshape(lowering: Lowering, node: onnx.NodeProto) -> None:
    result = node.output[0]
    lowering.bind(result, lowering.builder.reshape(lowering.get(node.input[0]), lowering.shapes[result]))


def _concat(lowering: Lowering, node: onnx.NodeProto) -> None:
    order = lowering.order(next(name for name in node.input if name not in lowering.values))
    inputs = [lowering.get(name, order) for name in node.input]
    shape = lowering.shape(node.output[0], order)
    axis = order.index(attributes_of(node)["axis"] % len(order))
    lowering.bind(node.output[0], lowering.builder.op("CONCATENATION", inputs, shape, axis=axis), order)


def _take(lowering: Lowering, source: str, result: str, spans: dict[int, range]) -> None:
    """Add a strided slice. `spans` has the positions to keep on each ONNX axis that is cut."""
    x, order = lowering.as_held(source)
    builder = lowering.builder
    if any(lowering.shapes[source][axis] < 0 for axis in spans):
        raise UnsupportedError(_NEEDS_FIXED_BATCH)
    cuts = [spans.get(axis, range(0)) for axis in order]
    whole = sum(1 << place for place, axis in enumerate(order) if axis not in spans)
    to_the_start = sum(1 << place for place, cut in enumerate(cuts) if cut.stop < 0)
    bounds = [builder.indices([getattr(cut, part) for cut in cuts]) for part in ("start", "stop", "step")]
    shape = lowering.shape(result, order)
    sliced = builder.op("STRIDED_SLICE", [x, *bounds], shape, beginMask=whole, endMask=whole | to_the_start)
    lowering.bind(result, sliced, order)


def _slice(lowering: Lowering, node: onnx.NodeProto) -> None:
    shape = lowering.shapes[node.input[0]]
    starts = lowering.constant(node, 1)
    ends = lowering.constant(node, 2)
    axes = lowering.constant(node, 3, range(len(starts)))
    steps = lowering.constant(node, 4, [1] * len(starts))
    spans = {
        int(axis) % len(shape): range(abs(shape[axis]))[int(start) : int(end) : int(step)]
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
        if (start, step) != (0, 1) or end < 2**31 - 1
    }
    _take(lowering, node.input[0], node.output[0], spans)


def _split(lowering: Lowering, node: onnx.NodeProto) -> None:
    axis = attributes_of(node).get("axis", 0) % len(lowering.shapes[node.input[0]])
    start = 0
    for result in node.output:
        end = start + lowering.shapes[result][axis]
        _take(lowering, node.input[0], result, {axis: range(start, end)} if len(node.output) > 1 else {})
        start = end


def _gather(lowering: Lowering, node: onnx.NodeProto) -> None:
    source = node.input[0]
    picks = lowering.constant(node, 1)
    builder = lowering.builder
    shape = lowering.shapes[source]
    axis = attributes_of(node).get("axis", 0) % len(shape)
    if shape[axis] < 0:
        raise UnsupportedError(_NEEDS_FIXED_BATCH)
    inputs = [lowering.get(source), builder.indices(picks % shape[axis])]
    lowering.bind(node.output[0], builder.op("GATHER", inputs, lowering.shapes[node.output[0]], axis=axis))


def _expand(lowering: Lowering, node: onnx.NodeProto) -> None:
    shape = lowering.shapes[node.output[0]]
    order = lowering.order(node.input[0]) if len(lowering.shapes[node.input[0]]) == len(shape) else range(len(shape))
    ones = np.ones([max(1, shape[axis]) for axis in order], np.float32)
    lowering.bind(node.output[0], lowering.builder.math("MUL", lowering.get(node.input[0], order), ones), order)


def _tile(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = lowering.as_held(node.input[0])
    builder = lowering.builder
    repeats = builder.indices(lowering.constant(node, 1)[list(order)])
    lowering.bind(node.output[0], builder.op("TILE", [x, repeats], lowering.shape(node.output[0], order)), order)


def _pad(lowering: Lowering, node: onnx.NodeProto) -> None:
    """Lower constant, reflected or edge padding."""
    x, order = lowering.as_held(node.input[0])
    builder = lowering.builder
    mode = attributes_of(node).get("mode", "constant")
    widths = np.zeros((len(order), 2), np.int64)
    widths[lowering.constant(node, 3, slice(None))] = lowering.constant(node, 1).reshape(2, -1).T
    value = float(np.sum(lowering.constant(node, 2, 0)))
    inputs = [x, builder.indices(widths[list(order)])]
    shape = lowering.shape(node.output[0], order)
    if widths.min() < 0 or mode == "wrap" or (mode == "edge" and widths.max() > 1):
        raise UnsupportedError(f"TFLite has no such padding ({mode}, {widths.ravel().tolist()})")
    if mode != "constant":
        modes = builder.schema.MirrorPadMode
        result = builder.op("MIRROR_PAD", inputs, shape, mode=modes.REFLECT if mode == "reflect" else modes.SYMMETRIC)
    elif value:
        result = builder.op("PADV2", [*inputs, builder.constant(value)], shape)
    else:
        result = builder.op("PAD", inputs, shape)
    lowering.bind(node.output[0], result, order)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Identity", "Dropout", "Cast"), _same),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    "Transpose": _transpose,
    "Concat": _concat,
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "Expand": _expand,
    "Tile": _tile,
    "Pad": _pad,
}
