"""Checking that a plan keeps every kernel inside its buffers. The kernels themselves check nothing.

This takes nothing on trust, since a plan comes from a file. Whether a plan computes the right thing is another matter,
which loading settles by running it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.native.plan import (
    MAX_TERMS,
    STEM_POINTS,
    STEM_SIDE,
    STEM_WINDOW,
    STEP,
    WHOLE,
    Activation,
    Kernel,
    Map,
    Schedule,
    Window,
    blocks,
    unpacked_width,
)

# These keep the kernels' 32-bit arithmetic from overflowing.
_MAX_EXTENT = 1 << 14
MAX_ARENA_VECTORS = 1 << 28
_LEFT_OUT = Map()


class BoundsError(ValueError):
    """A plan would have a kernel reach outside its buffers."""


def check_bounds(schedule: Schedule, parts: int, weights: Array, lanes: int, size: tuple[int, int]) -> None:
    """Raise BoundsError unless the schedule is safe to run on crops of this size."""
    steps, calls, task_starts, arena_vectors, features = schedule
    _require(_is_array(weights, np.float32, 2) and weights.shape[1] == lanes, "weights for another instruction set")
    _require(0 < arena_vectors <= MAX_ARENA_VECTORS, "an impossible amount of memory")
    _require(_is_array(steps, STEP, 1), "steps of another form")
    maps = np.concatenate([steps["output"], *steps["inputs"]])
    for found in set(map(tuple, maps.tolist())) - {_LEFT_OUT}:
        _check_map(Map(*found), arena_vectors, lanes)
    for step in zip(*(steps[field].tolist() for field in STEP.names or ()), strict=True):
        kernel, activation, first_weight, window, output, inputs = step
        _require(0 <= kernel < len(Kernel) and 0 <= activation < len(Activation), "an unknown kernel")
        output = Map(*output)
        _require(output != _LEFT_OUT, "a step with no output")
        inputs = [Map(*fields) if fields[3] else _LEFT_OUT for fields in inputs]  # Any other has passed, with channels.
        weights_a_block = _check_shapes(Kernel(kernel), Window(*window), output, inputs, lanes, size)
        weights_end = first_weight + weights_a_block * blocks(output.channels, lanes)
        _require(first_weight >= 0 and weights_end <= len(weights), "a step whose weights are missing")

    _require(_is_array(calls, np.int32, 2) and calls.shape[1] == 3, "calls of another form")
    called, first_rows, last_rows = calls.T
    _require(((called >= 0) & (called < len(steps))).all(), "a call of an unknown step")
    heights = steps["output"][called, Map._fields.index("height")]
    _require(((first_rows >= 0) & (first_rows < last_rows) & (last_rows <= heights)).all(), "rows outside their map")
    _require(_is_array(task_starts, np.int32, 1) and (len(task_starts) - 1) % parts == 0, "tasks of another form")
    _require(((task_starts >= 0) & (task_starts <= len(calls))).all(), "a task of unknown calls")
    _require(_is_array(features, np.int64, 1), "a result of another form")
    _require(((features >= 0) & (features < arena_vectors * lanes)).all(), "a result outside the arena")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise BoundsError(f"its plan holds {fault}")


def _is_array(array: Array, dtype: object, dimensions: int) -> bool:
    return array.dtype == dtype and array.ndim == dimensions and array.size > 0 and array.flags.c_contiguous


def _check_map(found: Map, arena_vectors: int, lanes: int) -> None:
    _require(min(found[3:]) > 0 and max(found[3:]) <= _MAX_EXTENT, "a map of impossible size")
    rows = found.height if found.row_mask == WHOLE else found.row_mask + 1
    is_ring = 0 < rows <= _MAX_EXTENT and rows.bit_count() == 1
    _require(found.row_mask == WHOLE or is_ring, "an impossible ring")
    end = found.offset + (blocks(found.channels, lanes) - 1) * found.plane + rows * found.width
    _require(found.offset >= 0 and found.plane >= 0 and end <= arena_vectors, "a map outside the arena")


def _check_shapes(
    kernel: Kernel, window: Window, output: Map, inputs: Sequence[Map], lanes: int, size: tuple[int, int]
) -> int:
    """Require that a step's maps fit each other as its kernel takes for granted. Return its weights a block."""
    source = inputs[0]
    shape = output[3:]
    weights_a_block = 0
    if kernel == Kernel.UNPACK:
        fits = window.width == size[1] and shape == (lanes, size[0], unpacked_width(size[1], lanes))
    elif kernel == Kernel.STEM:
        is_unpacked = source[3:] == (lanes, size[0], unpacked_width(size[1], lanes))
        fits = is_unpacked and shape[1:] == STEM_WINDOW.output_size(*size)
        weights_a_block = STEM_POINTS * (1 + 2 * 3 * STEM_SIDE)
    elif kernel == Kernel.POINTWISE:
        second, shortcut = inputs[1:3]
        fits = source[4:] == shape[1:] and second[4:] in (shape[1:], (0, 0)) and shortcut[3:] in (shape, (0, 0, 0))
        weights_a_block = 1 + source.channels + second.channels
    elif kernel == Kernel.BLEND:
        terms = max((position + 1 for position in range(MAX_TERMS) if inputs[position].channels), default=1)
        fits = all(term[3:] == shape for term in inputs[:terms])
        fits &= all(factors.channels in (0, output.channels) for factors in inputs[MAX_TERMS:])
        weights_a_block = 2
    elif kernel == Kernel.ROW_MOMENTS:
        fits = shape == (source.channels, source.height, 2)
    elif kernel == Kernel.NORM_FACTORS:
        fits = shape == (source.channels, 1, 2) and source.width == 2 and source.row_mask == WHOLE
        weights_a_block = 3
    elif kernel == Kernel.SIGMOID:
        fits = shape == source[3:]
    else:
        fits = all(0 < side <= _MAX_EXTENT for side in window[:4]) and 0 <= window.padding < min(window[:2])
        fits = fits and shape == (source.channels, *window.output_size(source.height, source.width))
        if kernel == Kernel.DEPTHWISE:
            fits &= window in (Window(3, 3, 1, 1, 1), Window(3, 3, 2, 2, 1))
            weights_a_block = 10
    _require(fits, f"a {kernel.name.lower()} step whose maps do not fit each other")
    return weights_a_block
