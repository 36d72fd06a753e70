"""TFLite files on the CPU, through LiteRT or tflite-runtime."""

import sys
from functools import partial
from typing import Any

from reidrt.arrays import Array
from reidrt.backends.interface import Backend, Conversion, Converted
from reidrt.backends.tflite.interpreter import interpreter_module
from reidrt.scheduling import Placement, Runner, RunnerRequest
from reidrt.specs import Network


class TFLite(Backend):
    name = "tflite"
    reads = ("tflite",)
    converts = ("onnx",)

    def version(self) -> str:
        return str(sys.modules[interpreter_module().__package__].__version__)

    def conversion(self, placement: Placement) -> Conversion | None:
        if placement.network.format in self.reads:
            return None
        dynamic = not placement.network.batch.fixed and (placement.options.max_batch or 1) > 1

        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.tflite.write import convert_to_tflite

            return convert_to_tflite(network, images, dynamic=dynamic)

        return Conversion("to TFLite", (dynamic,), ".tflite", convert)

    def runners(self, placement: Placement, request: RunnerRequest) -> list[Runner]:
        # An interpreter serves one thread at a time. All of them share the file's content.
        content = placement.network.path.read_bytes()
        make = partial(interpreter_module().Interpreter, model_content=content, num_threads=request.threads)
        return [_Runner(make(), placement.network.output_indices) for _ in range(request.count)]


class _Runner:
    """Each change of shape plans the graph again, so its best batch is 1. XNNPACK widens FP16 weights to FP32."""

    def __init__(self, interpreter: Any, indices: tuple[int, ...]) -> None:
        self._interpreter = interpreter
        self._input = interpreter.get_input_details()[0]["index"]
        self._outputs = [interpreter.get_output_details()[index]["index"] for index in indices]
        self._shape: tuple[int, ...] | None = None

    def __call__(self, images: Array) -> list[Array]:
        if images.shape != self._shape:
            self._shape = None  # Stays unset if the graph refuses the new shape.
            self._interpreter.resize_tensor_input(self._input, images.shape)
            self._interpreter.allocate_tensors()
            self._shape = images.shape
        self._interpreter.set_tensor(self._input, images)
        self._interpreter.invoke()
        return list(map(self._interpreter.get_tensor, self._outputs))
