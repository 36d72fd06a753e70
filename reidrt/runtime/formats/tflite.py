"""Describing a TFLite file. It asks the interpreter, because tflite-runtime ships no schema."""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.runtime.formats.description import Description, batch_rule, weight_precision
from reidrt.runtime.formats.head import Step, evidence, quantised_range, reversal, trace
from reidrt.runtime.formats.metadata import KEY
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import Port

_KINDS = {"MUL": "mul", "DIV": "div", "ADD": "add", "SUB": "sub", "GATHER": "pick", "CONCATENATION": "concat"}
_KINDS |= {"CAST": "pass", "TRANSPOSE": "transpose", "DEQUANTIZE": "pass", "SPLIT": "split", "SPLIT_V": "split"}


def describe(path: Path) -> Description:
    content = path.read_bytes()
    graph = Graph(content)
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
        metadata=_metadata(content),
    )
    if len(inputs) != 1:
        return description
    head = trace(sources[0]["index"], inputs[0], graph.steps())
    return replace(description, evidence=evidence(head, inputs[0]), input_range=head.input_range)


def _port(details: dict[str, Any]) -> Port:
    scale, zero_point = details["quantization"]
    return Port(
        details["name"],
        tuple(side if side > 0 else None for side in details["shape_signature"].tolist()),
        np.dtype(details["dtype"]).name,
        (float(scale), int(zero_point)) if scale else None,
    )


def _metadata(content: bytes) -> str:
    """Our entry in the model's metadata table, which the interpreter does not show. It has verified the offsets."""

    def number(kind: str, position: int) -> int:
        return int(struct.unpack_from("<" + kind, content, position)[0])

    def follow(position: int) -> int:
        return position + number("I", position)

    def field(table: int, slot: int) -> int:
        """Where a table holds a field. 0 if it is left out."""
        layout = table - number("i", table)
        offset = number("H", layout + 4 + 2 * slot) if 4 + 2 * slot < number("H", layout) else 0
        return offset and table + offset

    def vector(table: int, slot: int, width: int) -> range:
        start = field(table, slot) and follow(field(table, slot))
        return range(start + 4, start + 4 + width * number("I", start), width) if start else range(0)

    def text(table: int) -> bytes:
        span = vector(table, 0, 1)
        return content[span.start : span.stop]

    # The slots in schema.fbs: Model.buffers 4, Model.metadata 6, Metadata.name 0, Metadata.buffer 1, Buffer.data 0.
    model = follow(0)
    for entry in map(follow, vector(model, 6, 4)):
        if text(entry) == KEY.encode() and field(entry, 1):
            return text(follow(vector(model, 4, 4)[number("I", field(entry, 1))])).decode(errors="replace")
    return ""


class Graph:
    """A file's tensors and operators, as the interpreter reports them."""

    def __init__(self, content: bytes) -> None:
        self.interpreter = interpreter = library("tflite").Interpreter(model_content=content)
        self.tensors = {details["index"]: details for details in interpreter.get_tensor_details()}
        # Private, but the only view of the operators, and the same in LiteRT and tflite-runtime.
        self.operators = interpreter._get_ops_details()
        self._makers = {index: op for op in self.operators for index in op["outputs"].tolist()}
        used = {index for op in self.operators for index in op["inputs"].tolist() if index in self.tensors}
        self.constants = used - set(self._makers) - {details["index"] for details in interpreter.get_input_details()}

    def steps(self) -> Iterator[Step]:
        for op in self.operators:
            kind, inputs, outputs = op["op_name"], op["inputs"].tolist(), op["outputs"].tolist()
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
        """The real values of a small constant, whether it is stored in FP32, FP16 or 8 bits."""
        if index in self._makers and self._makers[index]["op_name"] == "DEQUANTIZE":
            index = int(self._makers[index]["inputs"][0])
        if index not in self.constants or math.prod(self.tensors[index]["shape"].tolist()) > 4:
            return None
        scale, zero_point = _port(self.tensors[index]).quantisation or (1, 0)
        values: Array = (self.interpreter.get_tensor(index).astype(np.float64) - zero_point) * scale
        return values
