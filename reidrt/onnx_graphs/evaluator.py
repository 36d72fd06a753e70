"""Running a graph with no runtime, as a Jetson must: onnx's reference evaluator, with quicker windows.

Its own convolution and pools loop in Python, and take seconds a crop.
"""

from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from reidrt.arrays import Array
from reidrt.onnx_graphs.editing import attributes_of


class Conv(OpRun):
    def _run(self, images: Array, weights: Array, bias: Array | None = None, **options: Any) -> tuple[Array]:
        groups = options["group"]
        under = _windows(images.astype(np.float32), weights.shape[2:], options, 0)
        count, _, height, width = under.shape[:4]
        columns = under.transpose(0, 1, 4, 5, 2, 3).reshape(count, groups, -1, height * width)
        result = weights.astype(np.float32).reshape(groups, len(weights) // groups, -1) @ columns
        result = result.reshape(count, -1, height, width)
        return ((result if bias is None else result + bias[:, None, None]).astype(images.dtype),)


class MaxPool(OpRun):
    def _run(self, images: Array, **options: Any) -> tuple[Array]:
        lowest = -np.inf if images.dtype.kind == "f" else np.iinfo(images.dtype.name).min
        return (_windows(images, options["kernel_shape"], options, lowest).max(axis=(4, 5)),)


class AveragePool(OpRun):
    def _run(self, images: Array, **options: Any) -> tuple[Array]:
        sides = options["kernel_shape"]
        sums = _windows(images, sides, options, 0).sum(axis=(4, 5), dtype=np.float32)
        counted = _windows(np.ones_like(images[:1, :1]), sides, options, options["count_include_pad"])
        return ((sums / counted.sum(axis=(4, 5), dtype=np.float32)).astype(images.dtype),)


def evaluator(model: onnx.ModelProto) -> ReferenceEvaluator:
    """Make an evaluator that uses the operators above, for each kind whose nodes all suit them."""
    nodes = model.graph.node
    has_subgraphs = any(attribute.g.node for node in nodes for attribute in node.attribute)
    unusual = {node.op_type for node in nodes if not _has_plain_window(node)}
    kinds: tuple[type[OpRun], ...] = Conv, MaxPool, AveragePool
    quicker = [kind for kind in kinds if kind.__name__ not in unusual and not has_subgraphs]
    return ReferenceEvaluator(model, new_ops=quicker)


def _has_plain_window(node: onnx.NodeProto) -> bool:
    """Tell whether a node slides a 2-D window, with stated padding and no partial last step."""
    if node.op_type not in ("Conv", "MaxPool", "AveragePool"):
        return False
    options = attributes_of(node)
    sides = len(options.get("kernel_shape") or options.get("strides", ()))
    has_stated_padding = options.get("auto_pad", "NOTSET") == "NOTSET"
    return sides == 2 and has_stated_padding and not options.get("ceil_mode") and len(node.output) == 1


def _windows(images: Array, sides: Any, options: dict[str, Any], fill: float) -> Array:
    """View the pixels under each position of a window, as (N, C, rows, columns, window rows, window columns)."""
    top, left, bottom, right = options.get("pads") or (0, 0, 0, 0)
    row_step, column_step = options.get("strides") or (1, 1)
    row_gap, column_gap = options.get("dilations") or (1, 1)
    padded = np.pad(images, ((0, 0), (0, 0), (top, bottom), (left, right)), constant_values=fill)
    span = (sides[0] - 1) * row_gap + 1, (sides[1] - 1) * column_gap + 1
    windows: Array = sliding_window_view(padded, (1, 1, *span))[..., 0, 0, :, :]
    return windows[:, :, ::row_step, ::column_step, ::row_gap, ::column_gap]
