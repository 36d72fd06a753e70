"""Whether a crop's embedding depends on its batch."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reidrt.arrays import Embeddings
from reidrt.errors import ModelError, without_remedy
from reidrt.images import Crop
from reidrt.parity.similarity import are_usable, relative_errors
from reidrt.parity.tolerances import MAX_DRIFT
from reidrt.scheduling import Scheduler, SingleLane
from reidrt.specs import Precision


class BatchFault(NamedTuple):
    """The first batch size at which a model goes wrong. `drift` is None where it gave no usable embeddings."""

    size: int
    text: str
    drift: float | None = None


def batch_fault(
    scheduler: Scheduler | SingleLane,
    crops: Sequence[Crop],
    expected: Embeddings,
    sizes: Iterable[int],
    precision: Precision,
) -> BatchFault | None:
    """Run crops in batches of each size, and hold them to what each gave alone. The scheduler must not split them."""
    for size in sizes:
        order = _scattered(size, len(crops))
        try:
            (embeddings,) = scheduler.run([crops[index] for index in order].__getitem__, size)
        except ModelError as error:
            return BatchFault(size, f"it does not work in a batch of {size} ({without_remedy(error)})")
        if embeddings.shape != expected[order].shape or not are_usable(embeddings):
            return BatchFault(size, f"in a batch of {size}, a crop's batch mates make its output unusable")
        drift = float(relative_errors(embeddings, expected[order]).max())
        if drift > MAX_DRIFT[precision]:
            text = f"in a batch of {size}, a crop's embedding depends on its batch mates (off by {drift:.1%})"
            return BatchFault(size, text, drift)
    return None


def _scattered(size: int, count: int) -> list[int]:
    """Pick `size` of `count` crops with no short period, so that embeddings which trade places are noticed."""
    return [(position + position // 5 + 1) % count for position in range(size)]
