"""What the scheduler asks of a back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, TypeAlias, runtime_checkable

from reidrt.arrays import Array
from reidrt.images import Preprocess
from reidrt.network import BatchRule

MAX_BATCH = 128  # Bounds each lane's buffer, whatever `max_batch` says.
GPU_BATCH = 32  # Most crowds fit into one launch.

Runner: TypeAlias = Callable[[Array], Array]
"""Runs one batch, given in the input's own layout and type, and returns the chosen output as it comes.

One thread uses a runner at a time, and copies the result before the next call.
"""


@runtime_checkable
class DeviceRunner(Protocol):
    """A runner that brings the lane's input buffer, and holds what must not wait for the collector."""

    buffer: Array

    def close(self) -> None: ...


class RunnerFactory(ABC):
    """The part of a back end that the scheduler sees."""

    device = "cpu"
    """The device that it really runs on."""
    static_shapes = False
    """Whether a runner should only ever see one batch size. The scheduler then asks for a few, and pads."""
    runs_on_caller_thread = False
    """Whether a runner costs nothing and is as fast on any thread. A caller then works as a lane."""
    splits_crops = True
    """Whether a runner on several threads gives the rows that it gives on one. A lone crop then gets several cores."""

    @abstractmethod
    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        """Make `count` runners that can work side by side, each on `threads` threads, for these batch sizes."""

    def take_over(self, preprocessing: Preprocess) -> Preprocess:
        """Have the next runners do what they can of the preprocessing themselves, and return the rest of it."""
        return preprocessing

    @property
    def accelerated(self) -> bool:
        return self.device != "cpu"
