"""Opening ONNX Runtime's sessions."""

import weakref
from collections.abc import Callable
from typing import Any

from reidrt.backends.cuda import cuda_index, on_own_thread
from reidrt.errors import BackendUnavailableError

CUDA_PROVIDER = "CUDAExecutionProvider"
FATAL_ONLY = 4  # Failures arrive as exceptions; ONNX Runtime would print them as well.


def open_session(ort: Any, model: str | bytes, device: str, threads: int) -> Any:
    """Open a session that stays on its device, and whose threads sleep between calls."""
    options = ort.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    # Threads only pay off on a small network if they spin between its layers. They must not between calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Without VNNI, its usual integer kernels saturate on full 8-bit weights.
    options.add_session_config_entry("session.x64quantprecision", "1")

    def open_with(*first_providers: object) -> Any:
        providers = [*first_providers, "CPUExecutionProvider"]
        session = ort.InferenceSession(model, options, providers, enable_fallback=False)
        session.disable_fallback()  # Older versions ignore the argument.
        return session

    if device == "cpu":
        return open_with()
    # The search that is called DEFAULT is a slow fallback. TF32 is on unless refused, and is no FP32.
    settings = {"device_id": cuda_index(device), "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}
    session = _CudaSession(lambda: open_with((CUDA_PROVIDER, settings)))
    if session.get_providers()[0] != CUDA_PROVIDER:
        raise BackendUnavailableError(
            "It fell back to the CPU. Check that the driver suits the CUDA version that it was built for."
        )
    return session


class _CudaSession:
    """A session that is opened and freed on threads of our own, since both select its device for their thread."""

    def __init__(self, open_it: Callable[[], Any]) -> None:
        self._held: list[Any] = []
        on_own_thread(lambda: self._held.append(open_it()))
        weakref.finalize(self, on_own_thread, self._held.clear).atexit = False

    def get_providers(self) -> Any:
        return self._held[0].get_providers()

    def run(self, *arguments: Any) -> Any:
        return self._held[0].run(*arguments)
