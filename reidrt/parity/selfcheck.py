"""What loading finds out by running a model on the drawn figures."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Embeddings
from reidrt.errors import ModelError, warn, without_remedy
from reidrt.images import Crop, first_views
from reidrt.parity.comparison import are_usable, mean_cosine, relative_errors
from reidrt.parity.tolerances import COLLAPSED_COSINE, MAX_DRIFT
from reidrt.scheduling import Scheduler, SingleLane, check_embeddings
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


def embed_one_by_one(scheduler: Scheduler, crops: Sequence[Crop]) -> Embeddings:
    """Run each crop without batch mates, and return the raw rows."""
    return np.concatenate([scheduler.run([crop].__getitem__, 1)[0] for crop in crops])


class SelfCheck:
    """Judges a model against `embeddings`, which it gave for each figure without batch mates."""

    def __init__(self, name: str, scheduler: Scheduler, embeddings: Embeddings, precision: Precision) -> None:
        self._name = name
        self._figures = first_views()
        self._precision = precision
        self.embeddings = embeddings
        check_embeddings(embeddings, name, "test figure {}".format)
        # One per lane, so that each has run once. An accelerator would get them as one batch.
        count = 1 if scheduler.accelerated else scheduler.lanes
        (again,) = scheduler.run(lambda _: self._figures[0], count)
        check_embeddings(again, name, lambda _: "test figure 0")
        expected = self.embeddings[[0] * count]
        drift = float(relative_errors(again, expected).max()) if again.shape == expected.shape else float("inf")
        if drift > MAX_DRIFT[precision]:
            raise ModelError(
                f"{name} gives another result each time it sees a crop (off by {drift:.1%}). "
                "Dropout left on is the usual cause: export the model in eval mode."
            )

    def batch_fault(self, scheduler: Scheduler | SingleLane) -> str | None:
        """Say what goes wrong in the batches of a scheduler that does not split them, if anything does."""
        sizes = sorted({min(2, scheduler.sizes[-1]), *scheduler.sizes})
        fault = batch_fault(scheduler, self._figures, self.embeddings, sizes, self._precision)
        return fault.text if fault else None

    def warn_if_useless(self, preprocessing: str) -> None:
        likeness = mean_cosine(self.embeddings)
        if likeness > COLLAPSED_COSINE:
            warn(
                f"{self._name} sees everyone alike: unlike test figures have a mean cosine of {likeness:.4f}. "
                f"The usual causes are wrong preprocessing (now '{preprocessing}'; set `preprocess`) "
                "and untrained weights."
            )
        elif self.embeddings.min() >= 0 and np.allclose(self.embeddings.sum(axis=1), 1, atol=1e-3):
            warn(
                f"{self._name} gives class probabilities, not features: each output sums to 1. "
                "Export it without its classifier, or choose another `output`."
            )
