"""Describing a TFLite file."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.tflite.interpreter import interpreter_module
from reidrt.backends.tflite.reader import read_metadata, read_operators
from reidrt.network import (
    METADATA_KEY,
    Description,
    Step,
    TensorSpec,
    batch_rule,
    quantised_range,
    reversal,
    scaling_evidence,
    trace_scaling,
    weight_precision,
)

_KINDS = {"MUL": "mul", "DIV": "div", "ADD": "add", "SUB": "sub", "GATHER": "pick", "CONCATENATION": "concat"}
_KINDS |= {"CAST": "pass", "TRANSPOSE": "transpose", "DEQUANTIZE": "pass", "SPLIT": "split", "SPLIT_V": "split"}


def describe_tflite(path: Path) -> Description:
    """Read a file's inputs, outputs, precision and metadata, and what it does to its input."""
    content = path.read_bytes()
    graph = FileGraph(content)
    sources = graph.interpreter.get_input_details()
    inputs = tuple(map(_port, sources))
    counts: Counter[str] = Counter()
    for index in graph.constants:
        counts[np.dtype(graph.tensors[index]["dtype"]).name] += math.prod(graph.tensors[index]["shape"].tolist())
    description = Description(
        inputs,
        tuple(map(_port, graph.interpreter.get_output_details())),
        batch_rule(inputs),
        weight_precision(counts, quantised=counts["int8"] + counts["uint8"] > counts.total() / 10),
        metadata=read_metadata(content, METADATA_KEY),
    )
    if len(inputs) != 1:
        return description
    scaling = trace_scaling(sources[0]["index"], inputs[0], graph.steps())
    return replace(description, evidence=scaling_evidence(scaling, inputs[0]), input_range=scaling.input_range)


def _port(details: dict[str, Any]) -> TensorSpec:
    scale, zero_point = details["quantization"]
    return TensorSpec(
        details["name"],
        tuple(side if side > 0 else None for side in details["shape_signature"].tolist()),
        np.dtype(details["dtype"]).name,
        (float(scale), int(zero_point)) if scale else None,
    )


class FileGraph:
    """A file's tensors and operators."""

    def __init__(self, content: bytes) -> None:
        self.interpreter = interpreter = interpreter_module().Interpreter(model_content=content)
        self.tensors = {details["index"]: details for details in interpreter.get_tensor_details()}
        self.operators = read_operators(content)
        self._makers = {index: op for op in self.operators for index in op.outputs}
        used = {index for op in self.operators for index in op.inputs if index in self.tensors}
        self.constants = used - set(self._makers) - {details["index"] for details in interpreter.get_input_details()}

    def steps(self) -> Iterator[Step]:
        for op in self.operators:
            kind, inputs, outputs = op
            if kind == "QUANTIZE" and (port := _port(self.tensors[outputs[0]])).quantisation:
                yield Step("range", inputs, outputs, np.array(quantised_range(port.dtype, *port.quantisation)))
            elif kind == "REVERSE_V2":
                yield Step("reverse", inputs, outputs, self.small_constant(inputs[1]))
            elif kind == "STRIDED_SLICE":
                yield reversal(inputs[0], outputs[0], self.small_constant(inputs[3]))
            elif kind != "SHAPE":
                value = self.small_constant(inputs[1]) if kind in _KINDS and len(inputs) > 1 else None
                if value is None and kind in ("MUL", "ADD"):
                    value = self.small_constant(inputs[0])
                yield Step(_KINDS.get(kind, "other"), inputs, outputs, value)

    def small_constant(self, index: int) -> Array | None:
        """Return the real values of a small constant, whether it is stored in FP32, FP16 or 8 bits."""
        if index in self._makers and self._makers[index].kind == "DEQUANTIZE":
            index = self._makers[index].inputs[0]
        if index not in self.constants or math.prod(self.tensors[index]["shape"].tolist()) > 4:
            return None
        scale, zero_point = _port(self.tensors[index]).quantisation or (1, 0)
        values: Array = (self.interpreter.get_tensor(index).astype(np.float64) - zero_point) * scale
        return values
