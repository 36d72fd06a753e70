"""The one routine that converts a network, proves the result against its source, and caches it."""

from __future__ import annotations

import logging
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from reidrt import cache
from reidrt.arrays import Rows
from reidrt.backends import BackendOptions, Conversion, NotConvertibleError, best_reader, open_backend
from reidrt.checks import coarser, compare, relative_errors, rows_are_usable
from reidrt.errors import ParityError, as_model_error
from reidrt.files import HashedFiles
from reidrt.images import drawn_crops, first_views, preprocess_batch
from reidrt.loading.network import LoadedNetwork
from reidrt.network import Network, Precision
from reidrt.runtime import finish

_log = logging.getLogger(__name__)


class _MismatchError(Exception):
    """Says how a converted network's rows differ from its source's."""


def convert(source: LoadedNetwork, conversion: Conversion, *, optional: bool = False) -> LoadedNetwork:
    """Return the converted form of a network, from the cache if it has been made before.

    Raises:
        NotConvertibleError: The conversion does not apply, or an `optional` one gave other rows. That is cached.
        ParityError: One that is not optional gave other rows.
    """
    network = source.network
    key = (
        source.backend.name,
        conversion.purpose,
        conversion.key,
        network.to_json(),
        asdict(source.preprocessing.preprocess),
    )

    def make(path: Path) -> tuple[bytes, dict[str, Any]]:
        _log.info(
            "Preparing %s for %s, and checking the result. It is kept for next time.", network.name, source.backend.name
        )
        try:
            return _converted_and_proved(source, network.at(path), conversion)
        except NotConvertibleError as error:
            return b"", {"declined": str(error)}
        except _MismatchError as error:
            if optional:
                return b"", {"declined": f"its embeddings differ: {error}"}
            raise ParityError(
                f"{network.name} gives other embeddings once converted {conversion.purpose}: {error}. "
                "Use FP32, or another backend."
            ) from None

    with as_model_error(f"Cannot convert {network.name} {conversion.purpose}", "Try another backend or precision."):
        files, facts = cache.cached_file(network.files, key, conversion.suffix, make, optional=optional)
    if "declined" in facts:
        raise NotConvertibleError(facts["declined"])
    return replace(
        source.holding(Network.from_json(files, facts["network"])),
        optimizations=(*source.optimizations, *facts["steps"]),
        source_rows=np.array(facts["rows"], np.float32),
        max_error=conversion.max_error,
        source=source if conversion.max_error else None,
    )


def mismatch(rows: Rows, expected: Rows, precision: Precision, max_error: float | None) -> str | None:
    """Say how a converted network's rows differ from its source's, if they do."""
    if rows.shape != expected.shape or not rows_are_usable(rows):
        return "its output is unusable"
    if max_error is None:
        return "; ".join(compare(rows, expected, precision).shortfalls) or None
    error = relative_errors(rows, expected).max()
    return None if error <= max_error else f"one is off by {error:.1e} of its length, where {max_error:.1e} is allowed"


def _converted_and_proved(
    source: LoadedNetwork, network: Network, conversion: Conversion
) -> tuple[bytes, dict[str, Any]]:
    """Convert, then run both forms from raw pixels at their smallest batch. The self-check tries larger ones."""
    test_figures = first_views()
    crops = [*test_figures, *drawn_crops()]
    result = conversion.convert(network, preprocess_batch(crops, source.preprocessing.preprocess, network.size))
    reference = _reference(source, network)
    expected = finish(reference.raw_rows(crops), normalize=False, model=network.name, label="test figure {}".format)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trial" + conversion.suffix)
        path.write_bytes(result.content)
        trial = source.holding(replace(result.network, files=HashedFiles.of(network.name, path)))
        rows = trial.raw_rows(crops)
    precision = coarser(trial.effective_precision, reference.effective_precision)
    if fault := mismatch(rows, expected, precision, conversion.max_error):
        raise _MismatchError(fault)
    _log.debug("%s: %s", network.name, ", ".join(result.steps))
    facts = {"network": result.network.to_json(), "steps": result.steps, "rows": expected[: len(test_figures)].tolist()}
    return result.content, facts


def _reference(source: LoadedNetwork, network: Network) -> LoadedNetwork:
    """Open the file as it is on the CPU: in the same back end if that reads it, and else in the best one that does."""
    backend = type(source.backend)
    reader = backend if network.format in backend.reads else best_reader(network.format, "cpu")[0]
    assert reader, "a format that can be converted has a reader that needs nothing installed"
    return replace(source, backend=open_backend(reader, network, BackendOptions()))
