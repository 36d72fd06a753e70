"""Reading what the interpreter does not show of a TFLite file: its operators, signatures and metadata.

tflite-runtime ships no schema, so this follows the flatbuffer by hand. The slot numbers are those of schema.fbs.
Call it only on content that an interpreter has accepted, which verifies the offsets.
"""

from __future__ import annotations

import struct
from typing import NamedTuple

from reidrt.backends.tflite.operators import BUILTIN_OPERATORS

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
        Operator(
            kinds[op.scalar(_OPERATOR_CODE_INDEX, "I")], op.integers(_OPERATOR_INPUTS), op.integers(_OPERATOR_OUTPUTS)
        )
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
