"""Moving the layers that gain from it to 16-bit integer products.

Maps stay FP32. A quantiser scales each row by its own peak, so nothing is calibrated.
"""

from collections import defaultdict

import numpy as np

from reidrt.backends.interface import NotConvertibleError
from reidrt.backends.native import catalog
from reidrt.backends.native.layers import Layer, View, in_running_order

# Quantising costs a pass over the input, and a reduction per row. Below these sizes the products do not pay for that.
_MIN_INPUT_CHANNELS = 16
_MIN_OUTPUT_CHANNELS = 9
_MIN_WIDTH = 4
# The more weights share a sum's 32 bits, the fewer each has. Beyond this many they would have about seven.
_MAX_INPUT_CHANNELS = 1024


def use_int16(results: list[Layer], lanes: int) -> None:
    """Change the fused layers that lead to the results, in place. Raise NotConvertibleError if none gains."""
    gaining = {sources: layers for sources, layers in pointwise_readers(results).items() if _gains(sources, layers)}
    if not gaining:
        raise NotConvertibleError("none of its layers would gain")
    for sources, layers in gaining.items():
        convert_pointwise(sources, layers, lanes)


def pointwise_readers(results: list[Layer]) -> dict[tuple[View, ...], list[Layer]]:
    """Group the pointwise layers by the maps that they convolve."""
    readers = defaultdict(list)
    for layer in in_running_order(results):
        if layer.kernel == catalog.POINTWISE:
            readers[tuple(layer.inputs[position] for position in (0, 1) if position in layer.inputs)].append(layer)
    return readers


def _gains(sources: tuple[View, ...], layers: list[Layer]) -> bool:
    channels = sum(len(source.channels) for source in sources)
    has_enough_outputs = sum(layer.channels for layer in layers) >= _MIN_OUTPUT_CHANNELS
    is_wide = layers[0].width >= _MIN_WIDTH
    return is_wide and has_enough_outputs and _MIN_INPUT_CHANNELS <= channels <= _MAX_INPUT_CHANNELS


def convert_pointwise(sources: tuple[View, ...], layers: list[Layer], lanes: int) -> None:
    """Quantise the sources once, for all the layers that read them."""
    first_channels, height, width = sources[0].shape
    gap = -first_channels % lanes if len(sources) > 1 else 0  # The second source starts a new block.
    channels = gap + sum(len(source.channels) for source in sources)
    quantized = Layer(catalog.QUANTIZE, channels, height, catalog.quantized_width(width), dict(enumerate(sources)))
    for layer in layers:
        assert layer.weights is not None
        shortcut = layer.inputs.get(catalog.SHORTCUT)
        layer.kernel = catalog.POINTWISE_INT16
        layer.inputs = {0: quantized.output} | ({catalog.SHORTCUT: shortcut} if shortcut else {})
        layer.weights = np.insert(layer.weights, [1 + first_channels] * gap, 0, axis=1)
