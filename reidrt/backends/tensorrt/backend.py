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
from reidrt.backends.interface import Backend, Conversion, Converted, Device
from reidrt.backends.tensorrt import toolkit
from reidrt.backends.tensorrt.format import split_header
from reidrt.errors import BackendUnavailableError
from reidrt.scheduling import GPU_BATCH, MAX_BATCH, BackendOptions, Placement, Runner, RunnerRequest
from reidrt.specs import Network, Precision

_WIDEST_VALUE = 8  # Bytes. The outputs that nobody reads need room too, whatever their type.

_log = logging.getLogger(__name__)


class TensorRT(Backend):
    name = "tensorrt"
    reads = ("tensorrt",)
    converts = ("onnx",)
    devices = ("cuda",)

    def version(self) -> str:
        trt = toolkit.RUNTIME.load()
        return str(trt.__version__) + " (TensorRT-RTX)" * toolkit.is_rtx(trt)

    def require(self, device: str) -> None:
        toolkit.usable(device)

    def find_devices(self) -> list[Device]:
        return cuda_devices()

    def place(self, network: Network, options: BackendOptions) -> Placement:
        trt, gpu = toolkit.usable(options.device)
        if options.cuda_graphs and toolkit.is_rtx(trt) and not hasattr(trt, "CudaGraphStrategy"):
            raise BackendUnavailableError(
                f"{toolkit.title(trt)} has no CUDA graphs. Install 1.2 or later, or leave `cuda_graphs` out."
            )
        # A CUDA graph holds one shape.
        return Placement(network, options, gpu.device, network.precision, GPU_BATCH, options.cuda_graphs)

    def conversion(self, placement: Placement) -> Conversion | None:
        if placement.network.format in self.reads:
            return None
        stored = placement.network.precision
        precision: Precision = "fp16" if "fp16" in (stored, placement.options.precision) else "fp32"
        if stored == "int8":
            precision = "int8"
        max_batch = min(placement.options.max_batch or GPU_BATCH, MAX_BATCH)
        trt, gpu = toolkit.usable(placement.device, building=True)

        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.tensorrt.build import convert_to_engine

            return convert_to_engine(network, images, placement.device, precision, max_batch)

        key = toolkit.title(trt), gpu.name, platform.system(), platform.machine(), precision, max_batch
        return Conversion(f"to an engine in {precision}", key, ".engine", convert)

    def runners(self, placement: Placement, request: RunnerRequest) -> list[Runner]:
        network = placement.network
        options = placement.options
        trt, gpu = toolkit.usable(placement.device)
        _, plan = split_header(network.path.read_bytes())
        with gpu.current(), ExitStack() as owned:
            # An engine for each context: before TensorRT 10, two contexts could not share a profile.
            engine = toolkit.Engine(trt, gpu, plan, network.name, allow_host_code=options.allow_host_code)
            owned.callback(engine.close)
            # TensorRT-RTX cannot be captured from outside with its default allocator, and records graphs itself.
            records_itself = options.cuda_graphs and toolkit.is_rtx(trt)
            strategy = trt.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE if records_itself else None
            session = _Session(gpu, engine, network, request.batch.maximum or request.batch.minimum, strategy, owned)
            runners = [_Runner(gpu, session) for _ in range(request.count)]
            if options.cuda_graphs and not records_itself:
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
        self.outputs = network.outputs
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
        self.output_sizes = list(map(math.prod, self._output_shapes))
        self._addresses = {}
        for name in map(engine.native.get_tensor_name, range(engine.native.num_io_tensors)):
            port = next((port for port in (self.input, *self.outputs) if port.name == name), None)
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

    def run(self, images: Array, buffers: list[Array]) -> list[Array]:
        """Run a batch into a flat buffer per output, and return the filled parts in the outputs' shapes."""
        with self._lock, self._gpu.current():
            if len(images) != self._batch:
                self._resize(images.shape)
            shapes = self._output_shapes
            results = [flat[: math.prod(shape)].reshape(shape) for flat, shape in zip(buffers, shapes, strict=True)]
            try:
                self._stream.upload(self._addresses[self.input.name], images)
                if self._replay:
                    self._replay()
                else:
                    _checked("run the engine", self._context.execute_async_v3, self._stream.handle)
                for port, result in zip(self.outputs, results, strict=True):
                    self._stream.download(result, self._addresses[port.name])
            finally:
                self._stream.synchronise()  # Also after a failure: a copy may still be reading the lane's buffer.
            return results

    def _resize(self, shape: tuple[int, ...]) -> None:
        self._batch = 0  # Stays so if the shape is refused.
        _checked(f"take the input shape {shape}", self._context.set_input_shape, self.input.name, shape)
        self._output_shapes = [self._shape_of(port.name) for port in self.outputs]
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
        sizes = zip(session.output_sizes, session.outputs, strict=True)
        self._results = [gpu.pinned((size,), port.dtype) for size, port in sizes]

    def __call__(self, images: Array) -> list[Array]:
        return self._session.run(images, self._results)

    def close(self) -> None:
        self.buffer = np.empty(0)
        self._results = []
        self._session.close()


def _checked(action: str, function: Callable[..., Any], *arguments: object) -> Any:
    with toolkit.logged_errors() as errors:
        result = function(*arguments)
    if result is None or result is False:
        raise RuntimeError(f"TensorRT could not {action} ({toolkit.reasons(errors)})")
    return result
