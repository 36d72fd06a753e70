"""TFLite files on the CPU, through LiteRT or tflite-runtime."""

from __future__ import annotations

import sys
from typing import Any

from reidrt.arrays import Array
from reidrt.backends.interface import Backend, BackendOptions, Conversion, Converted
from reidrt.backends.tflite.interpreter import interpreter_module
from reidrt.network import BatchRule, Network
from reidrt.runtime import Runner


class TFLite(Backend):
    name = "tflite"
    reads = ("tflite",)
    converts = ("onnx",)
    best_batch = 1  # Each change of shape plans the graph again.
    precision = "fp32"  # XNNPACK widens FP16 weights when it packs them.

    def __init__(self, network: Network, options: BackendOptions) -> None:
        super().__init__(network, options)
        self._lite = interpreter_module()
        self._content: bytes | None = None
        self.version = sys.modules[self._lite.__package__].__version__

    @classmethod
    def require(cls, device: str) -> None:
        interpreter_module()

    def conversion(self) -> Conversion | None:
        if self.network.format in self.reads:
            return None
        dynamic = not self.network.batch.fixed and (self.options.max_batch or 1) > 1

        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.tflite.write import convert_to_tflite

            return convert_to_tflite(network, images, dynamic=dynamic)

        return Conversion("to TFLite", (dynamic,), ".tflite", convert)

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        # An interpreter serves one thread at a time. All of them share the file's content.
        self._content = self._content or self.network.path.read_bytes()
        interpreters = (self._lite.Interpreter(model_content=self._content, num_threads=threads) for _ in range(count))
        return [_Runner(interpreter, self.network.output_index) for interpreter in interpreters]

    def close(self) -> None:
        self._content = None


class _Runner:
    def __init__(self, interpreter: Any, output_index: int) -> None:
        self._interpreter = interpreter
        self._input = interpreter.get_input_details()[0]["index"]
        self._output = interpreter.get_output_details()[output_index]["index"]
        self._shape: tuple[int, ...] | None = None

    def __call__(self, images: Array) -> Array:
        if images.shape != self._shape:
            self._shape = None  # Stays unset if the graph refuses the new shape.
            self._interpreter.resize_tensor_input(self._input, images.shape)
            self._interpreter.allocate_tensors()
            self._shape = images.shape
        self._interpreter.set_tensor(self._input, images)
        self._interpreter.invoke()
        result: Array = self._interpreter.get_tensor(self._output)
        return result
