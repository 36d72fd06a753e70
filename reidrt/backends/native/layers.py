"""A network as layers that the kernels can run, before anything has a place in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.native import catalog
from reidrt.backends.native.catalog import PIXEL_FACTORS, PIXEL_FACTORS_SHAPE, PIXEL_NORM_FACTORS, Kernel
from reidrt.backends.native.plan import MAX_TERMS, STEM_WINDOW, Activation, Window


@dataclass(eq=False)
class Layer:
    """One kernel's work, and the map that it makes."""

    kernel: Kernel
    channels: int
    height: int
    width: int
    inputs: dict[int, View] = field(default_factory=dict)  # By position, as the kernel numbers them.
    weights: Array | None = None  # A row for each output channel: its bias, and then what multiplies the inputs.
    window: Window = field(default_factory=Window)
    activation: Activation = Activation.LINEAR

    @property
    def output(self) -> View:
        return View(self, range(self.channels), range(self.height))


class View(NamedTuple):
    """Some channels and rows of a layer's map."""

    layer: Layer
    channels: range
    rows: range

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.channels), len(self.rows), self.layer.width

    @property
    def is_whole(self) -> bool:
        return self == self.layer.output


class Layers(NamedTuple):
    """A whole network. The result is all pixels of each layer's channel in `features`. The rest is Plan's."""

    features: list[tuple[Layer, int]]
    scaling: Array
    unit_length: bool

    @property
    def results(self) -> list[Layer]:
        return list(dict.fromkeys(layer for layer, _ in self.features))


def blend(
    *terms: View,
    factors: View | None = None,
    gain: Array | float = 1,
    bias: Array | float = 0,
    activation: Activation = Activation.LINEAR,
) -> Layer:
    """Make a layer for gain * sum(terms) + bias. `factors` apply to the first term."""
    inputs = dict(enumerate(terms)) | ({MAX_TERMS: factors} if factors else {})
    weights = np.empty((len(terms[0].channels), 2))
    weights[:, 0] = bias
    weights[:, 1] = gain
    return Layer(catalog.BLEND, *terms[0].shape, inputs, weights, activation=activation)


def pool(kernel: Kernel, source: View, window: Window) -> Layer:
    channels, height, width = source.shape
    return Layer(kernel, channels, *window.output_size(height, width), {0: source}, window=window)


def stem(weights: Array, size: tuple[int, int], lanes: int, norm: Array | None = None) -> Layer:
    """Make the first convolution, 3x3 or 7x7, with the layers that prepare a crop of this size for it.

    `norm` has the bias, gain and epsilon of each colour, for a crop that goes through an instance norm first.
    """
    height, width = size
    if norm is None:
        factors = Layer(PIXEL_FACTORS, *PIXEL_FACTORS_SHAPE)
    else:
        factors = Layer(PIXEL_NORM_FACTORS, *PIXEL_FACTORS_SHAPE, weights=norm, window=Window(*size))
    image = Layer(
        catalog.UNPACK,
        lanes,
        height,
        catalog.unpacked_width(width, lanes),
        {0: factors.output},
        window=Window(1, width),
    )
    kernel, window = (
        (catalog.SMALL_STEM, Window(3, 3, 2, 2, 1))
        if weights.shape[1] == 1 + 3 * 3 * 3
        else (catalog.STEM, STEM_WINDOW)
    )
    return Layer(kernel, len(weights), *window.output_size(*size), {0: image.output}, weights, window)


def in_running_order(results: list[Layer]) -> list[Layer]:
    """List all that the results need, each layer after its inputs, and a branch to its end before the next begins."""
    order: dict[Layer, None] = {}
    pending = results[::-1]
    while pending:
        waiting_for = [view.layer for view in pending[-1].inputs.values() if view.layer not in order]
        if waiting_for:
            pending.append(waiting_for[-1])
        else:
            order[pending.pop()] = None
    return list(order)


def readers_of(layers: list[Layer]) -> dict[Layer, list[Layer]]:
    """List the layers that read each one, once for each input by which they do."""
    readers: dict[Layer, list[Layer]] = {layer: [] for layer in layers}
    for layer in layers:
        for view in layer.inputs.values():
            readers[view.layer].append(layer)
    return readers
