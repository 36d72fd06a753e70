"""The state of one translation: the ONNX graph so far, and what each IR port has become in it."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from reidrt.arrays import Array
from reidrt.backends.openvino.document import MAX_ELEMENTS, Layer, Shape, listed, shape_of
from reidrt.errors import require
from reidrt.onnx_graphs import Editor, pruned

Port: TypeAlias = tuple[str, str]

FEW = 64  # The most integers that are taken for a shape or a list of axes.

_OPSET = 14
_IR_VERSION = 7
_STORED_TYPES = {"f32": "<f4", "f16": "<f2", "i64": "<i8", "i32": "<i4"}
_SHARED_BYTES = 64 << 20  # Constants may share their bytes, but not so often that a small file fills the memory.


@dataclass
class Tensor:
    """A value that the graph computes."""

    name: str
    shape: Shape = ()  # As the file declares it.
    title: str = ""
    # The node that makes it, if nothing else reads it and so a gain or a bias may be folded into that node.
    maker: onnx.NodeProto | None = None


Value: TypeAlias = Tensor | Array  # A constant is an array of float32 or int64.


def is_few_integers(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.int64 and value.size <= FEW


class Operator(NamedTuple):
    """How to translate one kind of layer, in which versions, and every attribute that this takes into account."""

    translate: Callable[..., Value | list[Value]]
    versions: Collection[int] = (1,)
    attributes: Collection[str] = ()


class Translation:
    """`reads` lists the port behind each input of each layer."""

    def __init__(self, weights: bytes, reads: Sequence[Port]) -> None:
        self._weights = weights
        self._spare_bytes = 4 * len(weights) + _SHARED_BYTES
        self._reads = Counter(reads)
        self._graph = onnx.GraphProto(name="ir")
        self._editor = Editor(self._graph)
        self._values: dict[Port, Value] = {}
        self._declared: dict[str, tuple[Shape, Layer]] = {}
        self.constants: dict[str, Array] = {}

    def add(self, layer: Layer, sources: Sequence[Port], operator: Operator) -> None:
        require(layer.version in [f"opset{number}" for number in operator.versions], f"it is from {layer.version}")
        unknown = sorted(set(layer.attributes) - set(operator.attributes))
        require(not unknown, f"it has the attribute {', '.join(unknown)}")
        require(all(port in self._values for port in sources), "it reads a layer's second output, or a missing one")
        results = operator.translate(self, layer, *(self._values[port] for port in sources))
        for port, result in zip(layer.outputs, results if isinstance(results, list) else [results], strict=False):
            if isinstance(result, Tensor):
                maker = result.maker if self._reads[layer.id, port] == 1 else None
                result = Tensor(result.name, layer.outputs[port], layer.names[port] or layer.name, maker)
                self._declared[result.name] = result.shape, layer
            self._values[layer.id, port] = result

    def op(self, kind: str, *inputs: Value, **attributes: Any) -> Value:
        """Add a node. Arithmetic on a few constant integers, such as a list of axes, is done at once."""
        if all(is_few_integers(value) for value in inputs) and kind != "Expand":
            feeds: dict[str, Any] = {f"input_{position}": value for position, value in enumerate(inputs)}
            node = helper.make_node(kind, list(feeds), ["result"], **attributes)
            graph = onnx.GraphProto(node=[node], output=[onnx.ValueInfoProto(name="result")])
            (result,) = ReferenceEvaluator(graph, opsets={"": _OPSET}).run(None, feeds)
            return np.asarray(result)
        name = self._editor.op(kind, *map(self._name_of, inputs), **attributes)
        return Tensor(name, maker=self._editor.nodes[-1])

    def stored(self, layer: Layer) -> Array:
        """Read a constant from the weights file. FP16 is widened, which is exact."""
        kind = layer.attributes["element_type"]
        require(kind in _STORED_TYPES, f"it holds {kind} values")
        size = int(layer.attributes["size"])
        self._spare_bytes -= size
        if self._spare_bytes < 0:
            raise ValueError("its constants are far larger than its weights file")
        start = int(layer.attributes["offset"])
        values = np.frombuffer(self._weights[start : start + size], _STORED_TYPES[kind])
        shape = [side or 0 for side in shape_of(listed(layer.attributes["shape"]))]
        return values.reshape(shape).astype(np.float32 if values.dtype.kind == "f" else np.int64)

    def add_input(self, layer: Layer, onnx_type: int) -> Tensor:
        shape = shape_of(listed(layer.attributes["shape"]))
        name = next(iter(layer.names.values())) or layer.name
        sides = [side if axis else side or "batch" for axis, side in enumerate(shape)]
        self._graph.input.append(helper.make_tensor_value_info(name, onnx_type, sides))
        return Tensor(name)

    def add_output(self, tensor: Tensor) -> None:
        name = self._editor.op("Identity", tensor.name, output=tensor.title)
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, tensor.shape))

    def finish(self) -> onnx.ModelProto:
        """Return the graph, once it is valid and no tensor of it is huge or of another shape than the file says."""
        self._graph.node.extend(self._editor.nodes)
        self._graph.initializer.extend(onnx.numpy_helper.from_array(v, name) for name, v in self.constants.items())
        model = helper.make_model(self._graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)])
        onnx.checker.check_model(model)
        for value in onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph.value_info:
            sides = value.type.tensor_type.shape.dim
            found = [side.dim_value if side.HasField("dim_value") else None for side in sides]
            if math.prod(filter(None, found)) > MAX_ELEMENTS:
                raise ValueError(f"it would compute a tensor of shape {found}, which is too large")
            if value.name in self._declared and value.type.tensor_type.HasField("shape"):
                declared, layer = self._declared[value.name]
                differs = (a != b and None not in (a, b) for a, b in zip(found, declared, strict=True))
                if len(found) != len(declared) or any(differs):
                    raise ValueError(f"its {layer} declares the shape {declared}, and would give {tuple(found)}")
        return pruned(model)

    def _name_of(self, value: Value) -> str:
        if isinstance(value, Tensor):
            return value.name
        name = self._editor.name("constant")
        self.constants[name] = np.asarray(value)
        return name
