"""What an export reports, and measuring its speed and size for that."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from reidrt.images import Crop, Preprocess
from reidrt.loading import LoadedNetwork, ModelFile
from reidrt.parity import Parity, is_tie
from reidrt.scheduling import Scheduler
from reidrt.specs import FormatName, Precision

_MIN_ROUNDS = 7
_MAX_ROUNDS = 25
_SECONDS = 1.0
_CROPS_PER_TURN = 3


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


def measure_speed(exported: LoadedNetwork, fp32: LoadedNetwork, crops: Sequence[Crop]) -> Speed:
    times: tuple[list[float], list[float]] = [], []
    with closing(_scheduler(exported)) as ours, closing(_scheduler(fp32)) as theirs:
        deadline = time.perf_counter() + _SECONDS
        for number in range(1 + _MAX_ROUNDS):  # The first round warms up.
            if number > _MIN_ROUNDS and time.perf_counter() > deadline:
                break
            for scheduler, record in zip((ours, theirs), times, strict=True):
                count = scheduler.sizes[-1] * max(1, _CROPS_PER_TURN // scheduler.sizes[-1])
                start = time.perf_counter()
                scheduler.run(lambda index: crops[index % len(crops)], count)
                record.append(1000 * (time.perf_counter() - start) / count)
    own, other = (record[1:] for record in times)
    speedup = median(other) / median(own)
    devices = exported.placement.device, fp32.placement.device
    tie = is_tie(speedup, own, other)
    return Speed(exported.backend.name, median(own), fp32.backend.name, median(other), speedup, *devices, tie)


def _scheduler(opened: LoadedNetwork) -> Scheduler:
    batch = opened.placement.best_batch if opened.placement.accelerated else 1
    return opened.scheduler(opened.network.batch.limit(batch))


def size_note(file: ModelFile, precision: str) -> str:
    """Return what a checkpoint holds that its export does not."""
    if file.checkpoint is None:
        return ""
    rest = file.origin.size_bytes() - file.checkpoint.tensor_bytes
    unused = file.checkpoint.unused_bytes
    dropped = {"the classifier and other unused tensors": unused, "training state and packaging": rest}
    parts = [f"{name} ({size / 1e6:.2f} MB)" for name, size in dropped.items() if size >= 5000]
    note = f"It leaves out {' and '.join(parts)}, and folds" if parts else "It folds"
    stored = {"fp16": " Weights take 2 bytes each.", "int8": " Quantised weights take 1 byte each."}.get(precision, "")
    return f"{note} batch norm into the convolutions.{stored}"
