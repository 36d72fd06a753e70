"""What the scheduler asks of a back end, and the records that describe a network to both."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol, TypeAlias, runtime_checkable

from reidrt.arrays import Array

LARGEST_SIDE = 4096
LARGEST_BATCH = 128  # Bounds each lane's buffer, whatever `max_batch` says.
GPU_BATCH = 32  # Most crowds fit into one launch.


@dataclass(frozen=True)
class BatchRule:
    """The batch sizes that a network accepts. `maximum` is None where there is no limit."""

    minimum: int = 1
    maximum: int | None = None

    def limit(self, size: int) -> int:
        """The accepted size that is nearest to `size`."""
        return max(self.minimum, min(size, self.maximum or size))

    @property
    def fixed(self) -> bool:
        return self.minimum == self.maximum

    def __str__(self) -> str:
        if self.maximum is None and self.minimum == 1:
            return "dynamic"
        return f"fixed at {self.minimum}" if self.fixed else f"from {self.minimum} to {self.maximum or 'any'}"


@dataclass(frozen=True)
class Port:
    """An input or output. Open dimensions are None; `quantisation` is (scale, zero point)."""

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    quantisation: tuple[float, int] | None = None

    def __str__(self) -> str:
        return f"'{self.name}' {self.dtype} ({', '.join(str(side or '?') for side in self.shape)})"


@dataclass(frozen=True)
class Network:
    """A model file with every open choice made. `name` is what messages call it.

    `layout` is "nchw" or "nhwc", or "ncwh" for a private form that takes crops on their side.
    """

    name: str
    path: Path
    input: Port
    output: Port
    output_index: int
    layout: str
    size: tuple[int, int]
    batch: BatchRule
    precision: str
    side_files: tuple[str, ...] = ()

    def input_shape(self, batch: int) -> tuple[int, ...]:
        sides = dict(zip("nchw", (batch, 3, *self.size), strict=True))
        return tuple(sides[axis] for axis in self.layout)


Runner: TypeAlias = Callable[[Array], Array]
"""Runs one batch, given in the input's own layout and type, and returns the chosen output as it comes.

One thread uses a runner at a time, and copies the result before the next call.
"""


@runtime_checkable
class DeviceRunner(Protocol):
    """A runner that brings the lane's input buffer, and holds memory that must not wait for the collector."""

    buffer: Array

    def close(self) -> None: ...


@dataclass(frozen=True)
class Wishes:
    """The user's options that concern a back end."""

    device: str = "cpu"
    precision: str | None = None
    cuda_graphs: bool = False
    allow_host_code: bool = False


class Backend(ABC):
    """One network in one runtime. It may raise anything: its callers name the file and the remedy."""

    devices: ClassVar[tuple[str, ...]] = ("cpu",)
    """The kinds of device that it can be asked for."""
    device = "cpu"
    """The device that it really runs on."""
    best_batch = 1
    """How many crops a lane runs at once, where the file allows it and the user has not said."""
    steady = False
    """Whether a runner should only ever see one batch size. The scheduler then asks for a few, and pads."""
    any_thread = False
    """Whether a runner costs nothing and is as fast on any thread. A caller then works as a lane."""
    version: str
    precision: str
    """The floating-point type that the runtime really computes in, known once `runners` has returned."""

    @abstractmethod
    def __init__(self, network: Network, wishes: Wishes) -> None: ...

    @abstractmethod
    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        """`count` runners that can work side by side, each on `threads` threads, for these batch sizes."""

    @property
    def accelerated(self) -> bool:
        return self.device != "cpu"
