"""A plan: all that the kernels need to run one network. Its records are those of kernels/step.h and kernels/run.c."""

from __future__ import annotations

import io
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array

MAX_PARTS = 4  # The most threads that share one crop.
MAX_TERMS = 4
WHOLE = -1  # The row mask of a map that stores every row.

# The stem's geometry, as kernels/stem.c has it.
STEM_SIDE = 7
STEM_PADDING = 3
STEM_POINTS = 7


class Activation(IntEnum):
    LINEAR = 0
    RELU = 1
    RELU6 = 2


class Map(NamedTuple):
    """Where a feature map lies in the arena, in vectors. The default stands for an input that is left out."""

    offset: int = 0
    plane: int = 0
    row_mask: int = WHOLE
    channels: int = 0
    height: int = 0
    width: int = 0

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width


class Window(NamedTuple):
    height: int = 1
    width: int = 1
    stride_height: int = 1
    stride_width: int = 1
    padding: int = 0

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        rows = (height + 2 * self.padding - self.height) // self.stride_height + 1
        return rows, (width + 2 * self.padding - self.width) // self.stride_width + 1


STEM_WINDOW = Window(STEM_SIDE, STEM_SIDE, 2, 2, STEM_PADDING)


class Step(NamedTuple):
    """One layer, as its kernel is given it. `kernel` is a position in the catalog, and `weights` an offset."""

    kernel: int
    activation: int
    weights: int
    window: Window
    output: Map
    inputs: tuple[Map, ...]


_SHAPES = (), (), (), (len(Window._fields),), (len(Map._fields),), (2 * MAX_TERMS, len(Map._fields))
STEP = np.dtype([(name, np.int32, shape) for name, shape in zip(Step._fields, _SHAPES, strict=True)])


def steps_of(records: Array) -> list[Step]:
    """Read an array of STEP."""
    rows = zip(*(records[field].tolist() for field in Step._fields), strict=True)
    return [
        Step(kernel, activation, weights, Window(*window), Map(*output), tuple(map(Map._make, inputs)))
        for kernel, activation, weights, window, output, inputs in rows
    ]


class Schedule(NamedTuple):
    """The order of work for one number of threads."""

    steps: Array  # An array of STEP.
    calls: Array  # Rows of (step, first row, last row).
    task_starts: Array  # The first call of each part of each stage, and then the number of calls.
    arena_vectors: int  # The size of the memory that the maps lie in.
    features: Array  # The floats of the arena that make up the result, in order.


class Plan(NamedTuple):
    """A network, packed for vectors of one length."""

    weights: Array  # As (vectors, lanes) of 32-bit words, each a float or two 16-bit integers.
    scaling: Array  # A row of gains and a row of offsets, that the graph itself applies to the three input channels.
    unit_length: bool  # Whether the graph ends by scaling its result to length 1.
    schedules: list[Schedule]  # For 1 to MAX_PARTS threads.

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        for array in (*self[:-1], *(part for schedule in self.schedules for part in schedule)):
            np.save(content, array, allow_pickle=False)
        return content.getvalue()

    @classmethod
    def read(cls, path: Path) -> Plan:
        """Read a plan. It is not safe to run before `check_bounds` has passed it."""
        with path.open("rb") as file:
            weights, scaling, unit_length = (np.load(file) for _ in range(3))
            schedules = []
            for _ in range(MAX_PARTS):
                steps, calls, task_starts, arena_vectors, features = (np.load(file) for _ in Schedule._fields)
                schedules.append(Schedule(steps, calls, task_starts, int(arena_vectors), features))
        return cls(weights, scaling, bool(unit_length), schedules)


def blocks(channels: int, lanes: int) -> int:
    """Count the vectors that hold this many channels."""
    return -(-channels // lanes)
