"""The native engine's runners: their memory, and the threads that share a frame's boxes."""

import ctypes
import math
import threading
from collections.abc import Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.backends.native.bounds import check_bounds
from reidrt.backends.native.build import InstructionSet
from reidrt.backends.native.library import load_library
from reidrt.backends.native.plan import Plan
from reidrt.scheduling import MAX_BOXES_PER_CORE

_CACHE_LINE_BYTES = 64
_STATES_BEFORE_TASKS = 3  # As kernels/run.c has them, and the two records below.
_PROGRAM = np.dtype([("pointers", np.uintp, 9), ("numbers", np.int32, 2)])
_TEAM = np.dtype([("pointers", np.uintp, 3), ("numbers", np.int32, 4)])


def aligned_zeros(count: int) -> Array:
    """Allocate floats that start on a cache line, as the kernels' vectors must."""
    spare = np.zeros(count + _CACHE_LINE_BYTES // 4, np.float32)
    return spare[-spare.ctypes.data % _CACHE_LINE_BYTES // 4 :][:count]


class Engine:
    """A plan that is checked for one thread and for `parts`, and what all of its runners share.

    `scaling` is a row of gains and a row of offsets, that turn the three channels' bytes into the graph's input.
    """

    def __init__(
        self, instruction_set: InstructionSet, plan: Plan, parts: int, size: tuple[int, int], scaling: Array
    ) -> None:
        self.schedules = {count: plan.schedules[count - 1] for count in (1, parts)}
        for count, schedule in self.schedules.items():
            check_bounds(schedule, count, plan.weights, instruction_set, size)
        self.features = min(len(schedule.features) for schedule in self.schedules.values())
        self.run = load_library(instruction_set).reidrt_run
        self.lanes = instruction_set.lanes
        self.parts = parts
        self.size = size
        self.unit_length = plan.unit_length
        self.weights = aligned_zeros(plan.weights.size).view(np.int32)
        self.weights[:] = plan.weights.ravel()
        gains, offsets = plan.scaling.reshape(2, 3)
        self.scaling = np.array([scaling[0] * gains, scaling[1] * gains + offsets], np.float32)


class PlanRunner:
    """Runs crops of bytes, or a frame's boxes, on the caller's thread and on helpers that sleep in between.

    `shapes` are those of one crop's outputs, into which the plan's result is cut.
    """

    def __init__(self, engine: Engine, batch: int, shapes: Sequence[Sequence[Any]] = ((-1,),), cores: int = 1) -> None:
        self._engine = engine
        self._shapes = shapes
        self._cuts = np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=int).tolist()
        self._threads = threads = max(cores, engine.parts)
        self.buffer = np.zeros((batch, *engine.size, 3), np.uint8)
        self._corners = np.zeros((max(batch, MAX_BOXES_PER_CORE * threads), 4), np.int64)
        self._results = np.zeros((len(self._corners), engine.features), np.float32)
        self._crops = np.zeros((threads + 1, *engine.size, 3), np.uint8)
        self._arenas: list[Array] = []
        self._programs = np.array(list(map(self._program, [1] * threads + [engine.parts], self._crops)), _PROGRAM)
        pointers = [array.ctypes.data for array in (self._programs, self._corners, self._results)]
        self._team = np.array((pointers, (threads, *engine.size, engine.features)), _TEAM)
        self._run = partial(engine.run, self._team.ctypes.data)
        self._state = ctypes.c_int32 * (_STATES_BEFORE_TASKS + len(engine.schedules[engine.parts].task_starts))
        self._unfinished: tuple[Any, ...] | None = None
        self._jobs: list[SimpleQueue[tuple[Any, ...] | None]] = [SimpleQueue() for _ in range(1, threads)]
        make_helper = partial(threading.Thread, target=self._help, name="reidrt-helper", daemon=True)
        self._helpers = [make_helper(args=(thread,)) for thread in range(1, threads)]
        for helper in self._helpers:
            helper.start()

    def _program(self, parts: int, crop: Array) -> tuple[list[int], tuple[int, int]]:
        engine = self._engine
        schedule = engine.schedules[parts]
        self._arenas.append(aligned_zeros(schedule.arena_vectors * engine.lanes))
        arrays = self._arenas[-1], engine.weights, crop, engine.scaling, *schedule[:3], schedule.features, crop
        return [array.ctypes.data for array in arrays], ((len(schedule.task_starts) - 1) // parts, parts)

    def __call__(self, images: Array) -> list[Array]:
        """Run the first rows of `buffer`, which is what `images` is."""
        rows, _ = self.run_boxes(self.buffer, self._corners[: len(images)], False)
        parts = np.split(rows, self._cuts, axis=1) if self._cuts else [rows]
        return [part.reshape(len(rows), *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def run_boxes(self, frame: Pixels, corners: Array, swaps_colors: bool) -> tuple[Array, float]:
        if self._unfinished:  # After Ctrl-C, helpers may still be at the last job, in the same memory.
            self._run(*self._unfinished[1:], 0)
        count = len(corners)
        self._corners[:count] = corners
        # A box with nothing to run beside it is shared.
        alone = count - (count % self._threads == 1)
        pitch = 0 if frame is self.buffer else frame.strides[0]
        self._unfinished = job = frame, self._state(), frame.ctypes.data, pitch, swaps_colors, count, alone
        for jobs in self._jobs[: max(count, self._engine.parts) - 1]:
            jobs.put(job)
        resizing = self._run(*job[1:], 0)
        self._unfinished = None
        rows = self._results[:count].copy()
        if self._engine.unit_length:
            rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        return rows, resizing

    def close(self) -> None:
        for jobs in self._jobs:
            jobs.put(None)
        if threading.current_thread() not in self._helpers:  # The collector can run on a helper's thread.
            for helper in self._helpers:
                helper.join()

    def _help(self, thread: int) -> None:
        while job := self._jobs[thread - 1].get():
            self._run(*job[1:], thread)
            del job  # Let go of the caller's frame while idle.
