"""The little of CUDA that running an engine takes: a device, pinned memory, and a stream.

This is the driver API. It needs no CUDA runtime library to match the driver, and a context that it pushes can
be popped again, so the calling thread keeps the device that the host chose for it.
"""

import ctypes
import math
import os
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.interface import Device
from reidrt.errors import BackendUnavailableError, reason
from reidrt.libraries import Library

_ON_JETSON = "In a clone, run: pip install -r requirements-jetson.txt."
_BINDINGS = Library("cuda-bindings", "tensorrt", ("cuda.bindings.driver",), _ON_JETSON)
_NO_GPU = "Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and in a container `--gpus all`."
_REMEDIES = {
    "CUDA_ERROR_OUT_OF_MEMORY": "Free some GPU memory, or lower `max_batch`.",
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA does not survive a fork: use the 'spawn' start method.",
    "CUDA_ERROR_NO_DEVICE": _NO_GPU,
}

_Result = TypeVar("_Result")


def cuda_index(device: str) -> int:
    """Read a device's number: 0 for "auto" and "cuda", and N for "cuda:N"."""
    return int(device.partition(":")[2] or 0)


def cuda_devices() -> list[Device]:
    """List the NVIDIA GPUs that this process sees. Raise if there is none."""
    count = Gpu("cuda").call("cuDeviceGetCount")
    return [Device(gpu.device, gpu.name) for gpu in (Gpu(f"cuda:{index}") for index in range(count))]


def on_own_thread(function: Callable[[], _Result]) -> _Result:
    """Call a function that selects a CUDA device for its thread, so that the caller's thread keeps its own."""
    results: list[_Result] = []
    errors: list[BaseException] = []

    def call() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=call, name="reidrt-cuda")
    thread.start()
    thread.join()
    if errors:
        raise errors.pop()
    return results.pop()


class Gpu:
    """One device's primary context, which TensorRT, PyTorch and the CUDA runtime all share.

    Like them, this keeps it until the process ends: they hold state in it that would not survive its release.
    """

    def __init__(self, device: str) -> None:
        self.api = _BINDINGS.load()
        index = cuda_index(device)
        self.device = f"cuda:{index}"
        try:
            (status,) = self.api.cuInit(0)
        except Exception as error:  # With no driver at all, the bindings raise in place of returning a status.
            raise BackendUnavailableError(f"No NVIDIA driver was found ({reason(error)}). {_NO_GPU}") from error
        if status:
            raise BackendUnavailableError(
                f"No NVIDIA GPU can be used ({status.name}). {_REMEDIES.get(status.name, _NO_GPU)}"
            )
        if index >= (count := self.call("cuDeviceGetCount")):
            raise BackendUnavailableError(
                f"There is no {self.device}: this process sees {count} NVIDIA GPU(s), counted from 0. {_NO_GPU}"
            )
        handle = self.call("cuDeviceGet", index)
        attributes = self.api.CUdevice_attribute
        major = self.call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
        minor = self.call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
        product = self.call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace")
        self.name = f"{product} (compute capability {major}.{minor})"
        self.capability: int = 10 * major + minor
        self.newest_cuda: int = self.call("cuDriverGetVersion") // 1000
        self._context = self.call("cuDevicePrimaryCtxRetain", handle)

    def call(self, function: str, *arguments: object) -> Any:
        """Call a driver function, and return its result if it has one. Any status but success raises."""
        status, *results = getattr(self.api, function)(*arguments)
        if status:
            remedy = _REMEDIES.get(status.name, "Check the GPU with `nvidia-smi`, and start the process again.")
            raise BackendUnavailableError(f"{function} failed on {self.device} with {status.name}. {remedy}")
        return results[0] if results else None

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make this the calling thread's device for a while. All other CUDA and TensorRT calls need that."""
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        except BaseException as error:
            # A traceback would keep TensorRT's objects alive, to be destroyed at any time and on any device.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            self.call("cuCtxPopCurrent")

    def pinned(self, shape: tuple[int, ...], dtype: str) -> Array:
        """Allocate an array in page-locked memory. It is freed with its last view, so that no view can dangle."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        address = int(self.call("cuMemHostAlloc", size, 0))
        memory: Any = (ctypes.c_byte * size).from_address(address)
        weakref.finalize(memory, self._unpin, address, os.getpid()).atexit = False
        return np.frombuffer(memory, dtype).reshape(shape)

    def _unpin(self, address: int, owner: int) -> None:
        if owner == os.getpid():
            with suppress(BackendUnavailableError), self.current():  # A finalizer has nobody to report to.
                self.call("cuMemFreeHost", address)


class Stream:
    """A stream of our own, with the device memory and graphs that are used on it. Its GPU must be current."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._owned = ExitStack()
        # Non-blocking, or it would wait for the host's work on the default stream.
        self._stream = gpu.call("cuStreamCreate", int(gpu.api.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._owned.callback(gpu.call, "cuStreamDestroy", self._stream)
        self.handle = int(self._stream)

    def allocate(self, size: int) -> int:
        """Allocate device memory, with the 256-byte alignment that TensorRT asks for."""
        address = int(self._gpu.call("cuMemAlloc", max(size, 1)))
        self._owned.callback(self._gpu.call, "cuMemFree", address)
        return address

    def upload(self, address: int, values: Array) -> None:
        self._gpu.call("cuMemcpyHtoDAsync", address, values.ctypes.data, values.nbytes, self._stream)

    def download(self, values: Array, address: int) -> None:
        self._gpu.call("cuMemcpyDtoHAsync", values.ctypes.data, address, values.nbytes, self._stream)

    def synchronise(self) -> None:
        self._gpu.call("cuStreamSynchronize", self._stream)

    def record(self, enqueue: Callable[[], bool]) -> Callable[[], None] | None:
        """Return a function that replays what `enqueue` puts on this stream. None where that cannot be captured."""
        gpu = self._gpu
        # In the default mode, a capture would make other threads' CUDA calls fail, the host's among them.
        gpu.call("cuStreamBeginCapture", self._stream, gpu.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            enqueued = enqueue()
        finally:
            spoiled, graph = gpu.api.cuStreamEndCapture(self._stream)
        if spoiled:
            return None
        self._owned.callback(gpu.call, "cuGraphDestroy", graph)
        if not enqueued:
            return None
        runnable = gpu.call("cuGraphInstantiate", graph, 0)
        self._owned.callback(gpu.call, "cuGraphExecDestroy", runnable)
        return lambda: gpu.call("cuGraphLaunch", runnable, self._stream)

    def close(self) -> None:
        self._owned.close()
