"""What loading finds out by running a model on the drawn figures."""

from collections.abc import Sequence

import numpy as np

from reidrt.arrays import Embeddings
from reidrt.errors import ModelError, warn
from reidrt.images import Crop, first_views
from reidrt.parity.batches import batch_fault
from reidrt.parity.similarity import mean_cosine, relative_errors
from reidrt.parity.tolerances import COLLAPSED_COSINE, MAX_DRIFT
from reidrt.scheduling import Scheduler, SingleLane, check_embeddings
from reidrt.specs import Precision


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
