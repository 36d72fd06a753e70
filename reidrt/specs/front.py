"""Learning what a graph does to its input by running its front: all that comes before the first learned layer.

Flat colours go in. If each value that comes out is gain * (one input channel) + offset, the front is understood,
however it is spelled.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.specs.description import TensorSpec

# Probes stay in the middle of a range, where no sensible clip or quantiser cuts them off.
_CORNERS = np.array([*itertools.product((0.25, 0.75), repeat=3), (0.4, 0.5, 0.6), (0.6, 0.35, 0.45)])
_MAX_MISFIT = 0.04  # Of the span of the outputs. Quantisers round.
_FAR_OUTSIDE = 2000.0
_OPEN_SIDES = (1, 256, 128)


class InputScaling(NamedTuple):
    """The network proper gets gains[c] * x + offsets[c] of input channel c, with the channels in `order`.

    `input_range` is what the input can be before a quantiser or a clip cuts it off, if one does.
    """

    gains: Array = np.ones(3)
    offsets: Array = np.zeros(3)
    order: tuple[int, ...] = (0, 1, 2)
    input_range: tuple[float, float] | None = None

    @property
    def rescales(self) -> bool:
        return not (np.allclose(self.gains, 1, atol=0.05) and np.allclose(self.offsets, 0, atol=0.05 * self._span))

    @property
    def reverses(self) -> bool:
        return self.order == (2, 1, 0)

    @property
    def _span(self) -> float:
        return max(1.0, (self.input_range[1] - self.input_range[0]) / 5) if self.input_range else 1.0


def quantised_range(port: TensorSpec) -> tuple[float, float] | None:
    if not port.quantisation:
        return None
    scale, zero_point = port.quantisation
    limits = np.iinfo(port.dtype)
    return (limits.min - zero_point) * scale, (limits.max - zero_point) * scale


def probe_shape(port: TensorSpec) -> tuple[int, ...] | None:
    """Return the shape of a batch for this input, or None if it takes no images."""
    if len(port.shape) != 4:
        return None
    usual = [*_OPEN_SIDES]
    usual.insert(_channel_axis(port), 3)
    shape = tuple(side or default for side, default in zip(port.shape, usual, strict=True))
    return shape if shape[_channel_axis(port)] == 3 and np.prod(shape, dtype=float) < 1e8 else None


def probe_front(port: TensorSpec, run: Callable[[Array], Array]) -> InputScaling | None:
    """Measure a front. `run` takes a batch in the input's own type, and gives real values. None if it is not linear."""

    def response(color: Array) -> Array:
        return np.asarray(run(_flat_batch(port, color)), np.float64).ravel()

    stated = quantised_range(port)
    ranges = [stated] if stated else [(0.0, 255.0), (0.0, 1.0)] if port.dtype.startswith("float") else [(0.0, 255.0)]
    for low, high in ranges:
        colors = low + _CORNERS * (high - low)
        if not stated and high > 1:
            colors = colors.round()
        fitted = _fit(colors, np.array([response(color) for color in colors]))
        if fitted is None:
            continue
        scaling, elements = fitted
        if stated or not port.dtype.startswith("float"):
            return scaling._replace(input_range=stated)
        ends = [response(np.full(3, end))[elements] for end in (-_FAR_OUTSIDE, _FAR_OUTSIDE)]
        lowest, highest = (float(np.median((end - scaling.offsets) / scaling.gains)) for end in ends)
        is_bounded = -_FAR_OUTSIDE / 2 < lowest < highest < _FAR_OUTSIDE / 2
        return scaling._replace(input_range=(lowest, highest) if is_bounded else None)
    return None


def _channel_axis(port: TensorSpec) -> int:
    return 3 if port.shape[1] != 3 and port.shape[3] == 3 else 1


def _flat_batch(port: TensorSpec, color: Array) -> Array:
    if port.quantisation:
        color = np.rint(color / port.quantisation[0]) + port.quantisation[1]
    shape = probe_shape(port)
    assert shape, "only an input that takes images is probed"
    values = color.reshape((3, 1, 1) if _channel_axis(port) == 1 else 3)
    return np.broadcast_to(values, shape).astype(port.dtype, order="C")


def _fit(colors: Array, responses: Array) -> tuple[InputScaling, list[int]] | None:
    """Fit a line to each output value. Also returns, for each input channel, one value that is typical of it."""
    design = np.column_stack([colors, np.ones(len(colors))])
    if not np.isfinite(responses).all():
        return None
    spans = np.ptp(responses, axis=0)
    moving = np.flatnonzero(spans > 1e-6 * np.abs(responses).max(axis=0))  # Padding stands still.
    coefficients = np.linalg.pinv(design) @ responses[:, moving]
    effects = np.abs(coefficients[:3])
    channels = effects.argmax(axis=0)
    is_linear = np.abs(design @ coefficients - responses[:, moving]).max(axis=0) <= _MAX_MISFIT * spans[moving]
    is_unmixed = effects.sum(axis=0) <= (1 + 2 * _MAX_MISFIT) * effects.max(axis=0)
    if set(channels.tolist()) != {0, 1, 2} or not (is_linear & is_unmixed).all():
        return None
    members = [np.flatnonzero(channels == channel) for channel in range(3)]
    # The median, because values at an edge may be averaged with padding.
    typical = [int(found[np.argsort(coefficients[c, found])[len(found) // 2]]) for c, found in enumerate(members)]
    order = tuple(np.argsort([found[0] for found in members]).tolist())
    return InputScaling(coefficients[range(3), typical], coefficients[3, typical], order), moving[typical].tolist()
