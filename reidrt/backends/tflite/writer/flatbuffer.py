"""Assembling a TFLite file with LiteRT's own schema."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.libraries import Library

Shape = tuple[int, ...]  # A side of -k stands for k times the batch, which is dynamic.

_SCHEMA = Library("LiteRT, whose schema is needed to write TFLite,", "tflite", ("ai_edge_litert.schema_py_generated",))

SIGNATURE = "serving_default"
SIGNATURE_INPUT = "images"

# Each operator's table of options, where the interpreter needs one.
_PLAINLY_NAMED = "ADD", "SUB", "MUL", "DIV", "FULLY_CONNECTED", "SOFTMAX", "LEAKY_RELU", "GELU", "GATHER"
_MOVING = "CONCATENATION", "STRIDED_SLICE", "MIRROR_PAD", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"
_OPTIONS = {
    **{kind: kind.title().replace("_", "") for kind in (*_PLAINLY_NAMED, *_MOVING, "CONV_2D", "DEPTHWISE_CONV_2D")},
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), "Reducer"),
    "BATCH_MATMUL": "BatchMatMul",
}
_FUSING = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "SUB", "MUL")


class Builder:
    """Tensors are known by their index. With `half`, weights are stored in FP16 and widened when the file loads."""

    def __init__(self, *, half: bool) -> None:
        self.schema = _SCHEMA.load()
        self._half = half
        self._graph = self.schema.SubGraphT()
        self._model = self.schema.ModelT()
        self._graph.name = "main"
        self._graph.tensors = []
        self._graph.operators = []
        self._model.buffers = [self.schema.BufferT()]  # Buffer 0 must be empty.
        self._kinds: list[str] = []
        self._makers: dict[int, tuple[str, Any]] = {}
        self.shapes: list[Shape] = []

    def tensor(self, shape: Sequence[int], dtype: str = "float32") -> int:
        tensor = self.schema.TensorT()
        tensor.name = f"t{len(self.shapes)}"
        tensor.type = getattr(self.schema.TensorType, dtype.upper())
        tensor.shape = [abs(side) for side in shape]
        if min(shape, default=0) < 0:
            tensor.shapeSignature = [max(side, -1) for side in shape]
        self._graph.tensors.append(tensor)
        self.shapes.append(tuple(shape))
        return len(self.shapes) - 1

    def rename(self, index: int, name: str) -> None:
        self._graph.tensors[index].name = name

    def constant(self, values: Any, dtype: str = "float32") -> int:
        array = np.asarray(values, dtype)
        index = self.tensor(array.shape, dtype)
        self._graph.tensors[index].buffer = self._buffer(array.tobytes())
        return index

    def indices(self, values: Any) -> int:
        return self.constant(values, "int32")

    def weights(self, values: Array) -> int:
        if not self._half:
            return self.constant(values)
        return self.op("DEQUANTIZE", [self.constant(values, "float16")], values.shape)

    def op(self, kind: str, inputs: Sequence[int], shape: Sequence[int], **options: Any) -> int:
        """Add an operator, and return the index of its result."""
        if kind not in self._kinds:
            self._kinds.append(kind)
        operator = self.schema.OperatorT()
        result = self.tensor(shape)
        operator.opcodeIndex = self._kinds.index(kind)
        operator.inputs = list(inputs)
        operator.outputs = [result]
        if table := _OPTIONS.get(kind):
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, f"{table}Options")
            operator.builtinOptions = getattr(self.schema, f"{table}OptionsT")()
            vars(operator.builtinOptions).update(options)
        self._graph.operators.append(operator)
        self._makers[result] = kind, operator.builtinOptions
        return result

    def math(self, kind: str, *operands: int | float | Array, **options: Any) -> int:
        """Add an element-wise operator. An int is a tensor's index, and a float or array a constant."""
        inputs = [operand if isinstance(operand, int) else self.constant(operand) for operand in operands]
        rank = max(len(self.shapes[index]) for index in inputs)
        padded = [(1,) * (rank - len(self.shapes[index])) + self.shapes[index] for index in inputs]
        shape = [next((side for side in sides if side != 1), 1) for sides in zip(*padded, strict=True)]
        return self.op(kind, inputs, shape, **options)

    def reshape(self, index: int, shape: Sequence[int]) -> int:
        if tuple(shape) == self.shapes[index]:
            return index
        return self.op("RESHAPE", [index, self.indices([max(side, -1) for side in shape])], shape)

    def reduce(self, kind: str, index: int, axes: Sequence[int], *, keep: bool = True) -> int:
        sides = enumerate(self.shapes[index])
        shape = [1 if axis in axes else side for axis, side in sides if keep or axis not in axes]
        return self.op(kind, [index, self.indices(sorted(axes))], shape, keepDims=keep)

    def fuse(self, index: int, activation: str) -> bool:
        """Have the operator that makes a tensor apply an activation, if it can."""
        kind, options = self._makers.get(index, ("", None))
        if kind not in _FUSING or options.fusedActivationFunction:
            return False
        options.fusedActivationFunction = getattr(self.schema.ActivationFunctionType, activation)
        return True

    def never_negative(self, index: int) -> bool:
        kind, options = self._makers.get(index, ("", None))
        return kind in ("RELU", "RELU6") or (kind in _FUSING and bool(options.fusedActivationFunction))

    def finish(self, source: int, result: int, metadata: dict[str, str]) -> bytes:
        """Pack the graph, its signature and its metadata into a file's bytes."""
        schema = self.schema
        model = self._model
        self._graph.inputs = [source]
        self._graph.outputs = [result]
        model.version = 3
        model.description = "reidrt"
        model.subgraphs = [self._graph]
        codes = [getattr(schema.BuiltinOperator, kind) for kind in self._kinds]
        # Old interpreters read the one-byte field, in which 127 means "see the other".
        code_record = partial(_record, schema.OperatorCodeT)
        model.operatorCodes = [code_record(builtinCode=code, deprecatedBuiltinCode=min(code, 127)) for code in codes]
        inputs = [_record(schema.TensorMapT, name=SIGNATURE_INPUT, tensorIndex=source)]
        outputs = [_record(schema.TensorMapT, name="features", tensorIndex=result)]
        model.signatureDefs = [_record(schema.SignatureDefT, signatureKey=SIGNATURE, inputs=inputs, outputs=outputs)]
        buffers = {name: self._buffer(text.encode()) for name, text in metadata.items()}
        model.metadata = [_record(schema.MetadataT, name=name, buffer=buffer) for name, buffer in buffers.items()]
        packer = schema.flatbuffers.Builder(1 << 20)
        packer.Finish(model.Pack(packer), b"TFL3")
        return bytes(packer.Output())

    def _buffer(self, content: bytes) -> int:
        self._model.buffers.append(_record(self.schema.BufferT, data=np.frombuffer(content, np.uint8)))
        return len(self._model.buffers) - 1


def _record(kind: Any, **fields: Any) -> Any:
    record = kind()
    vars(record).update(fields)
    return record
