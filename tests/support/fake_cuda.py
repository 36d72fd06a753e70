"""A stand-in for `cuda.bindings.driver` with two GPUs, which forgives nothing that the driver would not.

Work on a stream happens only when the stream is synchronised. New memory holds NaN. A misuse returns the
driver's status, and is also kept in `misuses`, because the real one may punish it later or not at all.
"""

import ctypes
import enum
import functools
import itertools
import threading
from dataclasses import dataclass, field


class CUresult(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_INVALID_VALUE = 1
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_NOT_INITIALIZED = 3
    CUDA_ERROR_NO_DEVICE = 100
    CUDA_ERROR_INVALID_DEVICE = 101
    CUDA_ERROR_INVALID_CONTEXT = 201
    CUDA_ERROR_INVALID_HANDLE = 400
    CUDA_ERROR_ILLEGAL_ADDRESS = 700
    CUDA_ERROR_LAUNCH_FAILED = 719
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901


class CUdevice_attribute(enum.IntEnum):
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76


class CUstream_flags(enum.IntEnum):
    CU_STREAM_DEFAULT = 0
    CU_STREAM_NON_BLOCKING = 1


class CUstreamCaptureMode(enum.IntEnum):
    CU_STREAM_CAPTURE_MODE_GLOBAL = 0
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1


ENUMS = CUresult, CUdevice_attribute, CUstream_flags, CUstreamCaptureMode


class Refusal(Exception):
    pass


@dataclass
class Thing:
    """Whatever a handle or an address stands for."""

    kind: str
    device: int
    memory: object = None
    work: list = field(default_factory=list)
    captured: list | None = None
    spoiled: bool = False


def call(*, returns=False):
    """As in the bindings: a tuple with the status first, and None for the result of a call that failed."""

    def decorate(function):
        @functools.wraps(function)
        def checked(self, *arguments):
            name = function.__name__
            self.calls.append(name)
            status, result = self.failures.get(name, lambda: None)(), None
            try:
                if not status and not self.started and name != "cuInit":
                    raise Refusal("NOT_INITIALIZED")
                if not status:
                    result = function(self, *arguments)
            except Refusal as refusal:
                status = refusal.args[0]
                if "CAPTURE" not in status:
                    self.misuses.append(f"{name}: {status}")
            code = CUresult[f"CUDA_ERROR_{status}"] if status else CUresult.CUDA_SUCCESS
            return (code, result) if returns else (code,)

        return checked

    return decorate


class Driver:
    def __init__(self):
        vars(self).update({kind.__name__: kind for kind in ENUMS})
        self.products = ["Stand-in A", "Stand-in B"]
        self.version, self.started = 13000, False
        self.things, self.calls, self.misuses, self.failures = {}, [], [], {}
        self._handles, self._threads = itertools.count(1 << 60, 1 << 40), threading.local()

    def fail(self, function, status, *, after=0):
        """Let `after` calls of this function through, and fail the next one."""
        turns = itertools.count()
        self.failures[function] = lambda: status if next(turns) == after else None

    @property
    def stack(self):
        """The calling thread's contexts. Context N + 1 belongs to device N."""
        return vars(self._threads).setdefault("stack", [])

    def launch(self, stream, kernel):
        """Put a Python function on a stream."""
        found = self._find("stream", stream)
        (found.work if found.captured is None else found.captured).append(kernel)

    def _device(self):
        if not self.stack:
            raise Refusal("INVALID_CONTEXT")
        return self.stack[-1] - 1

    def _new(self, kind, memory=None, handle=None):
        handle = handle or next(self._handles)
        self.things[handle] = Thing(kind, self._device(), memory)
        return handle

    def _find(self, kind, handle):
        found = self.things.get(handle)
        if not found or (found.kind, found.device) != (kind, self._device()):
            raise Refusal("INVALID_HANDLE")
        return found

    def _free(self, kind, handle):
        if self._find(kind, handle).work and kind == "stream":
            raise Refusal("INVALID_VALUE")
        del self.things[handle]

    def _view(self, kind, address, size):
        for start, thing in list(self.things.items()):
            if thing.kind == kind and start <= address and address + size <= start + len(thing.memory):
                if kind == "device memory" and thing.device != self._device():
                    break
                return memoryview(thing.memory).cast("B")[address - start : address - start + size]
        raise Refusal("ILLEGAL_ADDRESS")

    def _copy(self, target, source, size, stream):
        def copy():  # Looked up again, since either side may have been freed by now.
            self._view(*target, size)[:] = self._view(*source, size)

        self._view(*target, size), self._view(*source, size)
        self.launch(stream, copy)

    @call()
    def cuInit(self, Flags):
        self.started = True

    @call(returns=True)
    def cuDriverGetVersion(self):
        return self.version

    @call(returns=True)
    def cuDeviceGetCount(self):
        return len(self.products)

    @call(returns=True)
    def cuDeviceGet(self, ordinal):
        if not 0 <= ordinal < len(self.products):
            raise Refusal("INVALID_DEVICE")
        return ordinal

    @call(returns=True)
    def cuDeviceGetName(self, length, dev):
        return (self.products[dev].encode() + b"\0").ljust(length, b" ")

    @call(returns=True)
    def cuDeviceGetAttribute(self, attrib, dev):
        return 8 if attrib.name.endswith("MAJOR") else 6 + dev

    @call(returns=True)
    def cuDevicePrimaryCtxRetain(self, dev):
        return dev + 1

    @call()
    def cuCtxPushCurrent(self, ctx):
        self.stack.append(ctx)

    @call(returns=True)
    def cuCtxPopCurrent(self):
        self._device()
        return self.stack.pop()

    @call(returns=True)
    def cuCtxGetDevice(self):
        return self._device()

    @call(returns=True)
    def cuMemAlloc(self, bytesize):
        if not bytesize:
            raise Refusal("INVALID_VALUE")
        return self._new("device memory", bytearray(b"\xff" * bytesize))

    @call()
    def cuMemFree(self, dptr):
        self._free("device memory", dptr)

    @call(returns=True)
    def cuMemHostAlloc(self, bytesize, Flags):
        memory = ctypes.create_string_buffer(b"\xff" * bytesize, bytesize)
        return self._new("pinned memory", memory, ctypes.addressof(memory))

    @call()
    def cuMemFreeHost(self, p):
        self._free("pinned memory", p)

    @call()
    def cuMemcpyHtoDAsync(self, dstDevice, srcHost, ByteCount, hStream):
        self._copy(("device memory", dstDevice), ("pinned memory", srcHost), ByteCount, hStream)

    @call()
    def cuMemcpyDtoHAsync(self, dstHost, srcDevice, ByteCount, hStream):
        self._copy(("pinned memory", dstHost), ("device memory", srcDevice), ByteCount, hStream)

    @call(returns=True)
    def cuStreamCreate(self, Flags):
        if Flags != CUstream_flags.CU_STREAM_NON_BLOCKING:
            raise Refusal("INVALID_VALUE")
        return self._new("stream")

    @call()
    def cuStreamDestroy(self, hStream):
        self._free("stream", hStream)

    @call()
    def cuStreamSynchronize(self, hStream):
        stream = self._find("stream", hStream)
        if stream.captured is not None:
            stream.spoiled = True
            raise Refusal("STREAM_CAPTURE_UNSUPPORTED")
        while stream.work:
            stream.work.pop(0)()

    @call()
    def cuStreamBeginCapture(self, hStream, mode):
        stream = self._find("stream", hStream)
        stream.captured, stream.spoiled = [], False

    @call(returns=True)
    def cuStreamIsCapturing(self, hStream):
        return self._find("stream", hStream).captured is not None

    @call(returns=True)
    def cuStreamEndCapture(self, hStream):
        stream = self._find("stream", hStream)
        captured, stream.captured = stream.captured, None
        if stream.spoiled:
            raise Refusal("STREAM_CAPTURE_INVALIDATED")
        return self._new("graph", captured)

    @call(returns=True)
    def cuGraphInstantiate(self, hGraph, flags):
        return self._new("graph exec", self._find("graph", hGraph).memory)

    @call()
    def cuGraphLaunch(self, hGraphExec, hStream):
        for kernel in self._find("graph exec", hGraphExec).memory:
            self.launch(hStream, kernel)

    @call()
    def cuGraphDestroy(self, hGraph):
        self._free("graph", hGraph)

    @call()
    def cuGraphExecDestroy(self, hGraphExec):
        self._free("graph exec", hGraphExec)
