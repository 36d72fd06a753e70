"""What an export reports."""

from dataclasses import dataclass
from pathlib import Path

from reidrt.images import Preprocess
from reidrt.parity import Parity
from reidrt.specs import FormatName, Precision


@dataclass(frozen=True)
class Speed:
    """Milliseconds a crop on this machine, measured in turns: on one core, or in full batches on an accelerator.

    An FP16 or INT8 file is timed against FP32 in the same format, and an FP32 file or an engine against its
    source. `speedup` is `fp32_ms` over `ms`, and `tie` says that they differ by no more than the noise.
    """

    backend: str
    ms: float
    fp32_backend: str
    fp32_ms: float
    speedup: float
    device: str
    fp32_device: str
    tie: bool = False


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """What was written, and how it compares with its source.

    Attributes:
        batch: The fixed batch size, or "dynamic".
        max_batch: The largest batch that the file takes. None means no limit.
        preprocess_assumed: Whether nothing confirms the preprocessing. The file says so too.
        size_note: Why the file is smaller than the checkpoint. Empty for other sources.
        repairs: The nodes that were tied to the source's batch size.
        int8_share: The share of the weights of convolutions and transformer layers that were quantised.
        parity, batch_sizes, speed: What the check measured, and at which batch sizes. None and () without it.
    """

    source: str
    path: Path
    format: FormatName
    precision: Precision
    batch: int | str
    max_batch: int | None
    input_size: tuple[int, int]
    preprocess: Preprocess
    size_bytes: int
    source_bytes: int
    size_note: str
    repairs: tuple[str, ...]
    int8_share: float | None
    calibration_crops: int
    parity: Parity | None = None
    batch_sizes: tuple[int, ...] = ()
    speed: Speed | None = None
    preprocess_assumed: bool = False
