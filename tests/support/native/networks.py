"""Random networks that use every kernel at awkward sizes, and the same layers in plain NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reidrt.backends.native import catalog
from reidrt.backends.native.catalog import SHORTCUT
from reidrt.backends.native.fusion import fuse
from reidrt.backends.native.int16 import convert_pointwise, pointwise_readers
from reidrt.backends.native.layers import Layer, Layers, View, blend, in_running_order, pool, stem
from reidrt.backends.native.plan import MAX_TERMS, Activation, Window

SCALING = np.array([[1 / 60, 1 / 50, 1 / 70], [-2, -2.5, -1.8]])


def random_network(seed, lanes):
    """Return a network, and a crop for it. Its result holds summaries of its maps, and some whole maps."""
    random = np.random.default_rng(seed)
    height, width = (int(random.choice([1, 2, 5, 13, 24, 31, 66, 97])) for _ in range(2))

    def count():
        return int(random.choice([1, 3, 8, 17, 24, 37, 64, 70]))

    def layer(kernel, channels, size, inputs, taps, window=None):
        weights = random.normal(0, taps**-0.5, (channels, 1 + taps))
        weights[:, 0] = random.normal(0.2, 0.2, channels)
        return Layer(kernel, channels, *size, inputs, weights, window or Window(), Activation(random.integers(3)))

    def pointwise(x, channels, second=None, shortcut=None):
        inputs = {key: view for key, view in {0: x, 1: second, SHORTCUT: shortcut}.items() if view}
        taps = len(x.channels) + (len(second.channels) if second else 0)
        return layer(catalog.POINTWISE, channels, x.shape[1:], inputs, taps).output

    def depthwise(x, stride=1):
        window = Window(3, 3, stride, stride, 1)
        return layer(catalog.DEPTHWISE, x.shape[0], window.output_size(*x.shape[1:]), {0: x}, 9, window).output

    def summary(x, kernel=catalog.MEAN_POOL):
        rows = pool(kernel, x, Window(1, x.shape[2])).output
        return pool(kernel, rows, Window(x.shape[1], 1)).output

    def gated(x):
        gate = Layer(catalog.SIGMOID, x.shape[0], 1, 1, {0: pointwise(summary(x), x.shape[0])})
        return blend(x, factors=gate.output).output

    def normed(x):
        moments = Layer(catalog.ROW_MOMENTS, *x.shape[:2], 2, {0: x})
        weights = random.uniform(0.1, 1, (x.shape[0], 3)) * (1, -1, 1)
        factors = Layer(catalog.NORM_FACTORS, x.shape[0], 1, 2, {0: moments.output}, weights)
        return blend(x, factors=factors.output).output

    def group_gated(x):
        size = int(random.choice([size for size in (1, 2, 3, 4, 17, 35) if x.shape[0] % size == 0]))
        weights = random.uniform(0.1, 1, (x.shape[0], 3))
        gate = Layer(catalog.GROUP_NORM, x.shape[0], 1, 1, {0: summary(x)}, weights, Window(1, size))
        return blend(x, factors=gate.output).output

    def weighed(x):
        window = Window(*x.shape[1:])
        gate = layer(catalog.GLOBAL_DEPTHWISE, x.shape[0], (1, 1), {0: x}, window.height * window.width, window)
        return blend(x, factors=Layer(catalog.SIGMOID, x.shape[0], 1, 1, {0: gate.output}).output).output

    def streams(x):
        terms = [gated(depthwise(pointwise(x, x.shape[0]))) for _ in range(random.integers(1, MAX_TERMS + 1))]
        return blend(*terms, gain=random.normal(size=x.shape[0]), bias=0.1, activation=Activation.RELU).output

    def shrunk(x):
        return pool(catalog.MEAN_POOL, x, Window(2, 2, 2, 2)).output if min(x.shape[1:]) > 1 else x

    def sliced(x):
        return View(x.layer, x.channels[16 if x.shape[0] > 16 else 0 :], x.rows[x.shape[1] // 3 :])

    moves = [
        *(depthwise, gated, normed, group_gated, weighed, streams, shrunk, sliced),
        lambda x: depthwise(x, 2),
        lambda x: pointwise(x, count()),
        lambda x: pointwise(depthwise(x), count(), second=x),
        lambda x: pointwise(pointwise(x, count()), x.shape[0], shortcut=x),
        lambda x: blend(pointwise(x, x.shape[0]), pointwise(depthwise(x), x.shape[0]), gain=0.7).output,
        lambda x: blend(normed(x), pointwise(x, x.shape[0]), activation=Activation.RELU6).output,
        lambda x: pool(catalog.MAX_POOL, x, Window(3, 3, 2, 2, 1)).output,
        lambda x: pool(catalog.MAX_POOL, x, Window(4, 5, 1, 2, 2)).output,
    ]
    norm = random.uniform(0.1, 1, (3, 3)) if random.random() < 0.3 else None
    taps = 3 * (3 if seed % 4 == 2 else 7) ** 2
    first = stem(random.normal(0, taps**-0.5, (count(), 1 + taps)), (height, width), lanes, norm)
    first.activation = Activation(random.integers(3))
    x = first.output
    results = []
    for index in random.integers(len(moves), size=7):
        x = moves[index](x)
        if random.random() < 0.3:
            results.append(summary(x, catalog.MAX_POOL).layer)
        if seed % 5 >= 3 and x.is_whole and len(results) < 2:  # A detector's results are whole maps.
            results.append(x.layer)
    results.append(summary(x).layer)
    features = [(result, channel) for result in results for channel in range(result.channels)]
    return Layers(features, SCALING, False), random.integers(0, 256, (height, width, 3), np.uint8)


def with_int16_throughout(network, lanes):
    """Give every pointwise layer integer products, whether or not it would gain."""
    results = list(dict.fromkeys(layer for layer, _ in network.features))
    fuse(results)
    for sources, layers in pointwise_readers(results).items():
        convert_pointwise(sources, layers, lanes)
    return network


def in_numpy(network, crop):
    """Run a network that has not been fused yet, in float64."""
    maps = {}
    pixels = (crop * SCALING[0] + SCALING[1]).transpose(2, 0, 1)
    for layer in in_running_order([layer for layer, _ in network.features]):
        if layer.kernel == catalog.PIXEL_FACTORS:
            maps[layer] = pixels
        elif layer.kernel == catalog.PIXEL_NORM_FACTORS:
            maps[layer] = _normalised(pixels.reshape(3, -1), layer.weights, (3, -1)).reshape(pixels.shape)
        elif layer.kernel == catalog.UNPACK:
            maps[layer] = maps[layer.inputs[0].layer]
        elif layer.kernel in (catalog.STEM, catalog.SMALL_STEM):
            maps[layer] = _activated(layer, _linear_part(layer, {0: maps[layer.inputs[0].layer]}))
        else:
            inputs = {key: maps[view.layer][view.channels][:, view.rows] for key, view in layer.inputs.items()}
            maps[layer] = _activated(layer, _linear_part(layer, inputs))
    return np.concatenate([maps[layer][channel].ravel() for layer, channel in network.features])


def _activated(layer, values):
    return values.clip(*[(-np.inf, np.inf), (0, np.inf), (0, 6)][layer.activation])


def _normalised(values, weights, groups):
    """Normalise (channels, pixels) within the rows of the shape `groups`."""
    grouped = values.reshape(groups)
    centred = (grouped - grouped.mean(axis=1, keepdims=True)).reshape(values.shape)
    variance = np.broadcast_to(grouped.var(axis=1, keepdims=True), grouped.shape).reshape(values.shape)
    bias, gain, epsilon = weights.T[:, :, None]
    return bias + gain * centred / np.sqrt(variance + epsilon)


def _windows(x, window, fill=0):
    padded = np.pad(x, [(0, 0), *[(window.padding,) * 2] * 2], constant_values=fill)
    return sliding_window_view(padded, window[:2], (1, 2))[:, :: window.stride_height, :: window.stride_width]


def _linear_part(layer, inputs):
    x = inputs[0]
    if layer.kernel == catalog.MAX_POOL:
        return _windows(x, layer.window, -np.inf).max(axis=(3, 4))
    if layer.kernel == catalog.MEAN_POOL:
        return _windows(x, layer.window).mean(axis=(3, 4))
    if layer.kernel == catalog.SIGMOID:
        return 1 / (1 + np.exp(-x))
    if layer.kernel == catalog.ROW_MOMENTS:
        return x  # The norm below works from the map itself.
    if layer.kernel == catalog.GROUP_NORM:
        return _normalised(x[:, 0], layer.weights, (-1, layer.window.width))[:, None]
    bias = layer.weights[:, :1, None]
    taps = layer.weights[:, 1:]
    if layer.kernel in (catalog.STEM, catalog.SMALL_STEM):
        filters = taps.reshape(-1, *layer.window[:2], 3)
        return bias + np.einsum("cyxij,oijc->oyx", _windows(x, layer.window), filters, optimize=True)
    if layer.kernel == catalog.DEPTHWISE:
        return bias + np.einsum("cyxij,cij->cyx", _windows(x, layer.window), taps.reshape(-1, 3, 3))
    if layer.kernel == catalog.GLOBAL_DEPTHWISE:
        return bias + (x * taps.reshape(x.shape)).sum(axis=(1, 2), keepdims=True)
    if layer.kernel == catalog.POINTWISE:
        return bias + np.tensordot(taps, np.concatenate([x, inputs.get(1, x[:0])]), 1) + inputs.get(SHORTCUT, 0)
    if layer.kernel == catalog.NORM_FACTORS:
        gain = taps[:, 0] / np.sqrt(x.var(axis=(1, 2)) + taps[:, 1])
        return np.stack([gain, bias.ravel() - x.mean(axis=(1, 2)) * gain], axis=1)[:, None]
    total = 0
    for term in (term for term in range(MAX_TERMS) if term in inputs):
        factors = inputs.get(MAX_TERMS + term, np.ones((1, 1, 1)))
        total = total + inputs[term] * factors[:, :, :1] + factors[:, :, 1:].sum(axis=2, keepdims=True)
    return bias + taps[:, :, None] * total
