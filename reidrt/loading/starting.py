"""Starting the lanes of one form of a network."""

from contextlib import ExitStack, closing
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import ParityError
from reidrt.loading.network import LoadedNetwork
from reidrt.scheduling import MAX_BATCH, Scheduler, usable_cores

_MAX_FEEDING_LANES = 4  # For an accelerator. Each holds a whole batch in pinned memory.


class Running(NamedTuple):
    """The form that serves, its lanes, and its results for the task's examples, each run alone."""

    form: LoadedNetwork
    scheduler: Scheduler
    results: Array


def serving_batch(form: LoadedNetwork) -> int:
    """Choose the most crops that a lane runs at once."""
    # Below FP32, the self-check cannot tell a slight dependence on batch mates from rounding. A CPU loses little by
    # running such a model a crop at a time.
    can_check_batches = form.network.precision == "fp32" or form.placement.accelerated or form.backend.isolates_crops
    # A large network gains nothing from batches on a CPU: one crop is work enough for each pass over its weights.
    gains_from_batches = form.placement.accelerated or not form.network.is_large
    usual = form.placement.best_batch if can_check_batches and gains_from_batches else 1
    return form.network.batch.limit(min(form.options.max_batch or usual, MAX_BATCH))


def _lane_count(form: LoadedNetwork) -> int:
    cores = usable_cores()
    lanes = min(form.options.threads or cores, cores)
    return min(lanes, _MAX_FEEDING_LANES) if form.placement.accelerated else lanes


def start(form: LoadedNetwork, max_batch: int) -> Running:
    """Start lanes, which the caller closes. A converted form must give, here and now, what the file itself gave."""
    with ExitStack() as on_failure:
        scheduler = on_failure.enter_context(closing(form.scheduler(max_batch, _lane_count(form))))
        task = form.task
        alone = [task.results(scheduler.run([image].__getitem__, 1)) for image in task.examples(for_proof=False)]
        results = np.concatenate(alone)
        if form.source_results is not None and (
            fault := task.mismatch(results, form.source_results, form.effective_precision, form.max_error)
        ):
            raise ParityError(
                f"The cached form of {form.file.name} gives other {task.results_name} on this machine: {fault}. "
                "Run `reidrt doctor --clear-cache`, or use another backend."
            )
        on_failure.pop_all()
    return Running(form, scheduler, results)
