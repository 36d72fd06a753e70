"""What the scheduler asks of a back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

from reidrt.arrays import Array, Pixels
from reidrt.images import Preprocess
from reidrt.specs import BatchRule, Network, Precision

MAX_BATCH = 128  # Bounds each lane's buffer, whatever `max_batch` says.
GPU_BATCH = 32  # Most crowds fit into one launch.
MAX_BOXES_PER_CORE = 32  # In one call of a BoxRunner, which Ctrl-C cannot end.

Runner: TypeAlias = Callable[[Array], list[Array]]
"""Runs one batch, given in the input's own layout and type, and returns the network's chosen outputs as they come.

One thread uses a runner at a time, and copies the results before the next call.
"""


@runtime_checkable
class DeviceRunner(Protocol):
    """A runner that brings the lane's input buffer, and holds what must not wait for the collector."""

    buffer: Array

    def close(self) -> None: ...


class BoxRunner(Protocol):
    """A runner that cuts and resizes a frame's boxes itself, and spreads them over its request's `cores`."""

    def run_boxes(self, frame: Pixels, corners: Array, swaps_colors: bool) -> tuple[Array, float]:
        """Return a fresh row per box, and the share of the time that went into resizing. A row's pixels must adjoin."""


@dataclass(frozen=True)
class BackendOptions:
    """The user's options that concern a back end."""

    device: str = "cpu"
    precision: Precision | None = None
    input_size: tuple[int, int] | None = None
    max_batch: int | None = None
    cuda_graphs: bool = False
    allow_host_code: bool = False


@dataclass(frozen=True)
class Placement:
    """Where and how a back end would run one network. It holds no weights."""

    network: Network
    options: BackendOptions
    # `device` and `precision`: where it really runs, and the type that it really computes in.
    device: str = "cpu"
    precision: Precision = "fp32"
    best_batch: int = 1  # How many images a lane runs at once, where the file allows it and the user has not said.
    # Whether a runner should only ever see one batch size. The scheduler then asks for a few.
    static_shapes: bool = False
    # Whether a runner costs nothing and is as fast on any thread. A caller is then a lane.
    runs_on_caller_thread: bool = False
    # Whether a runner gives the same results on several threads. A lone image then gets several.
    splits_images: bool = True
    scales_pixels: bool = False  # Whether its runners take plain bytes, and apply the mean and deviation themselves.
    cuts_boxes: bool = False  # Whether its runners are BoxRunners, whose crops are those of OpenCV's linear filter.

    @property
    def accelerated(self) -> bool:
        return self.device != "cpu"


@dataclass(frozen=True)
class RunnerRequest:
    """Asks for `count` runners that can work side by side, each on `threads` threads, for these batch sizes."""

    count: int
    threads: int
    batch: BatchRule
    preprocess: Preprocess
    cores: int = 1


MakeRunners: TypeAlias = Callable[[Placement, RunnerRequest], list[Runner]]
