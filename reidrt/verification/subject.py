"""Examining one model. Unlike ReIDModel, this works around no fault: it runs the batches and reports what comes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from reidrt.arrays import Embeddings
from reidrt.errors import ModelError, without_remedy
from reidrt.images import Crop, first_views
from reidrt.loading import LoadedNetwork
from reidrt.parity import COLLAPSED_COSINE, MAX_DRIFT, are_usable, batch_fault, mean_cosine, relative_errors

_BATCH_SIZES = (1, 2, 3, 14)
# Some faults show only in large batches, whose memory only a small network can be trusted with.
_LARGE_BATCH = 100
_SMALL_FILE_BYTES = 4 << 20


@dataclass(frozen=True)
class CheckResult:
    embeddings: Embeddings
    likeness: float  # The mean cosine between the unlike drawn figures. NaN if the output is unusable.
    batch_sizes: tuple[int, ...] = ()
    fault: str | None = None  # Unusable output, or a dependence on the batch, in words.

    @property
    def collapsed(self) -> bool:
        return self.likeness > COLLAPSED_COSINE


def baseline(run: Callable[[Sequence[Crop]], Embeddings], crops: Sequence[Crop]) -> CheckResult:
    """Find what shows without trying other batch sizes. `run` gives raw rows."""
    embeddings = run([*crops, *first_views()])
    if not are_usable(embeddings):
        fault = (
            "it gives non-finite or all-zero output. The usual causes are wrong preprocessing, damaged weights "
            "and overflow in half precision (use FP32)"
        )
        return CheckResult(embeddings[: len(crops)], float("nan"), fault=fault)
    return CheckResult(embeddings[: len(crops)], mean_cosine(embeddings[len(crops) :]))


def with_batches(found: CheckResult, plain: LoadedNetwork, crops: Sequence[Crop]) -> CheckResult:
    """Go on from a baseline: run the same crops at other batch sizes and positions, and hold them to its rows."""
    if found.fault:
        return found
    rule = plain.network.batch
    is_small = plain.file.files.size_bytes() < _SMALL_FILE_BYTES
    wanted = {*_BATCH_SIZES, rule.minimum, *([_LARGE_BATCH] if is_small or rule.maximum else [])}
    sizes = tuple(sorted({min(size, rule.maximum or size) for size in wanted}))
    return replace(found, batch_sizes=sizes, fault=_batch_fault(plain, crops, found.embeddings, sizes))


def _batch_fault(
    plain: LoadedNetwork, crops: Sequence[Crop], expected: Embeddings, sizes: tuple[int, ...]
) -> str | None:
    """Say how a crop's row depends on the batch, at the first size at which it does."""
    try:
        with closing(plain.single_lane(sizes[-1])) as lane:
            fault = batch_fault(lane, crops, expected, sizes, plain.effective_precision)
        if fault and fault.drift and fault.size == 1 == plain.network.batch.minimum:
            return _unrepeatable(plain, crops, fault.drift)
    except ModelError as error:
        return f"it does not work in a batch of {sizes[-1]}: {without_remedy(error)}"
    return fault.text if fault else None


def _unrepeatable(plain: LoadedNetwork, crops: Sequence[Crop], drift: float) -> str:
    """Say why a lone crop gave another row than in the baseline, which may have come from another form."""
    first = plain.run(crops[:1])
    twice = plain.run([crops[0], crops[0]])
    if relative_errors(twice, first.repeat(2, axis=0)).max() <= MAX_DRIFT[plain.effective_precision]:
        return f"the loaded model gives other embeddings than its file does now (off by {drift:.1%}). Load it again"
    return f"it gives another result each time (off by {drift:.1%}). Export it in eval mode"
