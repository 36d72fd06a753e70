"""TensorRT's module, its log, and its engines, reached only once a GPU is known to be there."""

import functools
import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reidrt.backends.cuda import Gpu
from reidrt.errors import BackendUnavailableError, ModelError, reason
from reidrt.libraries import Library, installed_version

# NVIDIA's `tensorrt_rtx` and `tensorrt_lean` only re-export their bindings, which can be installed without them.
_BUILDING_MODULES = ("tensorrt", "tensorrt_bindings", "tensorrt_rtx", "tensorrt_rtx_bindings")
_LEAN_MODULES = ("tensorrt_lean", "tensorrt_lean_bindings")
_FROM_JETPACK = (
    "On a Jetson it comes with JetPack: run `sudo apt install nvidia-jetpack`, "
    "and make the virtual environment with --system-site-packages."
)
_BUILDER = Library("TensorRT with its builder", "tensorrt", _BUILDING_MODULES, _FROM_JETPACK)
RUNTIME = Library("TensorRT", "tensorrt", (*_BUILDING_MODULES, *_LEAN_MODULES), _FROM_JETPACK)

_log = logging.getLogger(__name__)
_listeners: dict[object, list[str]] = {}


def usable(device: str, *, building: bool = False) -> tuple[Any, Gpu]:
    """Return TensorRT and its GPU.

    Without a driver that suits it, TensorRT hands out objects that crash the process.
    """
    trt = (_BUILDER if building else RUNTIME).load()
    if is_rtx(trt) and importlib.util.find_spec("tensorrt"):
        # TensorRT itself is installed and broken. This raises its error, since another product would only hide that.
        _BUILDER._replace(modules=("tensorrt",)).load()
    if not hasattr(trt.IExecutionContext, "execute_async_v3"):
        raise BackendUnavailableError(f"{title(trt)} is too old. Install TensorRT 8.5 or later.")
    gpu = Gpu(device)
    _check_driver(trt, gpu)
    if is_rtx(trt):
        rtx_target(trt, gpu.capability)
    return trt, gpu


def _check_driver(trt: Any, gpu: Gpu) -> None:
    """Refuse packages for a newer CUDA than the driver's. Installing older ones beside them would not mend that."""
    package = trt.__name__.removesuffix("_bindings").replace("_", "-")
    for major in range(gpu.newest_cuda + 1, gpu.newest_cuda + 4):
        built = f"{package}-cu{major}"
        if installed_version(f"{built}-libs"):
            raise BackendUnavailableError(
                f"{title(trt)} is built for CUDA {major}, and the NVIDIA driver ends at CUDA {gpu.newest_cuda}. "
                f"Update the driver, or run: pip uninstall {package} {built} {built}-bindings {built}-libs "
                f'&& pip install {package}-cu{gpu.newest_cuda} "cuda-bindings=={gpu.newest_cuda}.*"'
            )


def is_rtx(trt: Any) -> bool:
    return "rtx" in trt.__name__


def rtx_target(trt: Any, capability: int) -> Any:
    """Return TensorRT-RTX's name for a GPU's compute capability. It has none for a data centre's H100 or a Jetson."""
    targets = trt.ComputeCapability.__members__
    if f"SM{capability}" not in targets:
        known = ", ".join(f"{name[2:-1]}.{name[-1]}" for name in targets if name.startswith("SM"))
        raise BackendUnavailableError(
            f"{title(trt)} does not support compute capability {capability / 10}, only {known}. Use TensorRT itself. "
            + _BUILDER.remedy()
        )
    return targets[f"SM{capability}"]


def title(trt: Any) -> str:
    return f"TensorRT{'-RTX' if is_rtx(trt) else ''} {trt.__version__}"


@functools.cache
def logger(trt: Any) -> Any:
    """Return the one logger of the process. TensorRT goes on using the first that it is given."""

    def log(self: object, severity: Any, message: str) -> None:
        _log.debug("TensorRT: %s", message)
        if int(severity) <= int(trt.ILogger.Severity.ERROR):
            for errors in list(_listeners.values()):
                errors.append(message)

    instance = type("Logger", (trt.ILogger,), {"log": log})()
    if hasattr(trt, "init_libnvinfer_plugins"):  # Before TensorRT 10, instance norm is a plugin.
        trt.init_libnvinfer_plugins(instance, "")
    return instance


@contextmanager
def logged_errors() -> Iterator[list[str]]:
    """Collect TensorRT's errors. It returns None or False and logs its reason, from any of its threads."""
    key = object()
    _listeners[key] = []
    try:
        yield _listeners[key]
    finally:
        del _listeners[key]


def reasons(errors: list[str]) -> str:
    return reason(Exception("; ".join(dict.fromkeys(errors)) or "it gave no reason"))


class Engine:
    """A loaded plan, with the runtime that must outlive it. Its GPU must be current, also for `close`."""

    def __init__(self, trt: Any, gpu: Gpu, plan: bytes, name: str, *, allow_host_code: bool, origin: str = "") -> None:
        with logged_errors() as errors:
            self._runtime = trt.Runtime(logger(trt))
            if allow_host_code and hasattr(self._runtime, "engine_host_code_allowed"):
                self._runtime.engine_host_code_allowed = True
            self.native = self._runtime.deserialize_cuda_engine(plan)
        if self.native is not None:
            return
        self.close()
        if not allow_host_code and "hostcode" in "".join(errors).lower().replace(" ", ""):
            raise ModelError(
                f"{name} holds native code, as version-compatible engines do, and loading it would run that code. "
                "If you trust the file, pass allow_host_code=True (--allow-host-code)."
            )
        if trt.__name__ in _LEAN_MODULES:
            raise ModelError(
                f"{name} does not load: {reasons(errors)}. Only TensorRT's lean runtime is installed, which loads "
                f"none but version-compatible engines, and reidrt's are not. {_BUILDER.remedy()}"
            )
        if origin and origin.startswith("TensorRT-RTX") != is_rtx(trt):
            raise ModelError(
                f"{name} was built with {origin}, and this is {title(trt)}. They are separate products, and do not "
                "load each other's engines. Install that one, or export the engine again with this one."
            )
        raise ModelError(
            f"{name} is truncated, damaged, or built for another TensorRT version or GPU: {reasons(errors)}. "
            f"This is {title(trt)} on {gpu.name}{origin and f', and it was built with {origin}'}. "
            "Rebuild it on this machine with `reidrt export SOURCE model.engine`, from its ONNX file or checkpoint."
        )

    def close(self) -> None:
        self.native = None
        self._runtime = None
