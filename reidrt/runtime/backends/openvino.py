"""OpenVINO on the CPU, for IR and ONNX files."""

from __future__ import annotations

from functools import partial
from typing import Any

from reidrt.arrays import Array
from reidrt.runtime.formats.openvino import read_model
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import BatchRule, Network, Runner

_TYPE_NAMES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


class OpenVINO:
    best_batch = 1  # Static shapes run faster.

    def __init__(self, network: Network, precision: str | None) -> None:
        self._ov = library("openvino")
        self._network = network
        self._core = self._ov.Core()
        self._model = read_model(network.path)
        self.version: str = self._ov.__version__
        self.precision = precision or "fp32"

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        model = self._model.clone()
        size = self._ov.Dimension(batch.minimum, batch.maximum or -1)
        model.reshape(self._ov.PartialShape([size, *map(self._ov.Dimension, self._network.input_shape(1)[1:])]))
        config = {
            # Left alone, it picks bf16 or f16 on processors that have them.
            "INFERENCE_PRECISION_HINT": _TYPE_NAMES[self.precision],
            "NUM_STREAMS": str(count),
            "INFERENCE_NUM_THREADS": str(count * threads),
            "ENABLE_CPU_PINNING": "NO",  # The cores are shared with the host's detector.
        }
        if self._network.precision == "int8" and self._network.path.suffix.lower() != ".xml":
            # Without VNNI its integer kernels saturate on full 8-bit weights, and silently: one model fell to
            # cosine 0.75. An IR's quantiser allows for that. An ONNX file's need not have.
            config["LP_TRANSFORMS_MODE"] = "NO"
        compiled = self._core.compile_model(model, "CPU", config)
        # A type that the processor lacks is replaced without a word.
        used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        self.precision = next(ours for ours, theirs in _TYPE_NAMES.items() if theirs == used)
        return [partial(self._run, compiled.create_infer_request()) for _ in range(count)]

    def _run(self, request: Any, images: Array) -> Array:
        outputs = request.infer(images, share_inputs=True, share_outputs=True)
        result: Array = outputs[self._network.output_index]
        return result
