"""Reading what the interpreter does not show of a TFLite file: its operators, signatures and metadata.

tflite-runtime ships no schema, so this follows the flatbuffer by hand. The slot numbers are those of schema.fbs.
Call it only on content that an interpreter has accepted, which verifies the offsets.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

_MODEL_OPERATOR_CODES = 1
_MODEL_SUBGRAPHS = 2
_MODEL_BUFFERS = 4
_MODEL_METADATA = 6
_MODEL_SIGNATURES = 7
_SIGNATURE_KEY = 2
_SIGNATURE_SUBGRAPH = 4
_SUBGRAPH_OUTPUTS = 2
_SUBGRAPH_OPERATORS = 3
_OPERATOR_CODE_INDEX = 0
_OPERATOR_INPUTS = 1
_OPERATOR_OUTPUTS = 2
_CODE_OLD_BUILTIN = 0
_CODE_CUSTOM = 1
_CODE_BUILTIN = 3
_METADATA_NAME = 0
_METADATA_BUFFER = 1
_BUFFER_DATA = 0

# The built-in operators, in the order of their codes.
_NAMES = """
ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM
MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS
SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND
SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN
EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2
GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG
SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT
UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU
SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE
MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5
SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO
RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE
RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX
UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD
STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE
STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS
STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE
STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH
STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE
STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE
STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE
STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
"""
BUILTIN_OPERATORS = _NAMES.split()


class Operator(NamedTuple):
    """An operator, with its tensors by index. An optional input that is left out is -1."""

    kind: str
    inputs: list[int]
    outputs: list[int]


class _Table(NamedTuple):
    content: bytes
    position: int

    @classmethod
    def root(cls, content: bytes) -> _Table:
        return cls(content, struct.unpack_from("<I", content)[0])

    def scalar(self, slot: int, kind: str) -> int:
        field = self._field(slot)
        return self._number(kind, field) if field else 0

    def tables(self, slot: int) -> list[_Table]:
        return [_Table(self.content, self._follow(position)) for position in self.vector(slot, 4)]

    def integers(self, slot: int) -> list[int]:
        return [self._number("i", position) for position in self.vector(slot, 4)]

    def text(self, slot: int) -> str:
        span = self.vector(slot, 1)
        return self.content[span.start : span.stop].decode(errors="replace")

    def _number(self, kind: str, position: int) -> int:
        return int(struct.unpack_from("<" + kind, self.content, position)[0])

    def _follow(self, position: int) -> int:
        return position + self._number("I", position)

    def _field(self, slot: int) -> int | None:
        """Find where the table holds a field. None if it is left out."""
        layout = self.position - self._number("i", self.position)
        place = 4 + 2 * slot
        offset = self._number("H", layout + place) if place < self._number("H", layout) else 0
        return self.position + offset if offset else None

    def vector(self, slot: int, item_bytes: int) -> range:
        """Return the positions of a vector's items."""
        field = self._field(slot)
        if field is None:
            return range(0)
        start = self._follow(field)
        return range(start + 4, start + 4 + item_bytes * self._number("I", start), item_bytes)


def read_operators(content: bytes) -> list[Operator]:
    """List the main subgraph's operators, in running order."""
    model = _Table.root(content)
    kinds = [_kind(code) for code in model.tables(_MODEL_OPERATOR_CODES)]
    return [
        Operator(kinds[op.scalar(_OPERATOR_CODE_INDEX, "I")], *map(op.integers, (_OPERATOR_INPUTS, _OPERATOR_OUTPUTS)))
        for op in model.tables(_MODEL_SUBGRAPHS)[0].tables(_SUBGRAPH_OPERATORS)
    ]


def read_metadata(content: bytes, key: str) -> str:
    """Return one entry of the model's metadata table, or nothing."""
    model = _Table.root(content)
    for entry in model.tables(_MODEL_METADATA):
        if entry.text(_METADATA_NAME) == key:
            return model.tables(_MODEL_BUFFERS)[entry.scalar(_METADATA_BUFFER, "I")].text(_BUFFER_DATA)
    return ""


def read_signatures(content: bytes) -> dict[str, int]:
    """Return each signature's subgraph."""
    signatures = _Table.root(content).tables(_MODEL_SIGNATURES)
    return {found.text(_SIGNATURE_KEY): found.scalar(_SIGNATURE_SUBGRAPH, "I") for found in signatures}


def with_main_subgraph(content: bytes, index: int) -> bytes:
    """Make one subgraph the first, which is the one that an interpreter runs."""
    model = _Table.root(content)
    edited = _without_signatures(content)
    first_slot = model.vector(_MODEL_SUBGRAPHS, 4).start
    struct.pack_into("<I", edited, first_slot, model.tables(_MODEL_SUBGRAPHS)[index].position - first_slot)
    return bytes(edited)


def cut_short(content: bytes, operators: int, output: int) -> bytes:
    """End the main subgraph after so many operators, with one tensor as its output."""
    graph = _Table.root(content).tables(_MODEL_SUBGRAPHS)[0]
    edited = _without_signatures(content)
    # A vector's length stands just before its items.
    struct.pack_into("<I", edited, graph.vector(_SUBGRAPH_OPERATORS, 4).start - 4, operators)
    struct.pack_into("<Ii", edited, graph.vector(_SUBGRAPH_OUTPUTS, 4).start - 4, 1, output)
    return bytes(edited)


def _without_signatures(content: bytes) -> bytearray:
    edited = bytearray(content)
    if signatures := _Table.root(content).vector(_MODEL_SIGNATURES, 4):
        struct.pack_into("<I", edited, signatures.start - 4, 0)
    return edited


def _kind(code: _Table) -> str:
    number = max(code.scalar(_CODE_OLD_BUILTIN, "b"), code.scalar(_CODE_BUILTIN, "i"))
    builtin = BUILTIN_OPERATORS[number] if number < len(BUILTIN_OPERATORS) else f"BUILTIN_{number}"
    return code.text(_CODE_CUSTOM) if builtin == "CUSTOM" else builtin
