"""Starting a network's lanes, in its fastest form that gives the right rows on this machine."""

from __future__ import annotations

import logging
from contextlib import ExitStack, closing
from typing import NamedTuple

from reidrt.arrays import Rows
from reidrt.backends import NotConvertibleError
from reidrt.checks import rows_one_by_one
from reidrt.errors import FileChangedError, ModelError, ParityError, reason
from reidrt.images import first_views
from reidrt.loading.conversion import convert, mismatch
from reidrt.loading.network import LoadedNetwork
from reidrt.runtime import MAX_BATCH, Scheduler, usable_cores

_MAX_FEEDING_LANES = 4  # For an accelerator. Each holds a whole batch in pinned memory.

_log = logging.getLogger(__name__)


class Running(NamedTuple):
    """The form that serves, its lanes, and its raw rows for the drawn figures."""

    form: LoadedNetwork
    scheduler: Scheduler
    figure_rows: Rows


def start(plain: LoadedNetwork, max_batch: int) -> Running:
    """Start the back end's optimised form of a network, or else the network as it is. The caller closes the lanes."""
    optimization = plain.backend.optimization()
    if optimization:
        try:
            return _start_form(convert(plain, optimization, optional=True), 1)
        except FileChangedError:
            raise
        except (NotConvertibleError, ModelError, ParityError) as error:
            # Whatever is wrong with the file itself shows when it runs as it is.
            _log.debug("%s runs as it is: %s", plain.file.name, reason(error))
    return _start_form(plain, max_batch)


def serving_batch(plain: LoadedNetwork) -> int:
    """Choose the most crops that a lane runs at once."""
    # Below FP32, the self-check cannot tell a slight dependence on batch mates from rounding. A CPU loses little by
    # running such a model a crop at a time.
    can_check_batches = plain.network.precision == "fp32" or plain.backend.accelerated
    # A large network gains nothing from batches on a CPU: one crop is work enough for each pass over its weights.
    gains_from_batches = plain.backend.accelerated or not plain.network.is_large
    usual = plain.backend.best_batch if can_check_batches and gains_from_batches else 1
    return plain.network.batch.limit(min(plain.options.max_batch or usual, MAX_BATCH))


def _lane_count(form: LoadedNetwork) -> int:
    cores = usable_cores()
    lanes = min(form.options.threads or cores, cores)
    return min(lanes, _MAX_FEEDING_LANES) if form.backend.accelerated else lanes


def _start_form(form: LoadedNetwork, max_batch: int) -> Running:
    """Start one form. A converted one must give, here and now, the rows that the file itself gave."""
    with ExitStack() as on_failure:
        scheduler = on_failure.enter_context(closing(form.scheduler(max_batch, _lane_count(form))))
        rows = rows_one_by_one(scheduler, first_views())
        if form.source_rows is not None and (
            fault := mismatch(rows, form.source_rows, form.effective_precision, exact=form.exact)
        ):
            raise ParityError(
                f"The cached form of {form.file.name} gives other embeddings on this machine: {fault}. "
                "Run `reidrt doctor --clear-cache`, or use another backend."
            )
        on_failure.pop_all()
    return Running(form, scheduler, rows)
