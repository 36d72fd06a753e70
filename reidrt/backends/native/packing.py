"""Laying a layer's weights out as its kernel reads them."""

from __future__ import annotations

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.native.layers import Layer
from reidrt.backends.native.plan import STEM_POINTS, STEM_SIDE, Kernel, blocks

_FINITE_POINTS = np.array([0, 1, -1, 2, -2, 0.5])


def packed_weights(layer: Layer, lanes: int) -> Array:
    """Return a layer's weights as vectors: all of the first block of output channels, then all of the next."""
    if layer.weights is None:
        return np.empty((0, lanes), np.float32)
    weights = _at_winograd_points(layer.weights) if layer.kernel == Kernel.STEM else layer.weights
    padded = np.zeros((blocks(layer.channels, lanes) * lanes, weights.shape[1]), np.float32)
    padded[: layer.channels] = weights
    if layer.kernel == Kernel.NORM_FACTORS:
        padded[layer.channels :, 2] = 1  # An epsilon for the unused lanes, which would divide zero by zero.
    return padded.reshape(-1, lanes, weights.shape[1]).transpose(0, 2, 1).reshape(-1, lanes)


def _at_winograd_points(weights: Array) -> Array:
    """Evaluate the stem's taps as kernels/stem.c needs them: for each point a bias, the even rows' and the odd rows'.

    `weights` has a row for each channel: its bias, and its taps as [row][column][colour].
    """
    taps = weights[:, 1:].reshape(len(weights), STEM_SIDE, 3 * STEM_SIDE)
    differences = _FINITE_POINTS[:, None] - _FINITE_POINTS + np.eye(len(_FINITE_POINTS))
    to_points = _FINITE_POINTS[:, None] ** np.arange(4) / differences.prod(axis=1, keepdims=True)
    to_points = np.vstack([to_points, [0, 0, 0, 1]])  # At infinity, the highest coefficient.
    even = to_points @ taps[:, 0::2]
    odd = to_points[:, :3] @ taps[:, 1::2]
    bias = np.zeros((len(weights), STEM_POINTS, 1))
    bias[:, 1, 0] = weights[:, 0]  # The point 1 counts once in every output row.
    return np.concatenate([bias, even, odd], axis=2).reshape(len(weights), -1)
