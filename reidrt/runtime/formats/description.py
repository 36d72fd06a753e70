"""What a model file says about itself, in the same terms for every format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from reidrt.images.preprocess import Preprocess
from reidrt.runtime.protocol import BatchRule, Port


@dataclass(frozen=True)
class Evidence:
    """A recipe that the file's content points to, and what points to it."""

    recipe: Preprocess
    reason: str


@dataclass(frozen=True)
class Description:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    batch: BatchRule
    precision: str
    """How most weights are stored: "fp32", "fp16", "bf16" or "int8". For an engine that does not tell, "unknown"."""
    evidence: Evidence | None = None
    input_range: tuple[float, float] | None = None
    """The values that a quantiser on the input can represent."""
    side_files: tuple[str, ...] = ()
    """Files that hold weights, relative to the model's folder."""
    metadata: str = ""
    """What `export` stored, still as text."""
    lost_metadata: str = ""
    """The file in which `export` stored that, where it has gone missing."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Description:
        """The inverse of `dataclasses.asdict` followed by a trip through JSON."""

        def pair(values: list[Any] | None) -> Any:
            return tuple(values) if values else None

        def ports(items: list[dict[str, Any]]) -> tuple[Port, ...]:
            return tuple(Port(p["name"], tuple(p["shape"]), p["dtype"], pair(p["quantisation"])) for p in items)

        found = data["evidence"]
        return cls(
            ports(data["inputs"]),
            ports(data["outputs"]),
            BatchRule(**data["batch"]),
            data["precision"],
            Evidence(Preprocess(**found["recipe"]), found["reason"]) if found else None,
            pair(data["input_range"]),
            tuple(data["side_files"]),
            data["metadata"],
        )


def batch_rule(inputs: tuple[Port, ...]) -> BatchRule:
    """The rule of a format in which the batch is either fixed or unlimited."""
    size = inputs[0].shape[0] if inputs and inputs[0].shape else None
    return BatchRule(size or 1, size)


def weight_precision(counts: dict[str, int], *, quantised: bool) -> str:
    """A file's precision, from how many constant values it holds of each NumPy type."""
    if quantised:
        return "int8"
    names = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}
    return names[max(names, key=lambda dtype: counts.get(dtype, 0))]
