"""The native engine as a back end."""

from dataclasses import replace

import numpy as np

from reidrt._version import __version__
from reidrt.arrays import Array
from reidrt.backends.interface import Backend, Conversion, Converted
from reidrt.backends.native.build import X86
from reidrt.backends.native.library import best_instruction_set, load_library
from reidrt.backends.native.plan import Plan
from reidrt.backends.native.runner import Engine, PlanRunner
from reidrt.parity import MAX_EXACT_ERROR, MAX_INT16_ERROR
from reidrt.scheduling import BackendOptions, Placement, Runner, RunnerRequest
from reidrt.specs import Network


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
        placement = Placement(network, options, best_batch=4, runs_on_caller_thread=True, scales_pixels=True)
        return replace(placement, cuts_boxes=best_instruction_set() in X86)  # OpenCV for Arm rounds in other ways.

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
        engine = Engine(best_instruction_set(), Plan.read(network.path), request.threads, network.size, scaling)
        batch = request.batch.maximum or request.batch.minimum
        shapes = [port.shape[1:] for port in network.outputs]
        return [PlanRunner(engine, batch, shapes, request.cores) for _ in range(request.count)]


def _planning(purpose: str, max_error: float | None, *, int16: bool) -> Conversion:
    instruction_set = best_instruction_set()

    def convert(network: Network, images: Array) -> Converted:
        from reidrt.backends.native.planner import convert_to_plan

        return convert_to_plan(network, instruction_set, int16=int16)

    return Conversion(purpose, (instruction_set.name,), ".plan", convert, max_error)
