"""Describing a TFLite file."""

import io
import math
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from reidrt import specs
from reidrt.arrays import Array
from reidrt.backends.tflite.interpreter import interpreter_module
from reidrt.backends.tflite.reader import Operator, cut_short, read_metadata, read_operators
from reidrt.specs import METADATA_KEY, Description, ModelStats, Network, Node, TensorSpec, batch_rule

_PASSING = ("CAST", "RESHAPE", "SQUEEZE", "QUANTIZE", "DEQUANTIZE")


def describe_tflite(path: Path) -> Description:
    """Read a file's inputs, outputs, precision and metadata, and what it does to its input."""
    content = path.read_bytes()
    graph = FileGraph(content)
    sources = graph.interpreter.get_input_details()
    inputs = tuple(map(_port, sources))
    counts: Counter[str] = Counter()
    for index in graph.constants:
        counts[np.dtype(graph.tensors[index]["dtype"]).name] += math.prod(graph.tensors[index]["shape"].tolist())
    ports = tuple(map(_port, graph.interpreter.get_output_details()))
    precision = specs.weight_precision(counts, quantised=counts["int8"] + counts["uint8"] > counts.total() / 10)
    metadata = read_metadata(content, METADATA_KEY)
    description = Description(inputs, ports, batch_rule(inputs), precision, metadata=metadata)
    if len(inputs) != 1:
        return description
    outputs = graph.interpreter.get_output_details()
    return specs.with_graph_evidence(
        description,
        list(map(graph.neutral_node, graph.operators)),
        sources[0]["index"],
        {details["index"]: details["name"] for details in outputs},
        lambda end, count: _front_runner(cut_short(content, count, cast(int, end))),
        lambda index: str(graph.tensors[index]["name"]),
        lambda scaling: (
            specs.ULTRALYTICS if _is_from_ultralytics(content) and not (scaling and scaling.rescales) else None
        ),
    )


def _is_from_ultralytics(content: bytes) -> bool:
    """Look for their notes, in a zip archive at the end of the file."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(content)).open("metadata.json") as notes:
        return b'"author": "Ultralytics"' in notes.read(1 << 16)
    return False


def _front_runner(content: bytes) -> Callable[[Array], Array]:
    interpreter = interpreter_module().Interpreter(model_content=content, num_threads=1)
    (source,) = interpreter.get_input_details()
    (result,) = interpreter.get_output_details()
    interpreter.resize_tensor_input(source["index"], specs.probe_shape(_port(source)))
    interpreter.allocate_tensors()
    scale, zero_point = _port(result).quantisation or (1, 0)

    def run(images: Array) -> Array:
        interpreter.set_tensor(source["index"], images)
        interpreter.invoke()
        return np.asarray((interpreter.get_tensor(result["index"]).astype(np.float64) - zero_point) * scale)

    return run


def _port(details: dict[str, Any]) -> TensorSpec:
    scale, zero_point = details["quantization"]
    shape = tuple(side if side > 0 else None for side in details["shape_signature"].tolist())
    quantisation = (float(scale), int(zero_point)) if scale else None
    return TensorSpec(details["name"], shape, np.dtype(details["dtype"]).name, quantisation)


class FileGraph:
    """A file's tensors and operators."""

    def __init__(self, content: bytes) -> None:
        self.interpreter = interpreter = interpreter_module().Interpreter(model_content=content)
        self.tensors = {details["index"]: details for details in interpreter.get_tensor_details()}
        self.operators = read_operators(content)
        self._makers = {index: op for op in self.operators for index in op.outputs}
        used = {index for op in self.operators for index in op.inputs if index in self.tensors}
        self.constants = used - set(self._makers) - {details["index"] for details in interpreter.get_input_details()}

    def neutral_node(self, op: Operator) -> Node:
        kind, inputs, outputs = op
        if kind not in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            is_passing = kind in _PASSING or (kind == "ADD" and not self.constants.isdisjoint(inputs))
            return Node("shape" if kind == "SHAPE" else "pass" if is_passing else "other", inputs, outputs)
        weights = self.tensors[inputs[1]]
        sides = weights["shape"].tolist()
        if kind == "FULLY_CONNECTED":
            return Node("dense", inputs, outputs, tuple(sides), weights["name"])
        axes = (0, 3, 1, 2) if kind == "CONV_2D" else (3, 0, 1, 2)
        return Node("conv", inputs, outputs, tuple(sides[axis] for axis in axes), weights["name"])

    def small_constant(self, index: int) -> Array | None:
        """Return the real values of a small constant, whether it is stored in FP32, FP16 or 8 bits."""
        if index in self._makers and self._makers[index].kind == "DEQUANTIZE":
            index = self._makers[index].inputs[0]
        if index not in self.constants or math.prod(self.tensors[index]["shape"].tolist()) > 4:
            return None
        scale, zero_point = _port(self.tensors[index]).quantisation or (1, 0)
        values: Array = (self.interpreter.get_tensor(index).astype(np.float64) - zero_point) * scale
        return values


def count_tflite(network: Network) -> ModelStats:
    """Count a model's weights and multiply-adds, and list the reshapes that hold the batch size."""
    graph = FileGraph(network.path.read_bytes())
    batch = network.batch.minimum
    shapes = {index: details["shape"].tolist() for index, details in graph.tensors.items()}
    work = 0
    hazards = []
    biases = set()
    for position, op in enumerate(graph.operators):
        kind = op.kind
        inputs = op.inputs
        result = shapes[op.outputs[0]]
        if kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            work += math.prod(result) * math.prod(shapes[inputs[1]]) // result[-1]
            biases.update(inputs[2:])
        elif kind == "BATCH_MATMUL":
            work += math.prod(result) * shapes[inputs[0]][-1]
        elif kind == "RESHAPE" and len(inputs) > 1 and specs.fixes_batch(graph.small_constant(inputs[1])):
            hazards.append(f"operator {position} (RESHAPE) holds the batch size in a constant")
    weights = [i for i in graph.constants if i in biases or graph.tensors[i]["dtype"] not in (np.int32, np.int64)]
    operators = Counter(op.kind for op in graph.operators)
    return ModelStats(sum(math.prod(shapes[i]) for i in weights), work // batch, dict(operators.most_common()), hazards)
