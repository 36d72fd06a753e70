"""What a back end and a file format implement. docs/development.md shows how to add one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from reidrt.arrays import Array
from reidrt.files import HashedFiles
from reidrt.libraries import Library
from reidrt.scheduling import GPU_BATCH, BackendOptions, Placement, Runner, RunnerRequest
from reidrt.specs import Description, FormatName, Metadata, ModelStats, Network, Precision

if TYPE_CHECKING:
    import onnx

    from reidrt.onnx_graphs import Int8Plan


class Device(NamedTuple):
    """A device as `device=` names it, what it is, and why a back end cannot use it, if it cannot."""

    name: str
    product: str = ""
    obstacle: str | None = None


class NotConvertibleError(Exception):
    """Says why a conversion does not apply to a network. The verdict is cached, so it must never be a passing one."""


class Converted(NamedTuple):
    """A converted file's content, the network that it holds, and what was done, for `info.optimizations`."""

    content: bytes
    network: Network
    steps: tuple[str, ...]


@dataclass(frozen=True)
class Conversion:
    """A change that a back end wants made to a network. Loading makes it, proves it and caches it."""

    purpose: str  # Completes "Cannot convert the model ...", as in "to TFLite" or "with integer products".
    key: tuple[object, ...]  # All that the result depends on, besides the source network and reidrt's own code.
    suffix: str
    # Takes the source network, and a few preprocessed crops to run it on, as NCHW.
    convert: Callable[[Network, Array], Converted]
    # How far a result may lie from the source's, relative to its length. Without it, the limits of the two forms'
    # precision apply.
    max_error: float | None = None


class Backend(ABC):
    """One runtime. It holds no network, and may raise anything: its callers name the file and the remedy."""

    name: ClassVar[str]  # What `backend=` and the registry call it.
    reads: ClassVar[tuple[FormatName, ...]] = ()
    converts: ClassVar[tuple[FormatName, ...]] = ()  # The formats that it runs only through `conversion`.
    devices: ClassVar[tuple[str, ...]] = ("cpu",)  # The kinds of device that it can be asked for.
    leads: ClassVar[bool] = False
    """Whether it is the fastest on a CPU for each network that it can convert. A checkpoint then tries it unasked."""
    isolates_crops: ClassVar[bool] = False
    """Whether it computes each crop by itself, so that none can depend on its batch."""
    reads_side_files: ClassVar[bool] = True
    last_resort: ClassVar[str | None] = None
    """What a warning calls it when it serves only because nothing better is installed."""

    @abstractmethod
    def version(self) -> str:
        """Name the runtime's version. It raises BackendUnavailableError if that is not installed."""

    def require(self, device: str) -> None:
        """Raise BackendUnavailableError, with what to install, unless it can run here."""
        self.version()

    def find_devices(self) -> list[Device]:
        """Try each of its kinds of device, for `reidrt doctor`. `require` has passed."""
        return [Device("cpu")]

    def may_find_gpu(self) -> bool:
        """Tell, without importing a runtime, whether device="auto" could take it to a GPU."""
        return False

    def lower_precisions(self) -> list[Precision]:
        """List the types below FP32 that it can compute in on this processor."""
        return []

    def place(self, network: Network, options: BackendOptions) -> Placement:
        """Settle the device and the precision. The network may be one that must first be converted."""
        return Placement(network, options)

    def conversion(self, placement: Placement) -> Conversion | None:
        """Return what must be done to the network before it can run as the options ask."""
        return None

    def optimization(self, placement: Placement) -> Conversion | None:
        """Return a conversion that makes the network faster. Where it fails, `conversion` has its turn."""
        return None

    @abstractmethod
    def runners(self, placement: Placement, request: RunnerRequest) -> list[Runner]:
        """Read the weights, and make the runners."""


@dataclass(frozen=True)
class ExportJob:
    """A standardised FP32 graph and how to write it. `images` are a few preprocessed crops, to run the graph on."""

    name: str
    model: onnx.ModelProto
    images: Array
    metadata: Metadata
    fp16: bool = False
    int8: Int8Plan | None = None
    device: str = "auto"
    max_batch: int = GPU_BATCH


class Translated(NamedTuple):
    """A model of another format as an FP32 ONNX graph. `stored_precision` is that of its own file."""

    files: HashedFiles
    description: Description
    stored_precision: Precision


class Format(ABC):
    """A kind of model file: how to know one, read what it holds, and write one."""

    name: FormatName
    suffixes: tuple[str, ...]  # In lower case, the usual one first.
    signature: bytes  # A pattern for the first bytes.
    advice: str  # Completes "it holds ...", for a file with this signature under another suffix.
    needs_runtime = True  # Whether only its own runtime can describe or write one.
    default_device = "cpu"  # Where an export or a reference runs unless the user says otherwise.
    is_slow_to_write = False  # Whether a second file, in FP32, would cost too much just to be timed against.
    bounds_dynamic_batch = False  # Whether a dynamic batch needs an upper limit.
    translates_to_onnx = False  # Whether it has `as_onnx`, which lets every back end for ONNX run it.
    quantiser: Library

    def side_files(self, source: HashedFiles) -> tuple[str, ...]:
        """Name the files that hold a model's weights, relative to its folder."""
        return ()

    def self_contained(self, source: HashedFiles) -> HashedFiles:
        """Return the model in a form that any runtime of this format can open, wherever its side files lie."""
        return source

    def runnable(self, source: HashedFiles, output: str | int | None) -> HashedFiles:
        """Return the model itself, or the one graph in it that `output` picks, or a mended copy of it."""
        return source

    def own_output(self, source: HashedFiles, output: str | int | None) -> str | int | None:
        """Return what is left of `output` to choose among the outputs of what `runnable` gave."""
        return output

    @abstractmethod
    def describe(self, source: HashedFiles, options: BackendOptions) -> Description: ...

    def as_onnx(self, source: HashedFiles) -> Translated:
        """Read a model as an ONNX graph, without its own runtime."""
        raise NotImplementedError

    def statistics(self, network: Network, images: Array) -> ModelStats | None:
        """Count weights and arithmetic, if the file shows its layers. `images` are preprocessed crops, as NCHW."""
        return None

    def require_writer(self, device: str) -> None:
        """Raise BackendUnavailableError if writing needs more than running does, and that is missing."""
        return None

    def written_files(self, path: Path) -> list[Path]:
        """List what `write` makes. The file that names the model comes last."""
        return [path]

    @abstractmethod
    def write(self, job: ExportJob, path: Path) -> None: ...
