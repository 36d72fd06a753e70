"""OpenVINO's module and its one Core."""

import functools
import threading
from pathlib import Path
from typing import Any

from reidrt.libraries import Library

OPENVINO = Library("OpenVINO", "openvino", ("openvino",))

_core_lock = threading.Lock()


def shared_core() -> Any:
    """Return the one Core that serves for the life of the process.

    Each Core's CPU plugin gives its thread a signal stack, and puts the former one back when it is freed. Free two in
    the wrong order, and the next Ctrl-C is a segmentation fault.
    """
    with _core_lock:
        return _core_of(OPENVINO.load().Core)


@functools.cache
def _core_of(kind: Any) -> Any:
    core = kind()
    core.set_property({"ENABLE_MMAP": False})  # Overwriting a mapped weights file would kill the process.
    return core


def read_model(path: Path) -> Any:
    """Read an IR or ONNX file as an `openvino.Model`."""
    core = shared_core()
    if path.suffix.lower() != ".xml":
        return core.read_model(str(path))
    weights = weights_file(path)  # From memory, because OpenVINO knows only lower-case suffixes.
    return core.read_model(path.read_bytes(), weights.read_bytes() if weights.exists() else b"")


def weights_file(path: Path) -> Path:
    upper = path.with_suffix(".BIN")
    return upper if path.suffix.isupper() and upper.exists() else path.with_suffix(".bin")
