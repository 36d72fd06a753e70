"""Lowering the operators that slide over an image or hold weights."""

from typing import Any

import numpy as np
import onnx

from reidrt.backends.tflite.writer.lowering import NHWC, Lowering, Rule
from reidrt.errors import UnsupportedError
from reidrt.onnx_graphs import attributes_of

_SAME = 0
_VALID = 1
_Pads = list[tuple[int, int]]


def _image(lowering: Lowering, node: onnx.NodeProto) -> int:
    if len(lowering.shapes[node.input[0]]) != 4:
        raise UnsupportedError("only its two-dimensional form is supported")
    return lowering.get(node.input[0], NHWC)


def _pads(lowering: Lowering, node: onnx.NodeProto, kernel: list[int]) -> tuple[_Pads, bool]:
    """Find what the windows cover before and after each side, and whether TFLite's SAME padding is just that."""
    options = attributes_of(node)
    sizes = lowering.shapes[node.input[0]][2:]
    results = lowering.shapes[node.output[0]][2:]
    pads = []
    same = True
    for axis in (0, 1):
        stride, dilation = (options.get(key, (1, 1))[axis] for key in ("strides", "dilations"))
        total = max(0, (results[axis] - 1) * stride + (kernel[axis] - 1) * dilation + 1 - sizes[axis])
        automatic = {"SAME_UPPER": total // 2, "SAME_LOWER": total - total // 2}
        before = automatic.get(options.get("auto_pad", ""), options.get("pads", (0, 0))[axis])
        pads.append((before, max(0, total - before)))
        same &= results[axis] == -(-sizes[axis] // stride) and before == total // 2
    return pads, same


def _padded(lowering: Lowering, x: int, pads: _Pads, kind: str = "PAD", *more: int, **options: Any) -> int:
    if not np.any(pads):
        return x
    builder = lowering.builder
    widths = [(0, 0), *pads, (0, 0)]
    shape = [side + sum(width) for side, width in zip(builder.shapes[x], widths, strict=True)]
    return builder.op(kind, [x, builder.indices(widths), *more], shape, **options)


def _slide(lowering: Lowering, node: onnx.NodeProto, kind: str, inputs: list[int], same: bool, **options: Any) -> int:
    rows, columns = attributes_of(node).get("strides", (1, 1))
    shape = lowering.shape(node.output[0], NHWC)
    padding = _SAME if same else _VALID
    return lowering.builder.op(kind, inputs, shape, padding=padding, strideH=rows, strideW=columns, **options)


def _conv(lowering: Lowering, node: onnx.NodeProto) -> None:
    """Lower a convolution, with explicit padding where TFLite's own would differ."""
    x = _image(lowering, node)
    weight = lowering.constant(node, 1)
    builder = lowering.builder
    bias = lowering.constant(node, 2, np.zeros(len(weight), np.float32))
    pads, same = _pads(lowering, node, weight.shape[2:])
    groups = attributes_of(node).get("group", 1)
    rows, columns = attributes_of(node).get("dilations", (1, 1))
    kind = "CONV_2D"
    order = NHWC
    options = {"dilationHFactor": rows, "dilationWFactor": columns}
    if groups > 1 and weight.shape[1] == 1:
        kind = "DEPTHWISE_CONV_2D"
        order = (1, 2, 3, 0)
        options["depthMultiplier"] = len(weight) // groups
    inputs = [x if same else _padded(lowering, x, pads), *map(builder.weights, (weight.transpose(order), bias))]
    result = _slide(lowering, node, kind, inputs, same, **options)
    builder.rename(result, scope(node.name))
    lowering.bind(node.output[0], result, NHWC)


def scope(node_name: str) -> str:
    """Return the name of a layer's result, by which LiteRT's quantiser is told which layers to take."""
    return f"conv<{node_name}>"


def _pool(lowering: Lowering, node: onnx.NodeProto) -> None:
    """Lower a pool. An average is corrected at the edges, where ONNX may count fewer cells."""
    x = _image(lowering, node)
    options = attributes_of(node)
    builder = lowering.builder
    if set(options.get("dilations", [1])) != {1} or len(node.output) > 1:
        raise UnsupportedError("pooling with dilation or indices is not supported")
    kernel = options["kernel_shape"]
    pads, same = _pads(lowering, node, kernel)
    window = {"filterHeight": kernel[0], "filterWidth": kernel[1]}
    if node.op_type == "MaxPool":
        result = _slide(lowering, node, "MAX_POOL_2D", [x if same else _max_padded(lowering, x, pads)], same, **window)
    else:
        result = _slide(lowering, node, "AVERAGE_POOL_2D", [_padded(lowering, x, pads)], False, **window)
        rows, columns = (_counted(lowering, node, axis, pads[axis][0]) for axis in (0, 1))
        if (share := np.outer(rows, columns) / np.prod(kernel)).min() < 1:
            result = builder.math("MUL", result, 1 / share[:, :, None])
    lowering.bind(node.output[0], result, NHWC)


def _max_padded(lowering: Lowering, x: int, pads: _Pads) -> int:
    """Pad for a max pool. The lowest float is the last resort: it stretches a quantiser's range too far."""
    if lowering.builder.never_negative(x):
        return _padded(lowering, x, pads)
    if np.max(pads) <= 1:  # A repeated edge changes no maximum.
        return _padded(lowering, x, pads, "MIRROR_PAD", mode=lowering.builder.schema.MirrorPadMode.SYMMETRIC)
    return _padded(lowering, x, pads, "PADV2", lowering.builder.constant(np.finfo(np.float32).min))


def _counted(lowering: Lowering, node: onnx.NodeProto, axis: int, before: int) -> Any:
    """Count the cells of each window that an AveragePool divides by, along one axis."""
    options = attributes_of(node)
    size = lowering.shapes[node.input[0]][2 + axis]
    starts = np.arange(lowering.shapes[node.output[0]][2 + axis]) * options.get("strides", (1, 1))[axis] - before
    ends = starts + options["kernel_shape"][axis]
    if not options.get("count_include_pad"):
        return ends.clip(max=size) - starts.clip(0)
    return (ends.clip(max=size + options["pads"][2 + axis]) if "pads" in options else ends) - starts


def _dense(lowering: Lowering, node: onnx.NodeProto) -> None:
    """Lower a matrix product, as a fully connected layer where one side is a constant."""
    builder = lowering.builder
    options = attributes_of(node)
    result = node.output[0]
    shape = lowering.shapes[result]
    if node.op_type == "MatMul" and (node.input[1] not in lowering.values or len(lowering.shapes[node.input[1]]) != 2):
        lowering.bind(result, builder.op("BATCH_MATMUL", [lowering.get(name) for name in node.input], shape))
        return
    x = lowering.get(node.input[0], (1, 0) if options.get("transA") else None)
    weight = lowering.constant(node, 1) * np.float32(options.get("alpha", 1))
    weight = weight if options.get("transB") else weight.T
    bias = lowering.constant(node, 2, np.zeros(1, np.float32)) * np.float32(options.get("beta", 1))
    if bias.size not in (1, len(weight)):
        raise UnsupportedError("its bias differs from row to row")
    inputs = [x, builder.weights(weight), builder.weights(np.broadcast_to(bias.ravel(), len(weight)))]
    product = builder.op("FULLY_CONNECTED", inputs, shape, keepNumDims=len(shape) != 2)
    builder.rename(product, scope(node.name))
    lowering.bind(result, product)


def _resize(lowering: Lowering, node: onnx.NodeProto) -> None:
    """Lower a resize whose sampling grid TFLite has too."""
    x = _image(lowering, node)
    options = attributes_of(node)
    shape = lowering.shape(node.output[0], NHWC)
    mode = options.get("mode", "nearest")
    grid = options.get("coordinate_transformation_mode", "half_pixel")
    floors = options.get("nearest_mode") == "floor"
    has_grid = grid in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    has_mode = mode == "linear" or (mode == "nearest" and floors == (grid == "asymmetric"))
    if not (has_grid and has_mode) or options.get("antialias") or shape[::3] != lowering.builder.shapes[x][::3]:
        raise UnsupportedError(f"TFLite has no such resize ({mode}, {grid})")
    kind = "RESIZE_BILINEAR" if mode == "linear" else "RESIZE_NEAREST_NEIGHBOR"
    flags = {"alignCorners": grid == "align_corners", "halfPixelCenters": grid.endswith("half_pixel")}
    result = lowering.builder.op(kind, [x, lowering.builder.indices(shape[1:3])], shape, **flags)
    lowering.bind(node.output[0], result, NHWC)


RULES: dict[str, Rule] = {"Conv": _conv, "Gemm": _dense, "MatMul": _dense, "Resize": _resize}
RULES |= dict.fromkeys(("MaxPool", "AveragePool"), _pool)
