"""Opening a described file in its back end, and checking it before anyone relies on it."""

from __future__ import annotations

from contextlib import ExitStack, closing
from functools import partial

from reidrt.checkpoints import cache
from reidrt.errors import ModelError, as_model_error, warn
from reidrt.loading.info import ModelInfo
from reidrt.loading.options import Options
from reidrt.loading.recipe import choose_recipe
from reidrt.loading.sources import ModelFile
from reidrt.runtime.backends import BACKENDS
from reidrt.runtime.cores import usable_cores
from reidrt.runtime.network import settle
from reidrt.runtime.protocol import BatchRule
from reidrt.runtime.scheduler import Scheduler
from reidrt.runtime.selfcheck import SelfCheck

_PROBE_BATCH = 5
_LARGEST_BATCH = 128  # Bounds each lane's buffer, whatever `max_batch` says.


def start(file: ModelFile, options: Options) -> tuple[Scheduler, ModelInfo]:
    network = settle(file.name, file.path, file.description, options.input_size, options.output)
    recipe = choose_recipe(file.name, file.description, options.preprocess)
    source, rule = network.input, network.batch
    with as_model_error(f"Cannot load {file.name}", "Try another backend, or export the model again."):
        backend = BACKENDS[file.backend](network, options.precision)
    open_scheduler = partial(Scheduler, backend, network, recipe.preprocess)
    cores = usable_cores()
    lanes = min(options.threads or cores, cores)
    # Below FP32, the check cannot tell a slight dependence on batch mates from rounding, so crops run singly.
    usual = backend.best_batch if network.precision == "fp32" else 1
    largest = rule.limit(min(options.max_batch or usual, _LARGEST_BATCH))
    probed = largest if options.max_batch else rule.limit(max(largest, _PROBE_BATCH))

    with ExitStack() as on_failure:
        scheduler = open_scheduler(BatchRule(rule.minimum, largest), lanes)
        on_failure.callback(scheduler.close)
        precision = "int8" if network.precision == "int8" else backend.precision
        # An FP16 graph rounds at its casts even where the runtime computes in FP32.
        check = SelfCheck(file.name, scheduler, exact=precision == network.precision == "fp32")

        def probe() -> str:
            try:
                with closing(open_scheduler(BatchRule(rule.minimum, probed), 1)) as prober:
                    return check.batch_fault(prober)
            except ModelError as error:
                return f"it does not load for a batch of {probed} ({error.__cause__ or error})"

        setting = (file.backend, backend.version, precision, network.size, network.output_index, str(recipe.preprocess))
        fault = cache.remembered(("batch fault", file.digests, probed, setting), probe) if probed > 1 else ""
        if fault and rule.minimum > 1:
            raise ModelError(
                f"{file.name} needs batches of {rule.minimum} and is wrong in them: {fault}. "
                "Export it again, in eval mode, with a dynamic batch or a batch of 1."
            )
        if fault:
            scheduler.batch = BatchRule(1, 1)
            warn(
                f"{file.name} is right only at batch 1 on {file.backend}, so it runs one crop at a time: {fault}. "
                "Export it again before other programs batch it. max_batch=1 skips this check."
            )
        check.warn_if_useless(str(recipe.preprocess))
        on_failure.pop_all()

    return scheduler, ModelInfo(
        source=file.name,
        architecture=file.architecture,
        backend=file.backend,
        backend_version=backend.version,
        device="cpu",
        precision=precision,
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
