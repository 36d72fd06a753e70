"""Each IR operator in ONNX's terms. A function takes the translation, the layer, and the layer's inputs."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.backends.openvino.document import Layer, listed
from reidrt.backends.openvino.reader.translation import FEW, Operator, Tensor, Translation, Value
from reidrt.errors import UnsupportedError, require
from reidrt.specs import MAX_SIDE

_TYPES = dict.fromkeys(("f32", "f16"), onnx.TensorProto.FLOAT) | dict.fromkeys(("i32", "i64"), onnx.TensorProto.INT64)
_PADDING = ("strides", "dilations", "pads_begin", "pads_end", "auto_pad")
_POOLING = (*_PADDING, "kernel", "rounding_type")


def _constant(value: Value) -> Array:
    if isinstance(value, Tensor):
        raise UnsupportedError("it needs a constant where the graph computes a value")
    return value


def _flag(layer: Layer, name: str, default: bool = False) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[layer.attributes.get(name, str(default)).lower()]


def _choice(layer: Layer, name: str, *choices: str) -> str:
    """Return an attribute in lower case. It must be one of the choices, of which the first is its default."""
    value = layer.attributes.get(name, choices[0]).lower()
    require(value in choices, f"its {name} is {value}")
    return value


def _pair(layer: Layer, name: str, default: str = "") -> list[int]:
    values = [int(text) for text in listed(layer.attributes.get(name, default))]
    require(len(values) == 2, "it is not two-dimensional")
    require(all(0 <= value <= MAX_SIDE for value in values), f"its {name} is {values}")
    return values


def _axes(value: Value, rank: int) -> list[int]:
    axes = _constant(value).ravel().tolist()
    require(axes and all(-rank <= axis < rank for axis in axes), f"its axes are {axes[:8]}")
    return sorted({axis % rank for axis in axes})


def _scalar(value: float | str) -> Array:
    return np.array(float(value), np.float32)


# Ends and types.


def _parameter(to: Translation, layer: Layer) -> Value:
    kind = _choice(layer, "element_type", "f32", "f16", "u8")
    return to.add_input(layer, _TYPES.get(kind, onnx.TensorProto.UINT8))


def _result(to: Translation, _: Layer, x: Value) -> list[Value]:
    if not isinstance(x, Tensor):
        raise UnsupportedError("it is a constant")
    to.add_output(x)
    return []


def _convert(to: Translation, layer: Layer, x: Value) -> Value:
    wanted = _TYPES[_choice(layer, "destination_type", *_TYPES)]
    if isinstance(x, Tensor):
        return to.op("Cast", x, to=wanted)
    return x.astype(onnx.helper.tensor_dtype_to_np_dtype(wanted))


# Layers with a window or with weights.


def _window(layer: Layer) -> dict[str, Any]:
    strides = _pair(layer, "strides")
    require(min(strides) > 0, "it has a stride of 0")
    padding = _choice(layer, "auto_pad", "explicit", "notset", "valid", "same_upper", "same_lower")
    if padding.startswith("same"):
        return {"strides": strides, "auto_pad": padding.upper()}
    pads = [0] * 4 if padding == "valid" else _pair(layer, "pads_begin") + _pair(layer, "pads_end")
    return {"strides": strides, "pads": pads}


def _convolution(to: Translation, layer: Layer, x: Value, taps: Value) -> Value:
    weights = _constant(taps)
    groups = 1
    if layer.kind == "GroupConvolution":
        groups = len(weights)
        weights = weights.reshape(-1, *weights.shape[2:])
    window = _window(layer) | {"dilations": _pair(layer, "dilations", "1,1"), "kernel_shape": weights.shape[2:]}
    require("pads" in window or window["dilations"] == [1, 1], "it is dilated, and padded automatically")
    return to.op("Conv", x, weights, np.zeros(len(weights), np.float32), group=groups, **window)


def _pool(to: Translation, layer: Layer, x: Value) -> Value:
    require(_pair(layer, "dilations", "1,1") == [1, 1], "it is dilated")
    rounds_up = _choice(layer, "rounding_type", "floor", "ceil", "ceil_torch") != "floor"
    window = _window(layer) | {"kernel_shape": _pair(layer, "kernel"), "ceil_mode": int(rounds_up)}
    if rounds_up and "pads" in window:
        require(not _ends_in_padding(x.shape[2:], window), "it rounds its size up to a window that is all padding")
    if layer.kind == "MaxPool":
        return to.op("MaxPool", x, **window)
    counts_padding = not _flag(layer, "exclude-pad")
    require(not (rounds_up and counts_padding), "it rounds its size up and counts its padding")
    return to.op("AveragePool", x, count_include_pad=int(counts_padding), **window)


def _ends_in_padding(sides: Sequence[int | None], window: dict[str, Any]) -> bool:
    """Tell whether rounding up can add a window that starts past the input. Runtimes differ on what that gives."""
    pads = window["pads"]
    by_axis = zip(sides, window["kernel_shape"], window["strides"], pads[:2], pads[2:], strict=True)
    for side, kernel, stride, before, after in by_axis:
        # The last window's start past the input repeats with the stride, so an open side needs only so many trials.
        for size in [side] if side else range(kernel, kernel + min(stride, FEW)):
            last_start = math.ceil((size + before + after - kernel) / stride) * stride
            if last_start >= size + before:
                return True
    return False


def _matrix_product(to: Translation, layer: Layer, x: Value, matrix: Value) -> Value:
    weights = _constant(matrix)
    require(weights.ndim == 2 and not _flag(layer, "transpose_a"), "it is no dense layer")
    weights = weights if _flag(layer, "transpose_b") else weights.T
    if len(x.shape) != 2:
        return to.op("MatMul", x, weights.T)
    return to.op("Gemm", x, weights, np.zeros(len(weights), np.float32), transB=1)


# Arithmetic.


def _arithmetic(kind: str) -> Callable[..., Value]:
    def translate(to: Translation, layer: Layer, left: Value, right: Value) -> Value:
        _choice(layer, "auto_broadcast", "numpy", "none")
        for x, values in ((left, right), (right, left)) if kind in ("Add", "Mul") else ():
            if isinstance(x, Tensor) and not isinstance(values, Tensor) and _folded(to, kind, x, values):
                return x
        return to.op(kind, left, right)

    return translate


def _folded(to: Translation, kind: str, x: Tensor, values: Array) -> bool:
    """Fold one bias or gain per channel into the layer that makes `x`, if there is such a layer."""
    if x.maker is None or x.maker.op_type not in ("Conv", "Gemm", "InstanceNormalization"):
        return False
    weights, bias = x.maker.input[1:]
    shape = (1,) * (len(x.shape) - values.ndim) + values.shape
    if len(shape) != len(x.shape) or shape[1] != values.size or values.size not in (1, len(to.constants[bias])):
        return False
    values = values.ravel()
    if kind == "Add":
        to.constants[bias] = to.constants[bias] + values
    else:
        to.constants[bias] = to.constants[bias] * values
        to.constants[weights] = (to.constants[weights].T * values).T
    return True


def _prelu(to: Translation, _: Layer, x: Value, slope: Value) -> Value:
    slopes = _constant(slope)
    if slopes.ndim == 1 and len(x.shape) > 2 and len(slopes) == x.shape[1]:  # Then it is for the channels.
        slopes = slopes.reshape(-1, *[1] * (len(x.shape) - 2))
    return to.op("PRelu", x, slopes)


def _swish(to: Translation, _: Layer, x: Value, beta: Value | None = None) -> Value:
    return to.op("Mul", x, to.op("Sigmoid", x if beta is None else to.op("Mul", x, beta)))


def _reduction(to: Translation, layer: Layer, x: Value, axes: Value) -> Value:
    chosen = _axes(axes, len(x.shape))
    keeps = int(_flag(layer, "keep_dims"))
    if layer.kind == "ReduceSum":
        return to.op(layer.kind, x, np.array(chosen, np.int64), keepdims=keeps)
    return to.op(layer.kind, x, axes=chosen, keepdims=keeps)


def _normalize_l2(to: Translation, layer: Layer, x: Value, axes: Value) -> Value:
    squares = to.op("ReduceSumSquare", x, axes=_axes(axes, len(x.shape)), keepdims=1)
    guard = _choice(layer, "eps_mode", "add", "max").capitalize()
    return to.op("Div", x, to.op("Sqrt", to.op(guard, squares, _scalar(layer.attributes["eps"]))))


def _mean_variance_norm(to: Translation, layer: Layer, x: Value, axes: Value) -> Value:
    """Translate MVN, as an instance norm where it is one."""
    chosen = _axes(axes, len(x.shape))
    if all(x.shape[axis] == 1 for axis in chosen):  # A lone value is its own mean. TensorRT refuses such a norm.
        return to.op("Mul", x, _scalar(0))
    epsilon = float(layer.attributes["eps"])
    scales = _flag(layer, "normalize_variance")
    is_inside = _choice(layer, "eps_mode", "inside_sqrt", "outside_sqrt") == "inside_sqrt"
    if scales and is_inside and chosen == list(range(2, len(x.shape))) and (channels := x.shape[1]):
        ones = np.ones(channels, np.float32)
        return to.op("InstanceNormalization", x, ones, 0 * ones, epsilon=epsilon)
    centred = to.op("Sub", x, to.op("ReduceMean", x, axes=chosen))
    if not scales:
        return centred
    variance = to.op("ReduceMean", to.op("Mul", centred, centred), axes=chosen)
    if is_inside:
        return to.op("Div", centred, to.op("Sqrt", to.op("Add", variance, _scalar(epsilon))))
    return to.op("Div", centred, to.op("Add", to.op("Sqrt", variance), _scalar(epsilon)))


# Movement.


def _reshape(to: Translation, layer: Layer, x: Value, shape: Value) -> Value:
    if isinstance(x, Tensor) or isinstance(shape, Tensor):
        return to.op("Reshape", x, shape)  # No tensor is empty, so a zero in the shape can only mean "as it was".
    return x.reshape([side or x.shape[axis] for axis, side in enumerate(shape.tolist())])


def _with_axes(to: Translation, layer: Layer, x: Value, *axes: Value) -> Value:
    return to.op(layer.kind, x, *(_constant(given).ravel() for given in axes))


def _transpose(to: Translation, _: Layer, x: Value, order: Value) -> Value:
    axes = _constant(order).tolist() or list(range(len(x.shape)))[::-1]
    return to.op("Transpose", x, perm=axes) if isinstance(x, Tensor) else x.transpose(axes)


def _gather(to: Translation, layer: Layer, x: Value, indices: Value, axis: Value) -> Value:
    _choice(layer, "batch_dims", "0")
    return to.op("Gather", x, indices, axis=_constant(axis).item())


def _slice(to: Translation, _: Layer, x: Value, start: Value, stop: Value, step: Value, *axes: Value) -> Value:
    return to.op("Slice", x, start, stop, *(axes or [np.arange(len(_constant(step)), dtype=np.int64)]), step)


def _split(to: Translation, layer: Layer, x: Value, axis: Value, *_: Value) -> list[Value]:
    """Translate either kind of split, by the sizes that its outputs declare."""
    (along,) = _axes(axis, len(x.shape))
    sizes = [shape[along] or 0 for shape in layer.outputs.values()]
    require(all(sizes) and sum(sizes) == x.shape[along], "it splits an open side")
    ends = np.cumsum([0, *sizes], dtype=np.int64)[:, None]
    return [to.op("Slice", x, start, stop, np.array([along], np.int64)) for start, stop in itertools.pairwise(ends)]


def _broadcast(to: Translation, layer: Layer, x: Value, shape: Value, *_: Value) -> Value:
    _choice(layer, "mode", "numpy", "bidirectional")
    if not isinstance(x, Tensor) and not isinstance(shape, Tensor) and max(x.size, math.prod(shape.tolist())) <= FEW:
        return np.asarray(x * np.ones(shape, x.dtype))
    return to.op("Expand", x, shape)


def _shape(to: Translation, _: Layer, x: Value) -> Value:
    """Translate ShapeOf. A tensor's shape stays in the graph, since it holds the batch size, and its rank does not."""
    if not isinstance(x, Tensor) or (len(x.shape) == 1 and x.shape[0]):
        return np.array(x.shape, np.int64)
    return to.op("Shape", x)


def _range(_: Translation, layer: Layer, *bounds: Value) -> Value:
    _choice(layer, "output_type", "i64", "i32")
    values = range(*(_constant(bound).item() for bound in bounds))
    require(len(values) <= FEW, "it is no list of axes")
    return np.array(values, np.int64)


def _plain(kind: str, **attributes: float) -> Callable[..., Value]:
    return lambda to, _, x: to.op(kind, x, **attributes)


_BINARY = {"Add": "Add", "Subtract": "Sub", "Multiply": "Mul", "Power": "Pow", "Maximum": "Max", "Minimum": "Min"}
_UNARY = {"ReLU": "Relu", "Sigmoid": "Sigmoid", "Tanh": "Tanh", "Sqrt": "Sqrt", "Exp": "Exp"}

OPERATORS: dict[str, Operator] = {
    "Parameter": Operator(_parameter, attributes=("shape", "element_type")),
    "Const": Operator(Translation.stored, attributes=("shape", "element_type", "offset", "size")),
    "Result": Operator(_result),
    "Convert": Operator(_convert, attributes=("destination_type",)),
    # Old converters wrote an output padding, which means nothing for a convolution.
    **dict.fromkeys(("Convolution", "GroupConvolution"), Operator(_convolution, (1,), (*_PADDING, "output_padding"))),
    "MaxPool": Operator(_pool, (1, 8, 14), (*_POOLING, "index_element_type", "axis")),
    "AvgPool": Operator(_pool, (1, 14, 16), (*_POOLING, "exclude-pad")),
    "MatMul": Operator(_matrix_product, attributes=("transpose_a", "transpose_b")),
    **{name: Operator(_arithmetic(kind), attributes=("auto_broadcast",)) for name, kind in _BINARY.items()},
    # The two kinds of division differ only for negative integers, and the integers here are sizes.
    "Divide": Operator(_arithmetic("Div"), attributes=("auto_broadcast", "m_pythondiv")),
    **{name: Operator(_plain(kind)) for name, kind in _UNARY.items()},
    "PReLU": Operator(_prelu),
    "Elu": Operator(
        lambda to, layer, x: to.op("Elu", x, alpha=float(layer.attributes["alpha"])), attributes=("alpha",)
    ),
    "Clamp": Operator(
        lambda to, layer, x: to.op("Clip", x, _scalar(layer.attributes["min"]), _scalar(layer.attributes["max"])),
        attributes=("min", "max"),
    ),
    "HSwish": Operator(_plain("HardSwish"), (4,)),
    "HSigmoid": Operator(_plain("HardSigmoid", alpha=1 / 6, beta=0.5), (5,)),
    "Swish": Operator(_swish, (4,)),
    "SoftMax": Operator(
        lambda to, layer, x: to.op("Softmax", x, axis=int(layer.attributes["axis"])), (1, 8), ("axis",)
    ),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2"), Operator(_reduction, (1, 4), ("keep_dims",))),
    "NormalizeL2": Operator(_normalize_l2, attributes=("eps", "eps_mode")),
    "MVN": Operator(_mean_variance_norm, (6,), ("eps", "normalize_variance", "eps_mode")),
    "Reshape": Operator(_reshape, attributes=("special_zero",)),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), Operator(_with_axes)),
    "Transpose": Operator(_transpose),
    "Concat": Operator(
        lambda to, layer, *xs: to.op("Concat", *xs, axis=int(layer.attributes["axis"])), (1,), ("axis",)
    ),
    "Gather": Operator(_gather, (1, 7, 8), ("batch_dims",)),
    "Slice": Operator(_slice, (8,)),
    "Split": Operator(_split, attributes=("num_splits",)),
    "VariadicSplit": Operator(_split),
    "Broadcast": Operator(_broadcast, (1, 3), ("mode",)),
    "ShapeOf": Operator(_shape, (1, 3), ("output_type",)),
    "Range": Operator(_range, (4,), ("output_type",)),
}
