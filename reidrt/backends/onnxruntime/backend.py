"""ONNX Runtime, on the CPU or on CUDA."""

from __future__ import annotations

import functools
import importlib.util
import platform
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.cuda import Gpu, cuda_index
from reidrt.backends.interface import Backend, BackendOptions, Conversion, Converted
from reidrt.backends.rewriting import rewriting
from reidrt.errors import BackendUnavailableError, reason, warn
from reidrt.libraries import Library, installed_version
from reidrt.network import BatchRule, Network
from reidrt.runtime import GPU_BATCH, Runner

ONNX_RUNTIME = Library("ONNX Runtime", "onnx", ("onnxruntime",))

_FATAL_ONLY = 4  # Failures arrive as exceptions; ONNX Runtime would print them as well.
_CUDA = "CUDAExecutionProvider"
_REINSTALL = "Run `pip uninstall onnxruntime onnxruntime-gpu`, then install the 'gpu' extra."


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
        self._quiet.log_severity_level = _FATAL_ONLY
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
        if ort := sys.modules.get("onnxruntime"):
            return _CUDA in ort.get_available_providers() or _has_gpu_build(ort.__file__)
        found = importlib.util.find_spec("onnxruntime")
        return bool(found and found.origin and _has_gpu_build(found.origin))

    def conversion(self) -> Conversion | None:
        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.onnxruntime.convert import convert_to_fp16

            return convert_to_fp16(network, images)

        needs_fp16_graph = self.accelerated and self.options.precision == "fp16" and self.network.precision == "fp32"
        return Conversion("to FP16", (), ".onnx", convert) if needs_fp16_graph else None

    def optimization(self) -> Conversion | None:
        def rewrite(network: Network, images: Array) -> Converted:
            from reidrt.backends.onnxruntime.convert import rewrite_for_cpu

            return rewrite_for_cpu(network, images)

        return rewriting(self, rewrite)

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        # A session allows concurrent calls, so the lanes share one copy of the weights.
        return [functools.partial(self._run, self._session(self.device, threads))] * count

    def _run(self, session: Any, images: Array) -> Array:
        result: Array = session.run([self.network.output.name], {self.network.input.name: images}, self._quiet)[0]
        return result

    def _session(self, device: str, threads: int) -> Any:
        """Open a session that stays on its device, and whose threads sleep between calls."""
        options = self._ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        # Threads only pay off on a small network if they spin between its layers. They must not between calls.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without VNNI, its usual integer kernels saturate on full 8-bit weights.
        options.add_session_config_entry("session.x64quantprecision", "1")
        providers: list[Any] = ["CPUExecutionProvider"]
        if device != "cpu":
            # The search that is called DEFAULT is a slow fallback. TF32 is on unless refused, and is no FP32.
            settings = {"device_id": cuda_index(device), "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
            providers.insert(0, (_CUDA, settings))
        session = self._ort.InferenceSession(str(self.network.path), options, providers, enable_fallback=False)
        session.disable_fallback()  # Older versions ignore the argument.
        if device != "cpu" and session.get_providers()[0] != _CUDA:
            raise BackendUnavailableError(
                "It fell back to the CPU. Check that the driver suits the CUDA version that it was built for."
            )
        return session

    def _try_cuda(self, device: str) -> None:
        """Move to CUDA if the network runs there. If not, raise, or for "auto" stay on the CPU."""
        # Both own the `onnxruntime` folder. Looking beside it is far quicker than asking importlib.metadata.
        site = Path(self._ort.__file__).parents[1]
        mixed = all(any(site.glob(f"{name}-*.dist-info")) for name in ("onnxruntime_gpu", "onnxruntime"))
        clash = f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files. {_REINSTALL}"
        if _CUDA in self._ort.get_available_providers():
            obstacle = self._cuda_obstacle(device)
        elif device == "auto" and not mixed:
            return
        else:
            obstacle = clash if mixed else f"This build has no CUDA. {_REINSTALL} Or use backend='tensorrt'."
        if not obstacle:
            # Its convolutions plan again whenever the input's shape differs from the last one.
            self.device = f"cuda:{cuda_index(device)}"
            self.best_batch = GPU_BATCH
            self.static_shapes = True
            if mixed:
                warn(clash)
            return
        if mixed and obstacle != clash:
            obstacle += f" Also, {clash}"
        if device != "auto":
            raise BackendUnavailableError(f"ONNX Runtime cannot run {self.network.name} on {device}. {obstacle}")
        warn(f"ONNX Runtime cannot use the GPU, so {self.network.name} runs on the CPU. {obstacle}")

    def _cuda_obstacle(self, device: str) -> str | None:
        """Say why the network does not run on the GPU, if it does not. CUDA is listed even with no driver."""
        complaints = None
        try:
            if installed_version("cuda-bindings"):
                Gpu(device)  # Says what is wrong more clearly, and before ONNX Runtime prints its own account.
            complaints = _preload(self._ort)
            images = np.zeros(self.network.input_shape(self.network.batch.minimum), self.network.input.dtype)
            self._run(self._session(device, 1), images)
        except Exception as error:  # Its errors share no narrower base class.
            return complaints or f"{reason(error)}."
        return None


def _has_gpu_build(module_file: str | None) -> bool:
    package = Path(module_file or "").parent
    return any(package.glob("capi/*providers_cuda*")) or any(package.parent.glob("onnxruntime_gpu-*.dist-info"))


@functools.cache
def _preload(ort: Any) -> str | None:
    """Load the CUDA libraries that pip has installed, and say which are missing.

    ONNX Runtime prints those and does not raise. So a copy of its function is called that has a `print` of its own,
    which leaves the host's standard output alone.
    """
    if not hasattr(ort, "preload_dlls"):
        return None
    original = ort.preload_dlls
    printed: list[str] = []
    names = original.__globals__ | {"print": lambda *parts, **_: printed.append(" ".join(map(str, parts)))}
    preload = types.FunctionType(original.__code__, names, None, original.__defaults__, original.__closure__)
    preload.__kwdefaults__ = original.__kwdefaults__
    preload()
    missing = [line.split(": ")[0] for line in printed if line.startswith("Failed to load")]
    return f'{"; ".join(missing)}. Install them with: pip install "onnxruntime-gpu[cuda,cudnn]".' if missing else None
