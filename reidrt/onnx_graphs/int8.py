"""Choosing which convolutions and matrix products go to 8 bits, by measuring what each costs.

The quantisers' defaults take every layer, and a re-identification network then loses much of its
accuracy on any scene but the calibration's. Most of that loss comes from layers with few weights.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.errors import ModelError
from reidrt.onnx_graphs.editing import Editor, clone, fixed_batch, replace_items
from reidrt.onnx_graphs.running import cycled, in_batches, reference_session, survey, with_outputs
from reidrt.parity import cosines

# Layers go back to float, the costliest for their size first, until the rest lose about this much cosine,
# or until only this share of the weights is left in 8 bits.
_BUDGET = 0.002
_MIN_SHARE = 0.55
_RANGE_CROPS = 48
_TRIAL_CROPS = 6

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Int8Plan:
    """Iterating over a plan gives its calibration batches."""

    layers: tuple[str, ...]  # The names of the Conv and MatMul nodes to quantise.
    share: float  # Their share of the weights of all convolutions, and of a transformer's matrix products.
    images: Array  # The calibration crops, preprocessed, as NCHW.
    batch: int

    def parts(self) -> Iterator[list[Array]]:
        """Yield the calibration batches in four parts, with progress logged before each."""
        step = math.ceil(len(self) / 4) * self.batch
        for start in range(0, len(self.images), step):
            _log.info("Calibrating: %d of %d crops", start, len(self.images))
            yield in_batches(self.images[start : start + step], self.batch)

    def __iter__(self) -> Iterator[Array]:
        return chain.from_iterable(self.parts())

    def __len__(self) -> int:
        return math.ceil(len(self.images) / self.batch)


def plan_int8(model: onnx.ModelProto, images: Array, strangers: Array, name: str, final_batch: int) -> Int8Plan:
    """Choose the layers to quantise. `strangers`, unlike the calibration's images, stand for other scenes."""
    graph = model.graph
    batch = fixed_batch(model)
    shapes, _ = survey(model, cycled(images, batch))
    stored = {tensor.name for tensor in graph.initializer}
    convolutions = [node for node in graph.node if node.op_type == "Conv" and node.input[1] in stored]
    products = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in stored]
    # Those on a sequence of tokens. A dense layer on one vector per crop takes no time worth saving.
    products = [node for node in products if len(shapes[node.input[0]]) > 2 and len(shapes[node.input[1]]) == 2]
    layers = [*convolutions, *products]
    sizes = {node.name: math.prod(shapes[node.input[1]]) for node in layers}
    total = sum(sizes.values())
    if not total:
        raise ModelError(f"{name} has no convolutions or transformer layers to quantise. Export it in FP16 or FP32.")
    # Depthwise layers and channel gates hold little and suffer most, so they compete only where they are the bulk.
    usual = [n for n in convolutions if shapes[n.input[1]][1] > 1 and math.prod(shapes[n.input[0]][2:]) > 1]
    usual += products
    candidates = usual if sum(sizes[node.name] for node in usual) >= _MIN_SHARE * total else layers
    spread = images[:: max(1, len(images) // _RANGE_CROPS)]
    trial = np.concatenate([spread[:: max(1, len(spread) // _TRIAL_CROPS)][:_TRIAL_CROPS], strangers])
    costs = _costs(model, candidates, in_batches(spread, batch), in_batches(trial, batch))
    for layer in sorted(costs, key=lambda layer: costs[layer] / sizes[layer], reverse=True):
        if sum(costs.values()) > _BUDGET and sum(sizes[kept] for kept in costs) - sizes[layer] >= _MIN_SHARE * total:
            del costs[layer]
    return Int8Plan(tuple(costs), sum(sizes[layer] for layer in costs) / total, images, final_batch)


def _costs(
    model: onnx.ModelProto, layers: list[onnx.NodeProto], ranging: list[Array], trial: list[Array]
) -> dict[str, float]:
    """Measure, for each layer, the mean cosine that is lost when it alone is in 8 bits."""
    graph = model.graph
    activated = {node.input[0]: node.output[0] for node in graph.node if node.op_type in ("Relu", "Clip")}
    ends = {layer.name: activated.get(layer.output[0], layer.output[0]) for layer in layers}
    run = with_outputs(model, [*(layer.input[0] for layer in layers), *ends.values()])
    peaks: dict[str, float] = {}
    for images in ranging:
        for name, values in run(images).items():
            peaks[name] = max(peaks.get(name, 1e-12), float(np.abs(values).max()))

    def rows_of(variant: onnx.ModelProto) -> Array:
        attempt = reference_session(variant)
        return np.concatenate([attempt({graph.input[0].name: images})[0] for images in trial])

    expected = rows_of(model)
    costs = {}
    for number, layer in enumerate(layers):
        if number % math.ceil(len(layers) / 4) == 0:
            _log.info("Measuring what 8 bits cost each layer: %d of %d", number, len(layers))
        rows = rows_of(_with_one_rounded(model, layer.name, ends[layer.name], peaks))
        costs[layer.name] = float(np.nan_to_num(1 - cosines(rows, expected).mean(), nan=1))
    return costs


def _with_one_rounded(model: onnx.ModelProto, layer: str, end: str, peaks: dict[str, float]) -> onnx.ModelProto:
    """Round one layer's input, weights and result symmetrically, which is the coarsest that any format does."""
    variant = clone(model)
    graph = variant.graph
    editor = Editor(variant.graph)

    def rounded(source: str, peak: float, output: str | None = None) -> str:
        grid = editor.constant(np.float32(peak / 127)), editor.constant(np.int8(0))
        return editor.op("DequantizeLinear", editor.op("QuantizeLinear", source, *grid), *grid, output=output)

    for node in graph.node:
        if node.name == layer:
            weight = numpy_helper.to_array(next(t for t in graph.initializer if t.name == node.input[1]))
            input_axes = (0,) if node.op_type == "MatMul" else tuple(range(1, weight.ndim))
            step = np.abs(weight).max(axis=input_axes, keepdims=True).clip(1e-30) / 127
            node.input[0] = rounded(node.input[0], peaks[node.input[0]])
            node.input[1] = editor.constant(np.rint(weight / step) * step)
        editor.nodes.append(node)
        if node.output[0] == end:
            node.output[0] = editor.name("exact")
            rounded(node.output[0], peaks[end], output=end)
    replace_items(graph.node, editor.nodes)
    return variant
