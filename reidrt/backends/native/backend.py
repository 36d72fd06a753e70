"""The native engine as a back end."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from reidrt._version import __version__
from reidrt.arrays import Array
from reidrt.backends.interface import Backend, BackendOptions, Conversion, Converted
from reidrt.backends.native.library import best_instruction_set, load_library
from reidrt.backends.native.plan import MAX_PARTS, Plan
from reidrt.backends.native.runner import Engine, PlanRunner
from reidrt.checks import MAX_EXACT_ERROR, MAX_INT16_ERROR
from reidrt.images import Preprocess
from reidrt.network import BatchRule, Network
from reidrt.runtime import Runner


class Native(Backend):
    name = "native"
    reads = ("plan",)
    converts = ("onnx",)
    leads = True
    isolates_crops = True
    runs_on_caller_thread = True
    best_batch = 4  # The kernels take one crop at a time. This only saves trips through the scheduler.

    def __init__(self, network: Network, options: BackendOptions) -> None:
        super().__init__(network, options)
        self._instruction_set = best_instruction_set()
        self._scaling = np.array([np.ones(3), np.zeros(3)])
        self.version = f"{__version__} ({self._instruction_set.name})"

    @classmethod
    def require(cls, device: str) -> None:
        load_library(best_instruction_set())

    def conversion(self) -> Conversion | None:
        is_exact = self.network.precision == "fp32"  # A runtime may round an FP16 graph's maps, and the kernels do not.
        return self._planning("for the native engine", MAX_EXACT_ERROR if is_exact else None, int16=False)

    def optimization(self) -> Conversion | None:
        if self._instruction_set.has_int16 and self.network.precision == "fp32" and self.options.precision != "fp32":
            return self._planning("with integer products", MAX_INT16_ERROR, int16=True)
        return None

    def _planning(self, purpose: str, max_error: float | None, *, int16: bool) -> Conversion:
        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.native.convert import convert_to_plan

            return convert_to_plan(network, self._instruction_set, int16=int16)

        return Conversion(purpose, (self._instruction_set.name,), ".plan", convert, max_error)

    def take_over(self, preprocessing: Preprocess) -> Preprocess:
        self._scaling = np.array([np.ones(3), np.negative(preprocessing.mean)]) / preprocessing.std
        return replace(preprocessing, mean=(0, 0, 0), std=(1, 1, 1))

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        plan = Plan.read(self.network.path)
        engine = Engine(self._instruction_set, plan, min(threads, MAX_PARTS), self.network.size, self._scaling)
        return [PlanRunner(engine, batch.maximum or batch.minimum) for _ in range(count)]
