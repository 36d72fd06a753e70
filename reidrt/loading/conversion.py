"""The one routine that converts a network, proves the result against its source, and caches it."""

import logging
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from reidrt import cache
from reidrt.backends import Conversion, NotConvertibleError, best_reader, place
from reidrt.errors import ParityError, as_model_error
from reidrt.files import HashedFiles
from reidrt.images import preprocess_batch
from reidrt.loading.network import LoadedNetwork
from reidrt.parity import coarser
from reidrt.scheduling import BackendOptions
from reidrt.specs import Network

_log = logging.getLogger(__name__)


class _MismatchError(Exception):
    """Says how a converted network's results differ from its source's."""


def convert(source: LoadedNetwork, conversion: Conversion, *, optional: bool = False) -> LoadedNetwork:
    """Return the converted form of a network, from the cache if it has been made before.

    Raises:
        NotConvertibleError: The conversion does not apply, or an `optional` one gave other results. That is cached.
        ParityError: One that is not optional gave other results.
    """
    network = source.network
    preprocess = asdict(source.preprocessing.preprocess)
    key = source.backend.name, conversion.purpose, conversion.key, network.to_json(), preprocess

    def make(path: Path) -> tuple[bytes, dict[str, Any]]:
        message = "Preparing %s for %s, and checking the result. It is kept for next time."
        _log.info(message, network.name, source.backend.name)
        try:
            return _converted_and_proved(source, network.at(path), conversion)
        except NotConvertibleError as error:
            return b"", {"declined": str(error)}
        except _MismatchError as error:
            if optional:
                return b"", {"declined": f"its {source.task.results_name} differ: {error}"}
            raise ParityError(
                f"{network.name} gives other {source.task.results_name} once converted {conversion.purpose}: {error}. "
                "Use FP32, or another backend."
            ) from None

    with as_model_error(f"Cannot convert {network.name} {conversion.purpose}", "Try another backend or precision."):
        files, facts = cache.cached_file(network.files, key, conversion.suffix, make, optional=optional)
    if "declined" in facts:
        raise NotConvertibleError(facts["declined"])
    return replace(
        source.holding(Network.from_json(files, facts["network"])),
        optimizations=(*source.optimizations, *facts["steps"]),
        source_results=np.array(facts["results"], np.float32),
        max_error=conversion.max_error,
        source=source if conversion.max_error else None,
    )


def _converted_and_proved(
    source: LoadedNetwork, network: Network, conversion: Conversion
) -> tuple[bytes, dict[str, Any]]:
    """Convert, then run both forms from raw pixels at their smallest batch. The self-check tries larger ones."""
    task = source.task
    images = task.examples(for_proof=True)
    result = conversion.convert(network, preprocess_batch(images, source.preprocessing.preprocess, network.size))
    reference = _reference(source, network)
    expected = reference.run(images)
    task.check_source(expected, network.name)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial" + conversion.suffix)
        path.write_bytes(result.content)
        trial = source.holding(replace(result.network, files=HashedFiles.of(network.name, path)))
        results = trial.run(images)
    precision = coarser(trial.effective_precision, reference.effective_precision)
    if fault := task.mismatch(results, expected, precision, conversion.max_error):
        raise _MismatchError(fault)
    _log.debug("%s: %s", network.name, ", ".join(result.steps))
    at_start = expected[: len(task.examples(for_proof=False))]
    return result.content, {"network": result.network.to_json(), "steps": result.steps, "results": at_start.tolist()}


def _reference(source: LoadedNetwork, network: Network) -> LoadedNetwork:
    """Place a file as it is on the CPU: in the same back end if that reads it, and else in the best one that does."""
    reader = source.backend if network.format in source.backend.reads else best_reader(network.format, "cpu")[0]
    assert reader, "a format that can be converted has a reader that needs nothing installed"
    return replace(source, backend=reader, placement=place(reader, network, BackendOptions()))
