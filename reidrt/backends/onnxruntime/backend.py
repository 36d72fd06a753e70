"""ONNX Runtime, on the CPU or on CUDA."""

from __future__ import annotations

import functools
import platform
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.cuda import cuda_devices, cuda_index
from reidrt.backends.interface import Backend, BackendOptions, Conversion, Converted, Device
from reidrt.backends.onnxruntime import gpu
from reidrt.backends.onnxruntime.session import CUDA_PROVIDER, FATAL_ONLY, open_session
from reidrt.errors import BackendUnavailableError, warn
from reidrt.libraries import ONNX_RUNTIME, installed_version
from reidrt.network import BatchRule, Network
from reidrt.runtime import GPU_BATCH, Runner


class OnnxRuntime(Backend):
    name = "onnxruntime"
    reads = ("onnx",)
    devices = ("cpu", "cuda")
    best_batch = 2  # Halves the cost of dispatching layers. Larger batches add memory and gain almost nothing.
    runs_on_caller_thread = True

    def __init__(self, network: Network, options: BackendOptions) -> None:
        super().__init__(network, options)
        self._ort = ONNX_RUNTIME.load()
        self._quiet = self._ort.RunOptions()
        self._quiet.log_severity_level = FATAL_ONLY
        self.version = self._ort.__version__
        if options.device != "cpu":
            self._try_cuda(options.device)
        # It never lowers precision by itself, and widens an FP16 graph where it has no FP16 kernels.
        has_half = self.accelerated or platform.machine().lower() in ("arm64", "aarch64")
        self.precision = "fp16" if network.precision == "fp16" and has_half else "fp32"

    @classmethod
    def require(cls, device: str) -> None:
        try:
            ONNX_RUNTIME.load()
        except BackendUnavailableError as error:
            if not device.startswith("cuda"):
                raise
            raise BackendUnavailableError(
                "CUDA needs the 'gpu' extra, or the 'tensorrt' extra with backend='tensorrt'."
            ) from error

    @classmethod
    def may_find_gpu(cls) -> bool:
        return gpu.has_gpu_build()

    @classmethod
    def find_devices(cls) -> list[Device]:
        ort = ONNX_RUNTIME.load()
        if obstacle := gpu.cuda_obstacle(ort, "cuda", lambda: gpu.run_trial(ort)):
            return [Device("cpu"), Device("cuda", obstacle=obstacle)]
        return [Device("cpu"), *(cuda_devices() if installed_version("cuda-bindings") else [Device("cuda")])]

    def conversion(self) -> Conversion | None:
        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.onnxruntime.convert import convert_to_fp16

            return convert_to_fp16(network, images)

        needs_fp16_graph = self.accelerated and self.options.precision == "fp16" and self.network.precision == "fp32"
        return Conversion("to FP16", (), ".onnx", convert) if needs_fp16_graph else None

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        # A session allows concurrent calls, so the lanes share one copy of the weights.
        return [functools.partial(self._run, self._session(self.device, threads))] * count

    def _run(self, session: Any, images: Array) -> Array:
        result: Array = session.run([self.network.output.name], {self.network.input.name: images}, self._quiet)[0]
        return result

    def _session(self, device: str, threads: int) -> Any:
        return open_session(self._ort, str(self.network.path), device, threads)

    def _try_cuda(self, device: str) -> None:
        """Move to CUDA if the network runs there. If not, raise, or for "auto" stay on the CPU."""
        has_both_builds = gpu.has_both_builds(self._ort)
        if device == "auto" and not has_both_builds and CUDA_PROVIDER not in self._ort.get_available_providers():
            return
        images = np.zeros(self.network.input_shape(self.network.batch.minimum), self.network.input.dtype)
        obstacle = gpu.cuda_obstacle(self._ort, device, lambda: self._run(self._session(device, 1), images))
        if not obstacle:
            # Its convolutions plan again whenever the input's shape differs from the last one.
            self.device = f"cuda:{cuda_index(device)}"
            self.best_batch = GPU_BATCH
            self.static_shapes = True
            if has_both_builds:
                warn(gpu.CLASH)
        elif device == "auto":
            warn(f"ONNX Runtime cannot use the GPU, so {self.network.name} runs on the CPU. {obstacle}")
        else:
            raise BackendUnavailableError(f"ONNX Runtime cannot run {self.network.name} on {device}. {obstacle}")
