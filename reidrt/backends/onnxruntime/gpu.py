"""Finding out whether ONNX Runtime can really use a GPU. It lists CUDA even on a machine with no driver."""

import functools
import importlib.util
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.backends.cuda import Gpu, on_own_thread
from reidrt.backends.onnxruntime.session import CUDA_PROVIDER, open_session
from reidrt.errors import reason
from reidrt.libraries import installed_version

_REINSTALL = "Run `pip uninstall onnxruntime onnxruntime-gpu`, then install the 'gpu' extra."
CLASH = f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files. {_REINSTALL}"


def has_gpu_build() -> bool:
    """Tell, without importing ONNX Runtime, whether a build with CUDA is installed."""
    if ort := sys.modules.get("onnxruntime"):
        return CUDA_PROVIDER in ort.get_available_providers() or _has_gpu_files(ort.__file__)
    found = importlib.util.find_spec("onnxruntime")
    return bool(found and found.origin and _has_gpu_files(found.origin))


def has_both_builds(ort: Any) -> bool:
    """Tell whether two distributions own the `onnxruntime` folder. This is far quicker than importlib.metadata."""
    site = Path(ort.__file__).parents[1]
    return all(any(site.glob(f"{name}-*.dist-info")) for name in ("onnxruntime_gpu", "onnxruntime"))


def cuda_obstacle(ort: Any, device: str, trial: Callable[[], object]) -> str | None:
    """Say why `trial`, which opens a session on the GPU, does not work, if it does not."""
    if CUDA_PROVIDER not in ort.get_available_providers():
        return CLASH if has_both_builds(ort) else f"This build has no CUDA. {_REINSTALL} Or use backend='tensorrt'."
    complaints = None
    try:
        if installed_version("cuda-bindings"):
            Gpu(device)  # Says what is wrong more clearly, and before ONNX Runtime prints its own account.
        complaints = _preload(ort)
        on_own_thread(trial)
    except Exception as error:  # Its errors share no narrower base class.
        obstacle = complaints or f"{reason(error)}."
        return f"{obstacle} Also, {CLASH}" if has_both_builds(ort) else obstacle
    return None


def run_trial(ort: Any) -> None:
    """Run a convolution on CUDA. It needs cuDNN, which newer versions load only when a layer first asks for it."""
    from onnx.parser import parse_model

    text = """<ir_version: 8, opset_import: ["" : 13]>
        trial (float[1, 1, 4, 4] x, float[1, 1, 3, 3] w) => (float[1, 1, 2, 2] y) { y = Conv(x, w) }"""
    session = open_session(ort, bytes(parse_model(text).SerializeToString()), "cuda", 1)
    session.run(None, {"x": np.ones((1, 1, 4, 4), np.float32), "w": np.ones((1, 1, 3, 3), np.float32)})


def _has_gpu_files(module_file: str | None) -> bool:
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
