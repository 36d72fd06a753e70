"""The back ends, and which of them runs a file."""

from __future__ import annotations

from reidrt.errors import BackendUnavailableError, InputError, warn
from reidrt.runtime.backends.onnxruntime import OnnxRuntime
from reidrt.runtime.backends.opencv import OpenCV
from reidrt.runtime.backends.openvino import OpenVINO
from reidrt.runtime.backends.tensorrt import TensorRT
from reidrt.runtime.backends.tflite import TFLite
from reidrt.runtime.libraries import library
from reidrt.runtime.nvidia import toolkit
from reidrt.runtime.protocol import Backend

BACKENDS: dict[str, type[Backend]] = {
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVINO,
    "tflite": TFLite,
    "tensorrt": TensorRT,
    "opencv": OpenCV,
}

# Per file format, the back ends that read it, in order of preference.
READERS = {
    "onnx": ("onnxruntime", "openvino", "opencv"),
    "openvino": ("openvino",),
    "tflite": ("tflite",),
    "tensorrt": ("tensorrt",),
}


def able(file_format: str, device: str = "auto") -> tuple[str, ...]:
    """The readers, and the back ends that the format can be converted for when they are asked for."""
    names = READERS[file_format] + (("tflite", "tensorrt") if file_format == "onnx" else ())
    return tuple(name for name in names if device == "auto" or device.partition(":")[0] in BACKENDS[name].devices)


def require(backend: str, device: str = "auto") -> None:
    """Raise BackendUnavailableError unless this back end can run here."""
    if backend == "tensorrt":
        toolkit.usable(device)
    elif backend != "opencv":
        library(backend)


def choose(name: str, file_format: str, wanted: str | None, device: str) -> str:
    """The back end that was asked for, or else the best installed one for this format and device."""
    if wanted and wanted not in able(file_format):
        raise InputError(f"backend='{wanted}' cannot run {name}. Leave it out, or use: {', '.join(able(file_format))}.")
    candidates = (wanted,) if wanted else READERS[file_format]
    errors = []
    for backend in (candidate for candidate in candidates if candidate in able(file_format, device)):
        try:
            require(backend, device)
        except BackendUnavailableError as error:
            errors.append(str(error))
            continue
        if backend == "opencv" and not wanted:
            warn(f"Running {name} on OpenCV's DNN module, which is slower. {errors[0]}")
        return backend
    if not errors:
        raise BackendUnavailableError(
            f"Cannot run {name} on device='{device}': the {candidates[0]} back end has only "
            f"{', '.join(BACKENDS[candidates[0]].devices)}. Use the ONNX file or checkpoint, and leave `backend` out."
        )
    if candidates[0] == "onnxruntime" and device.startswith("cuda"):
        errors[0] = "CUDA needs the 'gpu' extra, or the 'tensorrt' extra with backend='tensorrt'."
    raise BackendUnavailableError(f"Cannot run {name}. {errors[0]}")
