"""Laying a layer's weights out as its kernel reads them."""

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.native.plan import STEM_POINTS, STEM_SIDE, blocks

INPUT_LIMIT = 16383  # The largest magnitude of a quantised input, as kernels/int16.h has it.
OCTET = 8  # The integer GEMM takes this many input channels at a time.

_FINITE_POINTS = np.array([0, 1, -1, 2, -2, 0.5])


def as_vectors(words: Array, lanes: int, padding: float) -> Array:
    """Turn one row of words per channel into vectors: all of the first block of channels, then all of the next."""
    padded = np.full((blocks(len(words), lanes) * lanes, words.shape[1]), padding, np.float32).view(np.int32)
    padded[: len(words)] = words
    return np.ascontiguousarray(padded.reshape(-1, lanes, words.shape[1]).transpose(0, 2, 1)).reshape(-1, lanes)


def as_floats(weights: Array) -> Array:
    """Return the bits of weights in FP32."""
    return np.ascontiguousarray(weights, np.float32).view(np.int32)


def as_int16(weights: Array) -> Array:
    """Return for each channel its bias, the value of one step, and its taps as pairs of 16-bit integers.

    The step is the finest with which no input overflows a 32-bit sum, even if every tap is rounded away from zero.
    """
    biases = weights[:, 0]
    taps = np.pad(weights[:, 1:].astype(np.float64), [(0, 0), (0, (1 - weights.shape[1]) % OCTET)])
    largest_total = np.iinfo(np.int32).max // INPUT_LIMIT - taps.shape[1]
    magnitudes = np.abs(taps)
    steps = np.maximum(magnitudes.max(axis=1) / np.iinfo(np.int16).max, magnitudes.sum(axis=1) / largest_total)
    steps = np.maximum(steps, np.finfo(np.float32).tiny)
    pairs = np.rint(taps / steps[:, None]).astype("<i2", order="C").view("<i4")
    return np.hstack([as_floats(np.column_stack([biases, steps])), pairs])


def stem_at_winograd_points(weights: Array) -> Array:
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
    return as_floats(np.concatenate([bias, even, odd], axis=2).reshape(len(weights), -1))
