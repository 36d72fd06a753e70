"""Checking that a plan keeps every kernel inside its buffers. The kernels themselves check nothing.

This takes nothing on trust, since a plan comes from a file. Whether a plan computes the right thing is another matter,
which loading settles by running it.
"""

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.native.build import InstructionSet
from reidrt.backends.native.catalog import MAX_EXTENT, Geometry, kernels_of
from reidrt.backends.native.plan import STEP, WHOLE, Activation, Map, Schedule, blocks, steps_of

MAX_ARENA_VECTORS = 1 << 28  # It keeps the kernels' 32-bit arithmetic from overflowing.
_LEFT_OUT = Map()


class BoundsError(ValueError):
    """A plan would have a kernel reach outside its buffers."""


def check_bounds(
    schedule: Schedule, parts: int, weights: Array, instruction_set: InstructionSet, size: tuple[int, int]
) -> None:
    """Raise BoundsError unless the schedule is safe to run on crops of this size."""
    steps, calls, task_starts, arena_vectors, features = schedule
    lanes = instruction_set.lanes
    kernels = kernels_of(instruction_set)
    _require(_is_array(weights, np.int32, 2) and weights.shape[1] == lanes, "weights for another instruction set")
    _require(0 < arena_vectors <= MAX_ARENA_VECTORS, "an impossible amount of memory")
    _require(_is_array(steps, STEP, 1), "steps of another form")
    listed = steps_of(steps)
    for found in {found for step in listed for found in (step.output, *step.inputs)} - {_LEFT_OUT}:
        _check_map(found, arena_vectors, lanes)
    for step in listed:
        _require(0 <= step.kernel < len(kernels) and 0 <= step.activation < len(Activation), "an unknown kernel")
        _require(step.output != _LEFT_OUT, "a step with no output")
        kernel = kernels[step.kernel]
        unread = (found for position, found in enumerate(step.inputs) if position not in kernel.inputs)
        fits = all(found == _LEFT_OUT for found in unread) and kernel.fits(step, Geometry(lanes, *size))
        _require(fits, f"a {kernel.name} step whose maps do not fit each other")
        weights_end = step.weights + kernel.weights_per_block(step) * blocks(step.output.channels, lanes)
        _require(step.weights >= 0 and weights_end <= len(weights), "a step whose weights are missing")

    _require(_is_array(calls, np.int32, 2) and calls.shape[1] == 3, "calls of another form")
    called, first_rows, last_rows = calls.T
    _require(((called >= 0) & (called < len(steps))).all(), "a call of an unknown step")
    heights = np.array([step.output.height for step in listed])[called]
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
    _require(min(found.shape) > 0 and max(found.shape) <= MAX_EXTENT, "a map of impossible size")
    rows = found.height if found.row_mask == WHOLE else found.row_mask + 1
    is_ring = 0 < rows <= MAX_EXTENT and rows.bit_count() == 1
    _require(found.row_mask == WHOLE or is_ring, "an impossible ring")
    end = found.offset + (blocks(found.channels, lanes) - 1) * found.plane + rows * found.width
    _require(found.offset >= 0 and found.plane >= 0 and end <= arena_vectors, "a map outside the arena")
