"""What a model file says about itself, in the same terms for every format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from reidrt.arrays import Array
from reidrt.images import Preprocess
from reidrt.network.records import BatchRule, Precision, TensorSpec


@dataclass(frozen=True)
class Evidence:
    """A recipe that the file's content points to, and what points to it."""

    recipe: Preprocess
    reason: str


@dataclass(frozen=True)
class Description:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    batch: BatchRule
    precision: Precision
    """How most weights are stored."""
    evidence: Evidence | None = None
    input_range: tuple[float, float] | None = None
    """The values that a quantiser on the input can represent."""
    metadata: str = ""
    """What `export` stored, still as text."""
    lost_metadata: str | None = None
    """The file in which `export` stored that, where it has gone missing."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Description:
        """Undo `dataclasses.asdict` and a trip through JSON."""
        found = data["evidence"]
        records: dict[str, Any] = {
            "inputs": tuple(map(TensorSpec.from_json, data["inputs"])),
            "outputs": tuple(map(TensorSpec.from_json, data["outputs"])),
            "batch": BatchRule(**data["batch"]),
            "evidence": Evidence(Preprocess(**found["recipe"]), found["reason"]) if found else None,
            "input_range": tuple(data["input_range"]) if data["input_range"] else None,
        }
        return cls(**data | records)


class ModelStats(NamedTuple):
    """A network's size and arithmetic. `hazards` are the layers that tie it to one batch size, in words."""

    parameters: int
    multiply_adds: int
    """For one crop, in convolutions and matrix products."""
    operators: dict[str, int]
    hazards: list[str]


def batch_rule(inputs: tuple[TensorSpec, ...]) -> BatchRule:
    """Read the batch rule of a format in which the batch is either fixed or unlimited."""
    size = inputs[0].shape[0] if inputs and inputs[0].shape else None
    return BatchRule(size or 1, size)


def fixes_batch(target_shape: Array | None) -> bool:
    """Tell whether a reshape's constant target holds the batch size."""
    return target_shape is not None and target_shape.size > 0 and bool(target_shape[0] > 0)


def weight_precision(counts: dict[str, int], *, quantised: bool) -> Precision:
    """Name a file's precision, from how many constant values it holds of each NumPy type."""
    if quantised:
        return "int8"
    names: dict[str, Precision] = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
    return names[max(names, key=lambda dtype: counts.get(dtype, 0))]
