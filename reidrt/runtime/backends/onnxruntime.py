"""ONNX Runtime, on the CPU or on CUDA."""

from __future__ import annotations

import functools
import io
import platform
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import BackendUnavailableError, reason, warn
from reidrt.runtime.libraries import installed_version, library
from reidrt.runtime.nvidia.cuda import Gpu, cuda_index
from reidrt.runtime.protocol import GPU_BATCH, Backend, BatchRule, Network, Runner, Wishes

_FATAL_ONLY = 4  # Failures arrive as exceptions; ONNX Runtime would print them as well.
_CUDA = "CUDAExecutionProvider"
_REINSTALL = "Run `pip uninstall onnxruntime onnxruntime-gpu`, then install the 'gpu' extra."


class OnnxRuntime(Backend):
    devices = ("cpu", "cuda")
    best_batch = 2  # Halves the cost of dispatching layers. Larger batches add memory and gain almost nothing.
    any_thread = True

    def __init__(self, network: Network, wishes: Wishes) -> None:
        self._ort = library("onnxruntime")
        self._network = network
        self._quiet = self._ort.RunOptions()
        self._quiet.log_severity_level = _FATAL_ONLY
        self.version = self._ort.__version__
        if wishes.device != "cpu":
            self._try_cuda(wishes.device)
        # It never lowers precision by itself, and widens an FP16 graph where it has no FP16 kernels.
        has_half = self.accelerated or platform.machine().lower() in ("arm64", "aarch64")
        self.precision = "fp16" if network.precision == "fp16" and has_half else "fp32"

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        # A session allows concurrent calls, so the lanes share one copy of the weights.
        return [functools.partial(self._run, self._session(self.device, threads))] * count

    def _run(self, session: Any, images: Array) -> Array:
        result: Array = session.run([self._network.output.name], {self._network.input.name: images}, self._quiet)[0]
        return result

    def _session(self, device: str, threads: int) -> Any:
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
        session = self._ort.InferenceSession(str(self._network.path), options, providers, enable_fallback=False)
        session.disable_fallback()  # Older versions ignore the argument.
        if device != "cpu" and session.get_providers()[0] != _CUDA:
            raise BackendUnavailableError(
                "It fell back to the CPU. Check that the driver suits the CUDA version that it was built for."
            )
        return session

    def _try_cuda(self, device: str) -> None:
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
            self.device, self.best_batch, self.steady = f"cuda:{cuda_index(device)}", GPU_BATCH, True
            if mixed:
                warn(clash)
            return
        if mixed and obstacle != clash:
            obstacle += f" Also, {clash}"
        if device != "auto":
            raise BackendUnavailableError(f"ONNX Runtime cannot run {self._network.name} on {device}. {obstacle}")
        warn(f"ONNX Runtime cannot use the GPU, so {self._network.name} runs on the CPU. {obstacle}")

    def _cuda_obstacle(self, device: str) -> str:
        """Empty once the network has run on the GPU. The provider is listed even where there is no driver."""
        complaints = ""
        try:
            if installed_version("cuda-bindings"):
                Gpu(device)  # Says what is wrong more clearly, and before ONNX Runtime prints its own account.
            complaints = _preload(self._ort)
            images = np.zeros(self._network.input_shape(self._network.batch.minimum), self._network.input.dtype)
            self._run(self._session(device, 1), images)
        except Exception as error:  # Its errors share no narrower base class.
            return complaints or f"{reason(error)}."
        return ""


@functools.cache
def _preload(ort: Any) -> str:
    """Load the CUDA libraries that pip has installed, and say which are missing. It prints them and does not raise."""
    with redirect_stdout(io.StringIO()) as printed:
        if hasattr(ort, "preload_dlls"):
            ort.preload_dlls()
    missing = [line.split(": ")[0] for line in printed.getvalue().splitlines() if line.startswith("Failed to load")]
    return f'{"; ".join(missing)}. Install them with: pip install "onnxruntime-gpu[cuda,cudnn]".' if missing else ""
