"""What a model file says about itself, in the same terms for every format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reidrt.arrays import Array
from reidrt.images import Preprocess
from reidrt.specs.records import BatchRule, Precision, TensorSpec

SSD_NOTE = "ssd"
"""The note of a graph that was cut at an SSD's heads. It says how to decode them."""
CLASS_COUNT_NOTE = "detection_output_classes"
"""The note of an IR that ends in a DetectionOutput."""


@dataclass(frozen=True)
class Evidence:
    """The preprocessing that a file points to, and what points to it. `source` is for `info.preprocess_source`."""

    preprocessing: Preprocess
    reason: str
    source: str = "file"
    assumes_scaling: bool = False
    """Whether another scaling could be folded into the weights."""


@dataclass(frozen=True)
class Description:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    batch: BatchRule
    precision: Precision
    """How most weights are stored."""
    evidence: Evidence | None = None
    input_range: tuple[float, float] | None = None
    """The values that a quantiser or a clip on the input lets through."""
    metadata: str = ""
    """What `export` stored, still as text."""
    lost_metadata: str | None = None
    """The file in which `export` stored that, where it has gone missing."""
    has_unexplained_front: bool = False
    """Whether it changes its input in a way that points to no usual preprocessing."""
    recorded_size: tuple[int, int] | None = None
    """The input size that another program's notes state."""
    classifiers: dict[str, str] = field(default_factory=dict)
    """The outputs that seem to be class scores, each with the tensor that its classifier reads."""
    in_training_mode: bool = False
    """Whether its batch norms use each batch's own statistics."""
    scaling_question: str | None = None
    """Why the user must state the scaling, as the rest of a sentence that begins with the model's name."""
    doubts_batch: bool = False
    """Whether the batch size of its input may have been edited by hand."""
    notes: dict[str, str] = field(default_factory=dict)
    """What its exporter wrote into it, such as Ultralytics' class names."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Description:
        """Undo `dataclasses.asdict` and a trip through JSON."""
        found = data["evidence"]
        records: dict[str, Any] = {
            "inputs": tuple(map(TensorSpec.from_json, data["inputs"])),
            "outputs": tuple(map(TensorSpec.from_json, data["outputs"])),
            "batch": BatchRule(**data["batch"]),
            "evidence": Evidence(**found | {"preprocessing": Preprocess(**found["preprocessing"])}) if found else None,
            "recorded_size": tuple(data["recorded_size"]) if data["recorded_size"] else None,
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
