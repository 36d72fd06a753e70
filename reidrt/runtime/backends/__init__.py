"""The back ends, and which of them runs a file."""

from __future__ import annotations

from reidrt.errors import BackendUnavailableError, InputError, warn
from reidrt.runtime.backends.onnxruntime import OnnxRuntime
from reidrt.runtime.backends.opencv import OpenCV
from reidrt.runtime.backends.openvino import OpenVINO
from reidrt.runtime.backends.tflite import TFLite
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import Backend

BACKENDS: dict[str, type[Backend]] = {
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVINO,
    "tflite": TFLite,
    "opencv": OpenCV,
}
BACKEND_NAMES = (*BACKENDS, "tensorrt")

# Per file format, the back ends that read it, in order of preference.
READERS = {
    "onnx": ("onnxruntime", "openvino", "opencv"),
    "openvino": ("openvino",),
    "tflite": ("tflite",),
    "tensorrt": ("tensorrt",),
}


def able(file_format: str) -> tuple[str, ...]:
    """The readers, and the back ends that the format can be converted for when they are asked for."""
    return READERS[file_format] + (("tflite",) if file_format == "onnx" else ())


def require(backend: str) -> None:
    """Raise BackendUnavailableError unless this back end can run here."""
    if backend not in BACKENDS:
        raise BackendUnavailableError(
            "This version of reidrt has no TensorRT back end. Load the ONNX file or the checkpoint on the CPU."
        )
    if backend != "opencv":
        library(backend)


def choose(name: str, file_format: str, wanted: str | None) -> str:
    """The back end that was asked for, or else the best installed one for this format."""
    if wanted is not None:
        require(wanted)
        readers = able(file_format)
        if wanted not in readers:
            raise InputError(f"backend='{wanted}' cannot run {name}. Leave it out, or use: {', '.join(readers)}.")
        return wanted
    errors = []
    for backend in READERS[file_format]:
        try:
            require(backend)
        except BackendUnavailableError as error:
            errors.append(error)
            continue
        if backend == "opencv":
            warn(f"Running {name} on OpenCV's DNN module, which is slower. {errors[0]}")
        return backend
    raise BackendUnavailableError(f"Cannot run {name}. {errors[0]}")
