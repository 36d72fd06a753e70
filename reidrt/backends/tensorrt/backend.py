"""TensorRT engines, through the named-tensor API that versions 8.5 to 11 share."""

from __future__ import annotations

import logging
import math
import platform
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.cuda import Gpu, Stream, cuda_devices
from reidrt.backends.interface import Backend, BackendOptions, Conversion, Converted, Device
from reidrt.backends.tensorrt import toolkit
from reidrt.backends.tensorrt.describe import split_header
from reidrt.errors import BackendUnavailableError
from reidrt.network import BatchRule, Network, Precision
from reidrt.runtime import GPU_BATCH, MAX_BATCH, Runner

_WIDEST_VALUE = 8  # Bytes. The outputs that nobody reads need room too, whatever their type.

_log = logging.getLogger(__name__)


class TensorRT(Backend):
    name = "tensorrt"
    reads = ("tensorrt",)
    converts = ("onnx",)
    devices = ("cuda",)
    best_batch = GPU_BATCH

    def __init__(self, network: Network, options: BackendOptions) -> None:
        super().__init__(network, options)
        self._trt, self._gpu = toolkit.usable(options.device)
        if options.cuda_graphs and toolkit.is_rtx(self._trt) and not hasattr(self._trt, "CudaGraphStrategy"):
            raise BackendUnavailableError(
                f"{toolkit.title(self._trt)} has no CUDA graphs. Install 1.2 or later, or leave `cuda_graphs` out."
            )
        self.device = self._gpu.device
        self.version = self._trt.__version__ + " (TensorRT-RTX)" * toolkit.is_rtx(self._trt)
        self.precision = network.precision
        self.static_shapes = options.cuda_graphs  # A graph holds one shape.

    @classmethod
    def require(cls, device: str) -> None:
        toolkit.usable(device)

    @classmethod
    def find_devices(cls) -> list[Device]:
        return cuda_devices()

    def conversion(self) -> Conversion | None:
        if self.network.format in self.reads:
            return None
        stored = self.network.precision
        precision: Precision = "fp16" if "fp16" in (stored, self.options.precision) else "fp32"
        if stored == "int8":
            precision = "int8"
        max_batch = min(self.options.max_batch or GPU_BATCH, MAX_BATCH)
        trt, gpu = toolkit.usable(self.device, building=True)

        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.tensorrt.build import convert_to_engine

            return convert_to_engine(network, images, self.device, precision, max_batch)

        key = toolkit.title(trt), gpu.name, platform.system(), platform.machine(), precision, max_batch
        return Conversion(f"to an engine in {precision}", key, ".engine", convert)

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        _, plan = split_header(self.network.path.read_bytes())
        with self._gpu.current(), ExitStack() as owned:
            # An engine for each context: before TensorRT 10, two contexts could not share a profile.
            engine = toolkit.Engine(
                self._trt, self._gpu, plan, self.network.name, allow_host_code=self.options.allow_host_code
            )
            owned.callback(engine.close)
            # TensorRT-RTX cannot be captured from outside with its default allocator, and records graphs itself.
            records_itself = self.options.cuda_graphs and toolkit.is_rtx(self._trt)
            strategy = self._trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE if records_itself else None
            session = _Session(self._gpu, engine, self.network, batch.maximum or batch.minimum, strategy, owned)
            runners = [_Runner(self._gpu, session) for _ in range(count)]
            if self.options.cuda_graphs and not records_itself:
                session.capture(runners[0])
            session.owned = owned.pop_all()
        return list(runners)


class _Session:
    """One execution context with its stream and device memory. Lanes take turns on it."""

    def __init__(
        self, gpu: Gpu, engine: toolkit.Engine, network: Network, largest: int, graph_strategy: Any, owned: ExitStack
    ) -> None:
        self._gpu = gpu
        self._lock = threading.Lock()
        self.owned = owned
        self.input = network.input
        self.output = network.output
        self.input_shape = network.input_shape(largest)
        self._stream = Stream(gpu)
        owned.callback(self._stream.close)
        self._configs: list[Any] = []  # A context needs its configuration for as long as it lives.
        owned.callback(self._configs.clear)
        if graph_strategy is not None:
            self._configs.append(_checked("create a runtime configuration", engine.native.create_runtime_config))
            self._configs[0].cuda_graph_strategy = graph_strategy
        self._context = _checked("create an execution context", engine.native.create_execution_context, *self._configs)
        owned.callback(delattr, self, "_context")
        self._replay: Callable[[], None] | None = None
        self._batch = 0
        self._resize(self.input_shape)
        self.output_size = math.prod(self._output_shape)
        self._addresses = {}
        for name in map(engine.native.get_tensor_name, range(engine.native.num_io_tensors)):
            port = {self.input.name: self.input, self.output.name: self.output}.get(name)
            size = math.prod(self._shape_of(name)) * (np.dtype(port.dtype).itemsize if port else _WIDEST_VALUE)
            self._addresses[name] = self._stream.allocate(size)
            _checked(f"take the address of '{name}'", self._context.set_tensor_address, name, self._addresses[name])

    def capture(self, runner: _Runner) -> None:
        """Replay a CUDA graph from now on. The first run allocates, which a capture does not allow."""
        runner.buffer.fill(0)
        runner(runner.buffer)
        self._replay = self._stream.record(lambda: bool(self._context.execute_async_v3(self._stream.handle)))
        if not self._replay:
            _log.info("The engine cannot be captured as a CUDA graph, and runs without one.")

    def run(self, images: Array, results: Array) -> Array:
        """Run a batch into the flat `results`, and return the filled part in the output's shape."""
        with self._lock, self._gpu.current():
            if len(images) != self._batch:
                self._resize(images.shape)
            rows = results[: math.prod(self._output_shape)].reshape(self._output_shape)
            try:
                self._stream.upload(self._addresses[self.input.name], images)
                if self._replay:
                    self._replay()
                else:
                    _checked("run the engine", self._context.execute_async_v3, self._stream.handle)
                self._stream.download(rows, self._addresses[self.output.name])
            finally:
                self._stream.synchronise()  # Also after a failure: a copy may still be reading the lane's buffer.
            return rows

    def _resize(self, shape: tuple[int, ...]) -> None:
        self._batch = 0  # Stays so if the shape is refused.
        _checked(f"take the input shape {shape}", self._context.set_input_shape, self.input.name, shape)
        self._output_shape = self._shape_of(self.output.name)
        self._batch = shape[0]

    def _shape_of(self, name: str) -> tuple[int, ...]:
        shape = tuple(self._context.get_tensor_shape(name))
        if min(shape, default=0) < 0:
            raise RuntimeError(f"the size of '{name}' depends on the pixels")
        return shape

    def close(self) -> None:
        with self._lock, self._gpu.current():
            self.owned.close()


class _Runner:
    """One lane's pinned memory. The lane fills it while another lane's batch is on the GPU."""

    def __init__(self, gpu: Gpu, session: _Session) -> None:
        self._session = session
        self.buffer = gpu.pinned(session.input_shape, session.input.dtype)
        self._results = gpu.pinned((session.output_size,), session.output.dtype)

    def __call__(self, images: Array) -> Array:
        return self._session.run(images, self._results)

    def close(self) -> None:
        self.buffer = self._results = np.empty(0)
        self._session.close()


def _checked(action: str, function: Callable[..., Any], *arguments: object) -> Any:
    with toolkit.logged_errors() as errors:
        result = function(*arguments)
    if result is None or result is False:
        raise RuntimeError(f"TensorRT could not {action} ({toolkit.reasons(errors)})")
    return result
