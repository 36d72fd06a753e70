"""The back ends and file formats by name, and which back end runs a file. Each is imported when it is first needed."""

import functools
import importlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from reidrt.backends.interface import Backend, Format
from reidrt.errors import BackendUnavailableError, InputError, as_model_error, warn
from reidrt.scheduling import BackendOptions, Placement
from reidrt.specs import FormatName, Network

# In order of preference, among those that read a format.
BACKENDS = {
    "onnxruntime": "reidrt.backends.onnxruntime:OnnxRuntime",
    "openvino": "reidrt.backends.openvino:OpenVINO",
    "opencv": "reidrt.backends.opencv:OpenCV",
    "native": "reidrt.backends.native:Native",
    "tflite": "reidrt.backends.tflite:TFLite",
    "tensorrt": "reidrt.backends.tensorrt:TensorRT",
}

FORMATS: dict[FormatName, str] = {
    "onnx": "reidrt.backends.onnx:OnnxFormat",
    "openvino": "reidrt.backends.openvino:IrFormat",
    "tflite": "reidrt.backends.tflite:TFLiteFormat",
    "tensorrt": "reidrt.backends.tensorrt:EngineFormat",
}


def backend_named(name: str) -> Backend:
    return cast(Backend, _instance_of(BACKENDS[name]))


def format_named(name: FormatName) -> Format:
    return cast(Format, _instance_of(FORMATS[name]))


def all_formats() -> Iterator[Format]:
    return map(format_named, FORMATS)


def readers_of(file_format: FormatName) -> Iterator[Backend]:
    """Yield the back ends that run a format as it is, best first."""
    return (backend for backend in map(backend_named, BACKENDS) if file_format in backend.reads)


def backends_for(file_format: FormatName, device: str = "auto") -> list[Backend]:
    """List the back ends that can run a format on a device: its readers, then those that convert it."""
    converters = (backend for backend in map(backend_named, BACKENDS) if file_format in backend.converts)
    translated = backends_for("onnx") if format_named(file_format).translates_to_onnx else []
    able = dict.fromkeys([*readers_of(file_format), *converters, *translated])
    return [backend for backend in able if _has_device(backend, device)]


def needs_translation(file_format: Format, wanted: str | None, device: str, *, names_runtime: bool) -> bool:
    """Tell whether a file is to run as an ONNX graph, and not in its own runtime."""
    if not file_format.translates_to_onnx:
        return False
    readers = list(readers_of(file_format.name))
    if wanted:
        return backend_named(wanted) not in readers
    if names_runtime:
        return not any(_has_device(reader, device) for reader in readers)
    return any(backend not in readers for backend in backends_for("onnx", device))


def best_reader(file_format: FormatName, device: str = "cpu") -> tuple[Backend | None, list[str]]:
    """Find the best reader of a format that can run here, and say why each better one cannot."""
    obstacles = []
    for backend in readers_of(file_format):
        if _has_device(backend, device):
            try:
                backend.require(device)
            except BackendUnavailableError as error:
                obstacles.append(str(error))
            else:
                return backend, obstacles
    return None, obstacles


def choose_backend(name: str, file_format: FormatName, wanted: str | None, device: str) -> Backend:
    """Return the back end that was asked for, or else the best installed one for this format and device."""
    if wanted:
        return _asked_for(name, file_format, backend_named(wanted), device)
    backend, obstacles = best_reader(file_format, device)
    if backend is None and not obstacles:
        raise _wrong_device(name, next(readers_of(file_format)), device)
    if backend is None:
        other = " Or pass backend='native'." if format_named(file_format).translates_to_onnx else ""
        raise BackendUnavailableError(f"Cannot run {name}. {obstacles[0]}{other}")
    if backend.last_resort:
        warn(f"Running {name} on {backend.last_resort}, which is slower. {obstacles[0]}")
    return backend


def leading_engines(device: str) -> Iterator[Backend]:
    """Yield the back ends that are tried before the readers of a graph, for a file that names no runtime."""
    return (backend for backend in map(backend_named, BACKENDS) if backend.leads and _has_device(backend, device))


def may_choose_gpu(file_format: FormatName, device: str) -> bool:
    """Tell whether a format's reader could move to a GPU of its own accord."""
    return device == "auto" and any(backend.may_find_gpu() for backend in readers_of(file_format))


def _asked_for(name: str, file_format: FormatName, backend: Backend, device: str) -> Backend:
    if file_format not in (*backend.reads, *backend.converts):
        others = ", ".join(other.name for other in backends_for(file_format))
        raise InputError(f"backend='{backend.name}' cannot run {name}. Leave it out, or use: {others}.")
    if not _has_device(backend, device):
        raise _wrong_device(name, backend, device)
    try:
        backend.require(device)
    except BackendUnavailableError as error:
        raise BackendUnavailableError(f"Cannot run {name}. {error}") from error
    return backend


def _has_device(backend: Backend, device: str) -> bool:
    return device == "auto" or device.partition(":")[0] in backend.devices


def _wrong_device(name: str, backend: Backend, device: str) -> BackendUnavailableError:
    return BackendUnavailableError(
        f"Cannot run {name} on device='{device}': the {backend.name} back end has only "
        f"{', '.join(backend.devices)}. Use the ONNX file or checkpoint, and leave `backend` out."
    )


@functools.cache
def _instance_of(address: str) -> Any:
    module, _, attribute = address.partition(":")
    return getattr(importlib.import_module(module), attribute)()


def place(backend: Backend, network: Network, options: BackendOptions) -> Placement:
    """Have a back end settle how it would run a network, with an error that names the file."""
    with as_model_error(f"Cannot load {network.name}", "Try another backend, or export the model again."):
        if not backend.reads_side_files and network.files.side_files:
            network = replace(network, files=format_named(network.format).self_contained(network.files))
        return backend.place(network, options)
