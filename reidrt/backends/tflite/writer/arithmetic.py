"""Lowering element-wise operators, reductions and norms. They work in whatever order a tensor is held."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.backends.tflite.writer.flatbuffer import Builder
from reidrt.backends.tflite.writer.lowering import Lowering, Order, Rule
from reidrt.errors import UnsupportedError
from reidrt.onnx_graphs import attributes_of

_UNARY = {"Sigmoid": "LOGISTIC", "Tanh": "TANH", "Sqrt": "SQRT", "Exp": "EXP", "Log": "LOG", "Neg": "NEG", "Abs": "ABS"}
_UNARY |= {"HardSwish": "HARD_SWISH"}
_BINARY = {"Add": "ADD", "Sum": "ADD", "Mean": "ADD", "Sub": "SUB", "Mul": "MUL", "Div": "DIV", "Pow": "POW"}
_BINARY |= {"Max": "MAXIMUM", "Min": "MINIMUM"}
_REDUCERS = {"ReduceMean": "MEAN", "GlobalAveragePool": "MEAN"}
_REDUCERS |= {"ReduceMax": "REDUCE_MAX", "GlobalMaxPool": "REDUCE_MAX"}
_REDUCERS |= {"ReduceMin": "REDUCE_MIN", "ReduceSum": "SUM", "ReduceSumSquare": "SUM", "ReduceL2": "SUM"}


def _clamped(builder: Builder, x: int, low: float, high: float) -> int:
    x = builder.math("MAXIMUM", x, low) if low > -3e38 else x
    return builder.math("MINIMUM", x, high) if high < 3e38 else x


def _hard_sigmoid(b: Builder, x: int, options: dict[str, Any]) -> int:
    return _clamped(b, b.math("ADD", b.math("MUL", x, options.get("alpha", 0.2)), options.get("beta", 0.5)), 0.0, 1.0)


def _softplus(b: Builder, x: int, _: dict[str, Any]) -> int:
    rest = b.math("LOG", b.math("ADD", b.math("EXP", b.math("NEG", b.math("ABS", x))), 1.0))  # Cannot overflow.
    return b.math("ADD", b.math("RELU", x), rest)


def _elu(b: Builder, x: int, options: dict[str, Any]) -> int:
    below = b.math("MUL", b.math("ELU", b.math("MINIMUM", x, 0.0)), options.get("alpha", 1.0))
    return b.math("ADD", b.math("RELU", x), below)


def _erf(b: Builder, x: int, _: dict[str, Any]) -> int:
    """Abramowitz and Stegun's formula 7.1.26, good to 1.5e-7. Exported GELUs need it, and TFLite has no erf."""
    t = b.math("DIV", 1.0, b.math("ADD", b.math("MUL", b.math("ABS", x), 0.3275911), 1.0))
    series = b.math("MUL", t, 1.061405429)
    for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
        series = b.math("MUL", b.math("ADD", series, coefficient), t)
    tail = b.math("MUL", series, b.math("EXP", b.math("NEG", b.math("SQUARE", x))))
    return b.math("MUL", b.math("SUB", 1.0, tail), _clamped(b, b.math("MUL", x, 1e20), -1.0, 1.0))


_FORMULAS: dict[str, Callable[[Builder, int, dict[str, Any]], int]] = {
    "HardSigmoid": _hard_sigmoid,
    "Softplus": _softplus,
    "Elu": _elu,
    "Erf": _erf,
    "Mish": lambda b, x, options: b.math("MUL", x, b.math("TANH", _softplus(b, x, options))),
    "LeakyRelu": lambda b, x, options: b.math("LEAKY_RELU", x, alpha=options.get("alpha", 0.01)),
    "Gelu": lambda b, x, options: b.math("GELU", x, approximate=options.get("approximate") == "tanh"),
    "Reciprocal": lambda b, x, _: b.math("DIV", 1.0, x),
}


def _unary(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = lowering.as_held(node.input[0])
    builder = lowering.builder
    formula = _FORMULAS.get(node.op_type)
    result = formula(builder, x, attributes_of(node)) if formula else builder.math(_UNARY[node.op_type], x)
    lowering.bind(node.output[0], result, order)


def _clip(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = lowering.as_held(node.input[0])
    low = 0.0 if node.op_type == "Relu" else float(np.asarray(lowering.constant(node, 1, -np.inf)).item())
    high = float(np.asarray(lowering.constant(node, 2, np.inf)).item())
    activation = {(0.0, np.inf): "RELU", (0.0, 6.0): "RELU6"}.get((low, high))
    if activation is None:
        x = _clamped(lowering.builder, x, low, high)
    elif not lowering.fuse(node.input[0], activation):
        x = lowering.builder.math(activation, x)
    lowering.bind(node.output[0], x, order)


def _binary(lowering: Lowering, node: onnx.NodeProto) -> None:
    builder = lowering.builder
    shape = lowering.shapes[node.output[0]]
    full = [name for name in node.input if name not in lowering.values and len(lowering.shapes[name]) == len(shape)]
    order = lowering.order(next((name for name in full if lowering.shapes[name] == shape), (*full, node.output[0])[0]))
    operands = [lowering.get(name, order) for name in node.input]
    if node.op_type == "PRelu":  # Spelled out, because TFLite's own takes one slope a channel and no other shape.
        below = builder.math("MUL", builder.math("MINIMUM", operands[0], 0.0), operands[1])
        result = builder.math("ADD", builder.math("RELU", operands[0]), below)
    else:
        result = reduce(lambda a, b: builder.math(_BINARY[node.op_type], a, b), operands)
    if node.op_type == "Mean":
        result = builder.math("MUL", result, 1 / len(operands))
    lowering.bind(node.output[0], result, order)


def _reduce(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = lowering.as_held(node.input[0])
    builder = lowering.builder
    options = attributes_of(node)
    every = range(2 if node.op_type.startswith("Global") else 0, len(order))
    axes = [int(axis) % len(order) for axis in options.get("axes", lowering.constant(node, 1, every))]
    keep = bool(options.get("keepdims", 1))
    if node.op_type in ("ReduceSumSquare", "ReduceL2"):
        x = builder.math("SQUARE", x)
    x = builder.reduce(_REDUCERS[node.op_type], x, [order.index(axis) for axis in axes], keep=keep)
    left = [axis for axis in order if keep or axis not in axes]
    result = builder.math("SQRT", x) if node.op_type == "ReduceL2" else x
    lowering.bind(node.output[0], result, [sorted(left).index(axis) for axis in left])


def _by_channel(values: Array, order: Order) -> Array:
    return values.reshape([-1 if axis == 1 else 1 for axis in order])


def _batch_norm(lowering: Lowering, node: onnx.NodeProto) -> None:
    if len(node.output) > 1:
        raise UnsupportedError("it was exported in training mode")
    x, order = lowering.as_held(node.input[0])
    builder = lowering.builder
    scale, shift, mean, variance = (_by_channel(lowering.constant(node, position), order) for position in (1, 2, 3, 4))
    gain = scale / np.sqrt(variance.astype(np.float64) + attributes_of(node).get("epsilon", 1e-5))
    lowering.bind(node.output[0], builder.math("ADD", builder.math("MUL", x, gain), shift - mean * gain), order)


def _standardised(lowering: Lowering, node: onnx.NodeProto, first_axis: int) -> tuple[int, Order]:
    """Bring the input to mean 0 and variance 1, over ONNX's axes from `first_axis` on."""
    x, order = lowering.as_held(node.input[0])
    b = lowering.builder
    axes = [order.index(axis) for axis in range(first_axis % len(order), len(order))]
    centred = b.math("SUB", x, b.reduce("MEAN", x, axes))
    epsilon = attributes_of(node).get("epsilon", 1e-5)
    variance = b.math("ADD", b.reduce("MEAN", b.math("SQUARE", centred), axes), epsilon)
    return b.math("DIV", centred, b.math("SQRT", variance)), order


def _instance_norm(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = _standardised(lowering, node, 2)
    builder = lowering.builder
    scale, shift = (_by_channel(lowering.constant(node, position), order) for position in (1, 2))
    lowering.bind(node.output[0], builder.math("ADD", builder.math("MUL", x, scale), shift), order)


def _layer_norm(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = _standardised(lowering, node, attributes_of(node).get("axis", -1))
    for kind, name in zip(("MUL", "ADD"), filter(None, node.input[1:]), strict=False):
        x = lowering.builder.math(kind, x, lowering.get(name, order))
    lowering.bind(node.output[0], x, order)


def _lp_norm(lowering: Lowering, node: onnx.NodeProto) -> None:
    x, order = lowering.as_held(node.input[0])
    b = lowering.builder
    options = attributes_of(node)
    squared = options.get("p", 2) == 2
    axis = order.index(options.get("axis", -1) % len(order))
    total = b.reduce("SUM", b.math("SQUARE" if squared else "ABS", x), [axis])
    length = b.math("MAXIMUM", b.math("SQRT", total) if squared else total, 1e-30)
    lowering.bind(node.output[0], b.math("DIV", x, length), order)


def _softmax(lowering: Lowering, node: onnx.NodeProto) -> None:
    held = lowering.order(node.input[0])
    axis = attributes_of(node).get("axis", -1) % len(held)
    order = (*(other for other in held if other != axis), axis)  # TFLite's works on the last axis.
    lowering.bind(node.output[0], lowering.builder.math("SOFTMAX", lowering.get(node.input[0], order), beta=1.0), order)


RULES: dict[str, Rule] = {
    **dict.fromkeys((*_UNARY, *_FORMULAS), _unary),
    **dict.fromkeys((*_BINARY, "PRelu"), _binary),
    **dict.fromkeys(_REDUCERS, _reduce),
    "Relu": _clip,
    "Clip": _clip,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_norm,
    "Softmax": _softmax,
}
