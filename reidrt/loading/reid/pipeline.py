"""The path of a model file, from its name to a running, checked model."""

import os
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

from reidrt import cache
from reidrt.errors import ModelError, warn, without_remedy
from reidrt.loading.candidates import first_that_works, prepare
from reidrt.loading.network import LoadedNetwork, Running, serving_batch, start
from reidrt.loading.options import Options
from reidrt.loading.reid.loaded import LoadedModel
from reidrt.loading.reid.task import REID
from reidrt.loading.sources import describe, locate
from reidrt.parity import SelfCheck
from reidrt.specs import BatchRule

_PROBE_BATCH = 5


def load(source: str | os.PathLike[str], options: Options) -> LoadedModel:
    """Locate and describe a file, start the first candidate that works, and check it."""
    located = locate(source)
    file = describe(located, options)
    running = first_that_works(file, options, REID, lambda form: start(form, serving_batch(form)), optimize=True)
    with ExitStack() as on_failure:
        on_failure.callback(running.scheduler.close)
        check(running)
        on_failure.pop_all()
    return LoadedModel(located.address, running)


def open_network(source: str | os.PathLike[str], options: Options) -> LoadedNetwork:
    """Go as far as `load` does before it starts anything."""
    return prepare(describe(locate(source), options), options, REID, optimize=True)


def check(running: Running) -> None:
    """Refuse a network that cannot be right, warn of one that looks useless, and hold one to batch 1 if it must be."""
    plain = running.form.source or running.form
    name = plain.file.name
    self_check = SelfCheck(name, running.scheduler, running.results, running.form.effective_precision)
    if plain.backend.isolates_crops:
        fault = None
    elif plain.placement.accelerated:  # On the very runners that will serve, which also warms each of them.
        fault = self_check.batch_fault(running.scheduler)
    else:
        # A fault in batches that we do not use is still worth a warning, unless finding it costs too much memory.
        size = serving_batch(plain)
        if not plain.options.max_batch and not plain.network.is_large:
            size = plain.network.batch.limit(max(size, _PROBE_BATCH))
        fault = _batch_fault(plain, self_check, size) if size > 1 else None
    if fault and plain.network.batch.minimum > 1:
        raise ModelError(
            f"{name} needs batches of {plain.network.batch.minimum} and is wrong in them: {fault}. "
            "Export it again, in eval mode, with a dynamic batch or a batch of 1."
        )
    if fault:
        running.scheduler.batch = BatchRule(1, 1)
        warn(
            f"{name} is right only at batch 1 on {plain.backend.name}, so it runs one crop at a time: "
            f"{fault}. `reidrt export` may repair it for other programs. max_batch=1 skips this check."
        )
    self_check.warn_if_useless(str(plain.preprocessing.preprocess))


def _batch_fault(plain: LoadedNetwork, self_check: SelfCheck, size: int) -> str | None:
    """Try a batch of this size. Only a clean verdict is cached: a failure may have been a passing one."""
    network = plain.network

    def probe(path: Path) -> dict[str, str | None]:
        try:
            with closing(plain.holding(network.at(path)).single_lane(size)) as lane:
                return {"fault": self_check.batch_fault(lane)}
        except ModelError as error:
            return {"fault": f"it does not load for a batch of {size} ({without_remedy(error)})"}

    runtime = plain.backend.name, plain.backend.version(), plain.placement.precision
    key = "batch fault", size, runtime, network.to_json(), asdict(plain.preprocessing.preprocess)
    verdict: dict[str, str | None] = cache.cached_json(network.files, key, probe, keep=lambda found: not found["fault"])
    return verdict["fault"]
