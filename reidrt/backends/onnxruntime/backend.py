"""ONNX Runtime, on the CPU or on CUDA."""

import platform
from dataclasses import replace

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.cuda import cuda_devices, cuda_index
from reidrt.backends.interface import Backend, Conversion, Converted, Device
from reidrt.backends.onnxruntime import gpu
from reidrt.backends.onnxruntime.session import CUDA_PROVIDER, FATAL_ONLY, open_session
from reidrt.errors import BackendUnavailableError, warn
from reidrt.libraries import ONNX_RUNTIME, installed_version
from reidrt.scheduling import GPU_BATCH, BackendOptions, Placement, Runner, RunnerRequest
from reidrt.specs import Network


class OnnxRuntime(Backend):
    name = "onnxruntime"
    reads = ("onnx",)
    devices = ("cpu", "cuda")

    def version(self) -> str:
        return str(ONNX_RUNTIME.load().__version__)

    def require(self, device: str) -> None:
        try:
            ONNX_RUNTIME.load()
        except BackendUnavailableError as error:
            if not device.startswith("cuda"):
                raise
            raise BackendUnavailableError(
                "CUDA needs the 'gpu' extra, or the 'tensorrt' extra with backend='tensorrt'."
            ) from error

    def may_find_gpu(self) -> bool:
        return gpu.has_gpu_build()

    def find_devices(self) -> list[Device]:
        ort = ONNX_RUNTIME.load()
        if obstacle := gpu.cuda_obstacle(ort, "cuda", lambda: gpu.run_trial(ort)):
            return [Device("cpu"), Device("cuda", obstacle=obstacle)]
        return [Device("cpu"), *(cuda_devices() if installed_version("cuda-bindings") else [Device("cuda")])]

    def place(self, network: Network, options: BackendOptions) -> Placement:
        # A batch of 2 halves the cost of dispatching layers. Larger ones add memory and gain almost nothing.
        placement = Placement(network, options, best_batch=2, runs_on_caller_thread=True)
        if options.device != "cpu" and _runs_on_cuda(network, options.device):
            # Its convolutions plan again whenever the input's shape differs from the last one.
            device = f"cuda:{cuda_index(options.device)}"
            placement = Placement(network, options, device, best_batch=GPU_BATCH, static_shapes=True)
        # It never lowers precision by itself, and widens an FP16 graph where it has no FP16 kernels.
        has_half = placement.accelerated or platform.machine().lower() in ("arm64", "aarch64")
        return replace(placement, precision="fp16" if network.precision == "fp16" and has_half else "fp32")

    def conversion(self, placement: Placement) -> Conversion | None:
        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.onnx.write import convert_to_fp16

            return convert_to_fp16(network, images)

        wants_fp16 = placement.accelerated and placement.options.precision == "fp16"
        is_fp32 = placement.network.precision == "fp32"
        return Conversion("to FP16", (), ".onnx", convert) if wants_fp16 and is_fp32 else None

    def runners(self, placement: Placement, request: RunnerRequest) -> list[Runner]:
        # A session allows concurrent calls, so the lanes share one copy of the weights.
        return [_runner(placement.network, placement.device, request.threads)] * request.count


def _runner(network: Network, device: str, threads: int) -> Runner:
    ort = ONNX_RUNTIME.load()
    session = open_session(ort, str(network.path), device, threads)
    quiet = ort.RunOptions()
    quiet.log_severity_level = FATAL_ONLY
    names = [port.name for port in network.outputs]
    return lambda images: session.run(names, {network.input.name: images}, quiet)


def _runs_on_cuda(network: Network, device: str) -> bool:
    """Try a network on CUDA. If it does not run there, raise, or for "auto" return False."""
    ort = ONNX_RUNTIME.load()
    has_both_builds = gpu.has_both_builds(ort)
    if device == "auto" and not has_both_builds and CUDA_PROVIDER not in ort.get_available_providers():
        return False
    images = np.zeros(network.input_shape(network.batch.minimum), network.input.dtype)
    obstacle = gpu.cuda_obstacle(ort, device, lambda: _runner(network, device, 1)(images))
    if obstacle and device != "auto":
        raise BackendUnavailableError(f"ONNX Runtime cannot run {network.name} on {device}. {obstacle}")
    if obstacle:
        warn(f"ONNX Runtime cannot use the GPU, so {network.name} runs on the CPU. {obstacle}")
    elif has_both_builds:
        warn(gpu.CLASH)
    return not obstacle
