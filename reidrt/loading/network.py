"""A network that has its place in a back end, the task that it serves, and starting its lanes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from reidrt.arrays import Array
from reidrt.backends import Backend, place
from reidrt.errors import ParityError
from reidrt.images import Crop, Preprocess
from reidrt.loading.options import Options
from reidrt.loading.sources import ModelFile
from reidrt.scheduling import MAX_BATCH, Placement, RunnerRequest, Scheduler, SingleLane, usable_cores
from reidrt.specs import BatchRule, Network, Precision

_MAX_FEEDING_LANES = 4  # For an accelerator. Each holds a whole batch in pinned memory.


class ChosenPreprocessing(NamedTuple):
    """`assumed` is worth a warning. `assumes_scaling` is worth a test, which a recognised OSNet gets too."""

    preprocess: Preprocess
    source: str
    reason: str
    assumed: bool = False
    assumes_scaling: bool = False


class Task(Protocol):
    """What a network is for: which pixels it takes, and how to tell that two forms of it agree."""

    @property
    def results_name(self) -> str:
        """What messages call its results, such as "embeddings"."""

    def network(self, file: ModelFile, options: Options) -> Network:
        """Make the choices that the file leaves open."""

    def preprocessing(self, file: ModelFile, options: Options, network: Network) -> ChosenPreprocessing: ...

    def examples(self, *, for_proof: bool) -> list[Crop]:
        """Return the images that it runs at every start, and for a conversion's proof some more after them."""

    def results(self, outputs: list[Array]) -> Array:
        """Reduce the outputs to one short vector per image, which two right forms agree on."""

    def check_source(self, results: Array, name: str) -> None:
        """Refuse a source whose results are of no use."""

    def mismatch(self, results: Array, expected: Array, precision: Precision, max_error: float | None) -> str | None:
        """Say how a converted network's results differ from its source's, if they do."""


@dataclass(frozen=True)
class LoadedNetwork:
    """One form of a model file, placed in a back end."""

    file: ModelFile
    options: Options
    task: Task
    preprocessing: ChosenPreprocessing
    backend: Backend
    placement: Placement
    optimizations: tuple[str, ...] = ()  # What was done to the file to give this form.
    source_results: Array | None = None  # For a converted form, what the file itself gave for the task's examples.
    max_error: float | None = None  # How closely it must give those, if that is closer than its precision demands.
    source: LoadedNetwork | None = None  # The form that it stands in for, if it has such a bound.
    passed_over: tuple[str, ...] = ()  # The faster candidates, each with the reason why it does not serve.

    @property
    def network(self) -> Network:
        return self.placement.network

    @property
    def precision(self) -> Precision:
        """What the runtime computes in."""
        return self.network.precision if self.network.precision in ("int8", "int16") else self.placement.precision

    @property
    def effective_precision(self) -> Precision:
        """The precision that limits the results. An FP16 graph is rounded even where it is computed in FP32."""
        if self.precision == "int16":
            return "fp32"
        return self.network.precision if self.precision == "fp32" else self.precision

    def holding(self, network: Network) -> LoadedNetwork:
        """Place another form of the file in the same back end, on the device that has been settled."""
        options = replace(self.placement.options, device=self.placement.device)
        return replace(self, placement=place(self.backend, network, options))

    def scheduler(self, max_batch: int, lanes: int = 1) -> Scheduler:
        """Start lanes that run the network. The caller closes them."""
        return Scheduler(self.backend.runners, self.placement, self._request(max_batch, lanes))

    def single_lane(self, max_batch: int) -> SingleLane:
        """Make one runner, for a check. The caller closes it."""
        return SingleLane(self.backend.runners, self.placement, self._request(max_batch, 1))

    def run(self, images: Sequence[Crop]) -> Array:
        """Run images from raw pixels to the task's results, at the network's smallest batch."""
        with closing(self.single_lane(self.network.batch.minimum)) as lane:
            return self.task.results(lane.run(images.__getitem__, len(images)))

    def _request(self, max_batch: int, count: int) -> RunnerRequest:
        return RunnerRequest(count, 1, BatchRule(self.network.batch.minimum, max_batch), self.preprocessing.preprocess)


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
        expected = form.source_results
        if expected is not None and (
            fault := task.mismatch(results, expected, form.effective_precision, form.max_error)
        ):
            raise ParityError(
                f"The cached form of {form.file.name} gives other {task.results_name} on this machine: {fault}. "
                "Run `reidrt doctor --clear-cache`, or use another backend."
            )
        on_failure.pop_all()
    return Running(form, scheduler, results)
