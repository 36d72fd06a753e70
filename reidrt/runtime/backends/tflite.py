"""TFLite files on the CPU, through LiteRT or tflite-runtime."""

from __future__ import annotations

import sys
from typing import Any

from reidrt.arrays import Array
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import Backend, BatchRule, Network, Runner, Wishes


class TFLite(Backend):
    best_batch = 1  # Each change of shape plans the graph again.
    precision = "fp32"  # XNNPACK widens FP16 weights when it packs them.

    def __init__(self, network: Network, wishes: Wishes) -> None:
        self._lite = library("tflite")
        self._network = network
        self._content = network.path.read_bytes()
        self.version = sys.modules[self._lite.__package__].__version__

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        # An interpreter serves one thread at a time.
        interpreters = (self._lite.Interpreter(model_content=self._content, num_threads=threads) for _ in range(count))
        return [_Runner(interpreter, self._network.output_index) for interpreter in interpreters]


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
