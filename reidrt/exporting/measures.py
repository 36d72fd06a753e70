"""An export's speed and size."""

import time
from collections.abc import Sequence
from contextlib import closing
from statistics import median

from reidrt.exporting.report import Speed
from reidrt.images import Crop
from reidrt.loading import LoadedNetwork, ModelFile
from reidrt.parity import is_tie
from reidrt.scheduling import Scheduler

_MIN_ROUNDS = 7
_MAX_ROUNDS = 25
_SECONDS = 1.0
_CROPS_PER_TURN = 3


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
    return opened.scheduler(
        opened.network.batch.limit(opened.placement.best_batch if opened.placement.accelerated else 1)
    )


def size_note(file: ModelFile, precision: str) -> str:
    """Return what a checkpoint holds that its export does not."""
    if file.checkpoint is None:
        return ""
    rest = file.origin.size_bytes() - file.checkpoint.tensor_bytes
    dropped = {
        "the classifier and other unused tensors": file.checkpoint.unused_bytes,
        "training state and packaging": rest,
    }
    parts = [f"{name} ({size / 1e6:.2f} MB)" for name, size in dropped.items() if size >= 5000]
    note = f"It leaves out {' and '.join(parts)}, and folds" if parts else "It folds"
    stored = {"fp16": " Weights take 2 bytes each.", "int8": " Quantised weights take 1 byte each."}.get(precision, "")
    return f"{note} batch norm into the convolutions.{stored}"
