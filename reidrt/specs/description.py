"""What a model file says about itself, and the network that is made of it, in the same terms for every format."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from reidrt.arrays import Array
from reidrt.files import HashedFiles
from reidrt.images import Layout, Preprocess

MAX_SIDE = 4096
_LARGE_BYTES = 200 << 20

Precision: TypeAlias = Literal["fp32", "fp16", "bf16", "int16", "int8", "unknown"]
"""The type "int16" is FP32 with the native engine's integer products, and has FP32's limits.

It is "unknown" only for someone else's engine that does not tell.
"""

FormatName: TypeAlias = Literal["onnx", "openvino", "tflite", "tensorrt", "plan"]
"""A plan is what the native engine converts a graph to. It exists only in the cache."""

SSD_NOTE = "ssd"  # The note of a graph that was cut at an SSD's heads. It says how to decode them.
CLASS_COUNT_NOTE = "detection_output_classes"  # The note of an IR that ends in a DetectionOutput.


@dataclass(frozen=True)
class BatchRule:
    """The batch sizes that a network accepts. `maximum` is None where there is no limit."""

    minimum: int = 1
    maximum: int | None = None

    def limit(self, size: int) -> int:
        """Return the accepted size that is nearest to `size`."""
        return max(self.minimum, min(size, self.maximum or size))

    @property
    def fixed(self) -> bool:
        return self.minimum == self.maximum

    def __str__(self) -> str:
        if self.maximum is None and self.minimum == 1:
            return "dynamic"
        return f"fixed at {self.minimum}" if self.fixed else f"from {self.minimum} to {self.maximum or 'any'}"


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. Open dimensions are None; `quantisation` is (scale, zero point)."""

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    quantisation: tuple[float, int] | None = None

    def __str__(self) -> str:
        return f"'{self.name}' {self.dtype} ({', '.join(str(side or '?') for side in self.shape)})"

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> TensorSpec:
        quantisation = data["quantisation"]
        return cls(data["name"], tuple(data["shape"]), data["dtype"], tuple(quantisation) if quantisation else None)


@dataclass(frozen=True)
class Network:
    """A model file with every open choice made. `size` is the input's (height, width)."""

    files: HashedFiles
    format: FormatName
    input: TensorSpec
    outputs: tuple[TensorSpec, ...]
    output_indices: tuple[int, ...]  # Their positions among the file's outputs.
    layout: Layout
    size: tuple[int, int]
    batch: BatchRule
    precision: Precision
    flatten: bool = False  # Whether an output of several vectors a crop is joined into one.
    gives_vectors: bool = True
    """Whether its one output is a vector per image. If not, as for a detector, the outputs keep their shapes."""

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.files.name

    @property
    def path(self) -> Path:
        return self.files.path

    @property
    def is_large(self) -> bool:
        """Whether the copies that an optional conversion makes would take gigabytes."""
        return self.files.size_bytes() > _LARGE_BYTES

    def at(self, path: Path) -> Network:
        """Return the same network, to be read from a copy of its file."""
        return replace(self, files=replace(self.files, path=path))

    def input_shape(self, batch: int) -> tuple[int, ...]:
        sides = dict(zip("nchw", (batch, 3, *self.size), strict=True))
        return tuple(sides[axis] for axis in self.layout)

    def to_json(self) -> dict[str, Any]:
        """Return all but the files as plain data."""
        return {name: value for name, value in asdict(self).items() if name != "files"}

    @classmethod
    def from_json(cls, files: HashedFiles, data: dict[str, Any]) -> Network:
        records: dict[str, Any] = {
            "input": TensorSpec.from_json(data["input"]),
            "outputs": tuple(map(TensorSpec.from_json, data["outputs"])),
            "output_indices": tuple(data["output_indices"]),
            "size": tuple(data["size"]),
            "batch": BatchRule(**data["batch"]),
        }
        return cls(files, **data | records)


@dataclass(frozen=True)
class Evidence:
    """The preprocessing that a file points to, and what points to it. `source` is for `info.preprocess_source`."""

    preprocessing: Preprocess
    reason: str
    source: str = "file"
    assumes_scaling: bool = False  # Whether another scaling could be folded into the weights.


@dataclass(frozen=True)
class Description:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    batch: BatchRule
    precision: Precision  # How most weights are stored.
    evidence: Evidence | None = None
    input_range: tuple[float, float] | None = None  # The values that a quantiser or a clip on the input lets through.
    metadata: str = ""  # What `export` stored, still as text.
    lost_metadata: str | None = None  # The file in which `export` stored that, where it has gone missing.
    has_unexplained_front: bool = False  # Whether it changes its input in a way that points to no usual preprocessing.
    recorded_size: tuple[int, int] | None = None  # The input size that another program's notes state.
    classifiers: dict[str, str] = field(default_factory=dict)
    """The outputs that seem to be class scores, each with the tensor that its classifier reads."""
    in_training_mode: bool = False  # Whether its batch norms use each batch's own statistics.
    scaling_question: str | None = None
    """Why the user must state the scaling, as the rest of a sentence that begins with the model's name."""
    doubts_batch: bool = False  # Whether the batch size of its input may have been edited by hand.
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
    multiply_adds: int  # For one crop, in convolutions and matrix products.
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
