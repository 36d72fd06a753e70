"""Opening a described file in its back end, and checking it before anyone relies on it."""

from __future__ import annotations

from contextlib import ExitStack, closing, suppress

from reidrt.checkpoints import cache
from reidrt.errors import ModelError, warn, without_remedy
from reidrt.loading import tuning
from reidrt.loading.info import ModelInfo
from reidrt.loading.opening import Opened, open_file
from reidrt.loading.options import Options
from reidrt.loading.sources import ModelFile
from reidrt.runtime.cores import usable_cores
from reidrt.runtime.protocol import LARGEST_BATCH, BatchRule
from reidrt.runtime.scheduler import Scheduler
from reidrt.runtime.selfcheck import SelfCheck

_PROBE_BATCH = 5
_MOST_FEEDING_LANES = 4  # For an accelerator. Each holds a whole batch in pinned memory.


def start(file: ModelFile, options: Options) -> tuple[Scheduler, ModelInfo]:
    opened = open_file(file, options)
    network, recipe, backend = opened.network, opened.recipe, opened.backend
    source, rule = network.input, network.batch
    cores = usable_cores()
    lanes = min(options.threads or cores, cores, _MOST_FEEDING_LANES if backend.accelerated else cores)
    # Below FP32, the check cannot tell a slight dependence on batch mates from rounding. A CPU loses little by
    # running such a model a crop at a time.
    usual = backend.best_batch if network.precision == "fp32" or backend.accelerated else 1
    largest = rule.limit(min(options.max_batch or usual, LARGEST_BATCH))
    probed = largest if options.max_batch else rule.limit(max(largest, _PROBE_BATCH))

    with ExitStack() as on_failure:
        scheduler, check = _checked(opened, largest, lanes, on_failure)

        if backend.accelerated:  # On the very runners that will serve, which also warms each of them.
            fault = check.batch_fault(scheduler)
        else:
            fault = _batch_fault(opened, check, probed) if probed > 1 else ""
        if fault and rule.minimum > 1:
            raise ModelError(
                f"{file.name} needs batches of {rule.minimum} and is wrong in them: {fault}. "
                "Export it again, in eval mode, with a dynamic batch or a batch of 1."
            )
        if fault:
            scheduler.batch = BatchRule(1, 1)
            warn(
                f"{file.name} is right only at batch 1 on {opened.backend_name}, so it runs one crop at a time: "
                f"{fault}. `reidrt export` may repair it for other programs. max_batch=1 skips this check."
            )
        check.warn_if_useless(str(recipe.preprocess))
        on_failure.pop_all()

    return scheduler, ModelInfo(
        source=file.name,
        architecture=file.architecture,
        backend=opened.backend_name,
        backend_version=backend.version,
        device=backend.device,
        precision=opened.precision,
        stored_precision=network.precision,
        preprocess=recipe.preprocess,
        preprocess_source=recipe.source,
        preprocess_reason=recipe.reason,
        input_shape=network.size,
        layout=network.layout,
        input_dtype=source.dtype,
        output=network.output.name,
        embedding_dim=check.rows.shape[1],
        batch_range=(rule.minimum, rule.maximum),
        max_batch=scheduler.batch.limit(largest),
        threads=lanes,
    )


def _checked(opened: Opened, largest: int, lanes: int, owned: ExitStack) -> tuple[Scheduler, SelfCheck]:
    """The network's faster form serves if it gives, here and now, the rows that the file itself gave."""
    with suppress(ModelError), ExitStack() as trial:
        if found := tuning.tuned(opened):
            scheduler = trial.enter_context(closing(found[0].scheduler(1, lanes)))
            check = SelfCheck(opened.file.name, scheduler, "fp32")
            if tuning.agree(check.rows, found[1]):
                owned.push(trial.pop_all())
                return scheduler, check
    scheduler = owned.enter_context(closing(opened.scheduler(largest, lanes)))
    return scheduler, SelfCheck(opened.file.name, scheduler, opened.coarsest)


def _batch_fault(opened: Opened, check: SelfCheck, size: int) -> str:
    """Only a clean verdict is cached: a failure may have been a passing one, such as a lack of memory."""

    def probe() -> str:
        try:
            with closing(opened.scheduler(size)) as scheduler:
                return check.batch_fault(scheduler)
        except ModelError as error:
            return f"it does not load for a batch of {size} ({without_remedy(error)})"

    runtime = opened.backend_name, opened.backend.version, opened.precision
    choices = opened.network.size, opened.network.output.name, str(opened.recipe.preprocess)
    key = "batch fault", opened.file.digests, size, runtime, choices
    return str(cache.remembered(key, probe, keep=lambda fault: not fault))
