"""The records that describe a network to the scheduler and to the back ends."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from reidrt.files import HashedFiles
from reidrt.images import Layout

MAX_SIDE = 4096
_LARGE_BYTES = 200 << 20

Precision: TypeAlias = Literal["fp32", "fp16", "bf16", "int16", "int8", "unknown"]
"""The type "int16" is FP32 with the native engine's integer products, and has FP32's limits.

It is "unknown" only for someone else's engine that does not tell.
"""

FormatName: TypeAlias = Literal["onnx", "openvino", "tflite", "tensorrt", "plan"]
"""A plan is what the native engine converts a graph to. It exists only in the cache."""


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
    output_indices: tuple[int, ...]
    """Their positions among the file's outputs."""
    layout: Layout
    size: tuple[int, int]
    batch: BatchRule
    precision: Precision
    flatten: bool = False
    """Whether an output of several vectors a crop is joined into one."""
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
