"""Starting the lanes of one form of a network."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import NamedTuple

from reidrt.arrays import Rows
from reidrt.checks import rows_one_by_one
from reidrt.errors import ParityError
from reidrt.images import first_views
from reidrt.loading.conversion import mismatch
from reidrt.loading.network import LoadedNetwork
from reidrt.runtime import MAX_BATCH, Scheduler, usable_cores

_MAX_FEEDING_LANES = 4  # For an accelerator. Each holds a whole batch in pinned memory.


class Running(NamedTuple):
    """The form that serves, its lanes, and its raw rows for the drawn figures."""

    form: LoadedNetwork
    scheduler: Scheduler
    figure_rows: Rows


def serving_batch(form: LoadedNetwork) -> int:
    """Choose the most crops that a lane runs at once."""
    # Below FP32, the self-check cannot tell a slight dependence on batch mates from rounding. A CPU loses little by
    # running such a model a crop at a time.
    can_check_batches = form.network.precision == "fp32" or form.backend.accelerated or form.backend.isolates_crops
    # A large network gains nothing from batches on a CPU: one crop is work enough for each pass over its weights.
    gains_from_batches = form.backend.accelerated or not form.network.is_large
    usual = form.backend.best_batch if can_check_batches and gains_from_batches else 1
    return form.network.batch.limit(min(form.options.max_batch or usual, MAX_BATCH))


def _lane_count(form: LoadedNetwork) -> int:
    cores = usable_cores()
    lanes = min(form.options.threads or cores, cores)
    return min(lanes, _MAX_FEEDING_LANES) if form.backend.accelerated else lanes


def start(form: LoadedNetwork, max_batch: int) -> Running:
    """Start lanes, which the caller closes. A converted form must give, here and now, what the file itself gave."""
    with ExitStack() as on_failure:
        scheduler = on_failure.enter_context(closing(form.scheduler(max_batch, _lane_count(form))))
        rows = rows_one_by_one(scheduler, first_views())
        if form.source_rows is not None and (
            fault := mismatch(rows, form.source_rows, form.effective_precision, form.max_error)
        ):
            raise ParityError(
                f"The cached form of {form.file.name} gives other embeddings on this machine: {fault}. "
                "Run `reidrt doctor --clear-cache`, or use another backend."
            )
        on_failure.pop_all()
    return Running(form, scheduler, rows)
