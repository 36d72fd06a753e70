"""Importing the optional libraries, with an error that says what to install."""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from reidrt.errors import BackendUnavailableError, reason

# These runtimes report usage unless told otherwise, and read the switches only while being imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")


_OFFLINE_CORES = Path("/sys/devices/system/cpu/offline")
_TEGRA_RELEASE = Path("/etc/nv_tegra_release")
_IMPORT_ONLY = "import sys; sys.path[:] = sys.argv[2:]; __import__(sys.argv[1])"


class Library(NamedTuple):
    """An optional dependency: its title, the extra that brings it, and the modules that can serve, best first."""

    title: str
    extra: str
    modules: tuple[str, ...]
    on_jetson: str = ""  # How to get it there, where the extra is no help.
    # Tells whether importing it here could end the process. It is then tried in another process first.
    may_abort: Callable[[], bool] = lambda: False

    def load(self) -> Any:
        """Import the first of the modules that can be imported."""
        causes: list[str] = []
        for name in self.modules:
            if name not in sys.modules and self.may_abort() and (status := _fatal_status(name)):
                raise BackendUnavailableError(
                    f"{self.title} ends its process as it is imported here (status {status}), so it is not used. "
                    "Cores that a power mode has switched off can cause that. Install another version of it."
                )
            try:
                return importlib.import_module(name)
            except Exception as error:  # A broken binary wheel raises more than ImportError.
                is_absent = getattr(error, "name", None) in (name, name.partition(".")[0])
                if not causes or not is_absent:
                    causes.append(reason(error))
        raise self.unavailable("; ".join(causes))

    def require_installed(self) -> None:
        """Raise unless the library is installed, without importing it."""
        packages = [name.partition(".")[0] for name in self.modules]
        if not any(sys.modules.get(name) or importlib.util.find_spec(name) for name in packages):
            raise self.unavailable(f"No module named '{packages[0]}'")

    def unavailable(self, cause: str) -> BackendUnavailableError:
        return BackendUnavailableError(f"{self.title} is not available ({cause}). {self.remedy()}")

    def remedy(self) -> str:
        if self.on_jetson and is_jetson():
            return self.on_jetson
        extra = self.extra
        return f"""Install the '{extra}' extra: pip install "reidrt[{extra}]", or ".[{extra}]" in a clone."""


def is_jetson() -> bool:
    """Tell whether this is a Jetson. A container on one lacks the release file, and shares the kernel."""
    return _TEGRA_RELEASE.exists() or (hasattr(os, "uname") and "tegra" in os.uname().release)


def _onnx_runtime_may_abort() -> bool:
    """Tell whether to be wary of ONNX Runtime, which can abort on import while a power mode has cores offline.

    Beside TensorRT it is always distrusted: an engine needs it only as a reference, and must not die of it.
    """
    has_offline_cores = _OFFLINE_CORES.exists() and bool(_OFFLINE_CORES.read_bytes().strip())
    is_at_risk = has_offline_cores and os.uname().machine == "aarch64"
    return is_at_risk or is_jetson() or bool(sys.modules.get("tensorrt") or importlib.util.find_spec("tensorrt"))


_ON_JETSON = "A Jetson runs models with backend='tensorrt'. For its CPU: pip install onnxruntime."
ONNX_RUNTIME = Library("ONNX Runtime", "onnx", ("onnxruntime",), _ON_JETSON, _onnx_runtime_may_abort)
ONNX_QUANTISER = Library("ONNX Runtime's quantiser", "quantize", ("onnxruntime.quantization",))
OPENVINO_QUANTISER = Library("NNCF", "quantize", ("nncf",))
LITERT_QUANTISER = Library("LiteRT's quantiser", "quantize", ("litert_quantizer.quantizer",))
TRACKERS = Library("Roboflow's trackers package", "video", ("trackers",))
SUPERVISION = Library("Roboflow's supervision package", "video", ("supervision",))
JINJA = Library("Jinja", "video", ("jinja2",))


@functools.cache
def _fatal_status(module: str) -> int | None:
    """Import a module in another process, and return that one's status if it dies. An exception is no death."""
    import subprocess  # Slow to import, and most machines never get here.

    if not importlib.util.find_spec(module):
        return None
    status = subprocess.run([sys.executable, "-c", _IMPORT_ONLY, module, *sys.path], capture_output=True).returncode
    return None if status in (0, 1) else status


def installed_version(distribution: str) -> str | None:
    from importlib import metadata  # Slow to import, and only GPU set-ups are asked about.

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def require_video_extra() -> None:
    """Raise BackendUnavailableError now, and not after an hour of detecting."""
    for library in (TRACKERS, SUPERVISION, JINJA):
        library.require_installed()
