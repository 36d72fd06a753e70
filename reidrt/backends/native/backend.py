"""The native engine as a back end, and its runners: their memory, and the threads that share an image."""

import ctypes
import math
import threading
from collections.abc import Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np

from reidrt._version import __version__
from reidrt.arrays import Array
from reidrt.backends.interface import Backend, Conversion, Converted
from reidrt.backends.native.bounds import check_bounds
from reidrt.backends.native.build import InstructionSet
from reidrt.backends.native.library import best_instruction_set, load_library
from reidrt.backends.native.plan import MAX_PARTS, Plan
from reidrt.parity import MAX_EXACT_ERROR, MAX_INT16_ERROR
from reidrt.scheduling import BackendOptions, Placement, Runner, RunnerRequest
from reidrt.specs import Network

_CACHE_LINE_BYTES = 64


class Native(Backend):
    name = "native"
    reads = ("plan",)
    converts = ("onnx",)
    leads = True
    isolates_crops = True

    def version(self) -> str:
        return f"{__version__} ({best_instruction_set().name})"

    def require(self, device: str) -> None:
        load_library(best_instruction_set())

    def place(self, network: Network, options: BackendOptions) -> Placement:
        # The kernels take one crop at a time. A batch only saves trips through the scheduler.
        return Placement(network, options, best_batch=4, runs_on_caller_thread=True, scales_pixels=True)

    def conversion(self, placement: Placement) -> Conversion | None:
        # A runtime may round an FP16 graph's maps, and the kernels do not.
        is_exact = placement.network.precision == "fp32"
        return _planning("for the native engine", MAX_EXACT_ERROR if is_exact else None, int16=False)

    def optimization(self, placement: Placement) -> Conversion | None:
        may_round = placement.network.precision == "fp32" and placement.options.precision != "fp32"
        if may_round and best_instruction_set().has_int16:
            return _planning("with integer products", MAX_INT16_ERROR, int16=True)
        return None

    def runners(self, placement: Placement, request: RunnerRequest) -> list[Runner]:
        network = placement.network
        scaling = np.array([np.ones(3), np.negative(request.preprocess.mean)]) / request.preprocess.std
        parts = min(request.threads, MAX_PARTS)
        engine = Engine(best_instruction_set(), Plan.read(network.path), parts, network.size, scaling)
        batch = request.batch.maximum or request.batch.minimum
        return [PlanRunner(engine, batch, [port.shape[1:] for port in network.outputs]) for _ in range(request.count)]


def _planning(purpose: str, max_error: float | None, *, int16: bool) -> Conversion:
    instruction_set = best_instruction_set()

    def convert(network: Network, images: Array) -> Converted:
        from reidrt.backends.native.planner import convert_to_plan

        return convert_to_plan(network, instruction_set, int16=int16)

    return Conversion(purpose, (instruction_set.name,), ".plan", convert, max_error)


class _Program(ctypes.Structure):
    """The record of that name in kernels/run.c."""

    _pointers = "arena", "weights", "pixels", "scaling", "steps", "calls", "tasks"
    _fields_ = *((name, ctypes.c_void_p) for name in _pointers), ("stages", ctypes.c_int32), ("parts", ctypes.c_int32)


def aligned_zeros(count: int) -> Array:
    """Allocate floats that start on a cache line, as the kernels' vectors must."""
    spare = np.zeros(count + _CACHE_LINE_BYTES // 4, np.float32)
    return spare[-spare.ctypes.data % _CACHE_LINE_BYTES // 4 :][:count]


class Engine:
    """A checked plan for `parts` threads, and what all of its runners share.

    `scaling` is a row of gains and a row of offsets, that turn the three channels' bytes into the graph's input.
    """

    def __init__(
        self, instruction_set: InstructionSet, plan: Plan, parts: int, size: tuple[int, int], scaling: Array
    ) -> None:
        self.schedule = plan.schedules[parts - 1]
        check_bounds(self.schedule, parts, plan.weights, instruction_set, size)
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
    """Runs crops of bytes, one at a time, on the caller's thread and on helpers that sleep in between.

    `shapes` are those of one crop's outputs, into which the plan's result is cut.
    """

    def __init__(self, engine: Engine, batch: int, shapes: Sequence[Sequence[Any]] = ((-1,),)) -> None:
        schedule = engine.schedule
        self._shapes = shapes
        self._cuts = np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=int).tolist()
        self.buffer = np.zeros((batch, *engine.size, 3), np.uint8)
        self._engine = engine
        self._arena = aligned_zeros(schedule.arena_vectors * engine.lanes)
        tasks = len(schedule.task_starts) - 1
        self._programs = []
        for crop in self.buffer:
            arrays = self._arena, engine.weights, crop, engine.scaling, *schedule[:3]
            program = _Program(*(array.ctypes.data for array in arrays), tasks // engine.parts, engine.parts)
            self._programs.append(ctypes.byref(program))
        self._task_states = ctypes.c_int32 * tasks
        self._unfinished: tuple[Any, Any] | None = None
        self._jobs: list[SimpleQueue[tuple[Any, Any] | None]] = [SimpleQueue() for _ in range(1, engine.parts)]
        make_helper = partial(threading.Thread, target=self._help, name="reidrt-helper", daemon=True)
        self._helpers = [make_helper(args=(part,)) for part in range(1, engine.parts)]
        for helper in self._helpers:
            helper.start()

    def __call__(self, images: Array) -> list[Array]:
        """Run the first rows of `buffer`, which is what `images` is."""
        features = self._engine.schedule.features
        rows = np.empty((len(images), len(features)), np.float32)
        if self._unfinished:  # After Ctrl-C, a helper may still be at the last crop, in the same arena.
            self._engine.run(*self._unfinished, 0)
        for row, program in zip(rows, self._programs, strict=False):
            self._unfinished = job = program, self._task_states()
            for jobs in self._jobs:
                jobs.put(job)
            self._engine.run(*job, 0)
            self._unfinished = None
            row[:] = self._arena[features]
        if self._engine.unit_length:
            rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
        parts = np.split(rows, self._cuts, axis=1) if self._cuts else [rows]
        return [part.reshape(len(rows), *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def close(self) -> None:
        for jobs in self._jobs:
            jobs.put(None)
        if threading.current_thread() not in self._helpers:  # The collector can run on a helper's thread.
            for helper in self._helpers:
                helper.join()

    def _help(self, part: int) -> None:
        while job := self._jobs[part - 1].get():
            self._engine.run(*job, part)
