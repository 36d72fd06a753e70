"""Examining one model. Unlike ReIDModel, this works around no fault: it runs the batches and reports what comes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from reidrt.arrays import Rows
from reidrt.errors import ModelError, without_remedy
from reidrt.images import figures
from reidrt.images.crops import Crop
from reidrt.loading.opening import Opened
from reidrt.runtime.rows import mean_cosine, relative_errors, usable
from reidrt.runtime.selfcheck import COLLAPSED, allowed_drift, scattered

_BATCH_SIZES = (1, 2, 3, 14)
# Some faults show only in large batches, whose memory only a small network can be trusted with.
_LARGE_BATCH, _SMALL_FILE = 100, 4 << 20


def raw_rows(opened: Opened, crops: Sequence[Crop]) -> Rows:
    """From raw pixels to the network's output, at its smallest batch."""
    with closing(opened.scheduler(opened.network.batch.minimum)) as scheduler:
        return scheduler.run(crops.__getitem__, len(crops))


@dataclass(frozen=True)
class Findings:
    rows: Rows
    likeness: float
    """The mean cosine between the unlike drawn figures. NaN if the output is unusable."""
    batch_sizes: tuple[int, ...]
    fault: str
    """Unusable output, or a dependence on the batch, in words. Empty if there is neither."""

    @property
    def collapsed(self) -> bool:
        return self.likeness > COLLAPSED


def baseline(opened: Opened, crops: Sequence[Crop]) -> Findings:
    """What shows without trying other batch sizes."""
    rows = raw_rows(opened, [*crops, *figures.figures()])
    if not usable(rows):
        fault = (
            "it gives non-finite or all-zero output. The usual causes are wrong preprocessing, damaged weights "
            "and overflow in half precision (use FP32)"
        )
        return Findings(rows[: len(crops)], float("nan"), (), fault)
    return Findings(rows[: len(crops)], mean_cosine(rows[len(crops) :]), (), "")


def examine(opened: Opened, crops: Sequence[Crop]) -> Findings:
    """The baseline, then the same crops at other batch sizes and positions."""
    found, rule = baseline(opened, crops), opened.network.batch
    if found.fault:
        return found
    small = sum(path.stat().st_size for path in (opened.file.path, *opened.file.side_files())) < _SMALL_FILE
    wanted = {*_BATCH_SIZES, rule.minimum, *([_LARGE_BATCH] if small or rule.maximum else [])}
    sizes = tuple(sorted({min(size, rule.maximum or size) for size in wanted}))
    return Findings(found.rows, found.likeness, sizes, _batch_fault(opened, crops, found.rows, sizes))


def _batch_fault(opened: Opened, crops: Sequence[Crop], expected: Rows, sizes: tuple[int, ...]) -> str:
    size = sizes[-1]
    try:
        with closing(opened.scheduler(size)) as scheduler:
            for size in sizes:
                order = scattered(size, len(crops))
                rows = scheduler.run([crops[index] for index in order].__getitem__, size)
                drift = relative_errors(rows, expected[order]).max() if rows.shape[1:] == expected.shape[1:] else np.inf
                if not drift <= allowed_drift(opened.coarsest):
                    if size == 1 == opened.network.batch.minimum:
                        return f"it gives another result each time (off by {drift:.1%}). Export it in eval mode"
                    return f"a crop's row depends on its batch mates (off by {drift:.1%} with {size} in the batch)"
    except ModelError as error:
        return f"it does not work in a batch of {size}: {without_remedy(error)}"
    return ""
