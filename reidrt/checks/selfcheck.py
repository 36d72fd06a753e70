"""What loading finds out by running a model on the drawn figures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from reidrt.arrays import Rows
from reidrt.checks.similarity import mean_cosine, relative_errors
from reidrt.checks.tolerances import COLLAPSED_COSINE, MAX_DRIFT
from reidrt.errors import ModelError, warn, without_remedy
from reidrt.images import Crop, first_views
from reidrt.network import Precision
from reidrt.runtime import Scheduler, finish


def rows_one_by_one(scheduler: Scheduler, crops: Sequence[Crop]) -> Rows:
    """Run each crop without batch mates, and return the raw rows."""
    return np.concatenate([scheduler.run([crop].__getitem__, 1) for crop in crops])


def scattered(size: int, count: int) -> list[int]:
    """Pick `size` of `count` crops with no short period, so that rows which trade places are noticed."""
    return [(position + position // 5 + 1) % count for position in range(size)]


class SelfCheck:
    """Judges a model against `rows`, which it gave for each figure without batch mates."""

    def __init__(self, name: str, scheduler: Scheduler, rows: Rows, precision: Precision) -> None:
        self._name = name
        self._figures = first_views()
        self._allowed = MAX_DRIFT[precision]
        self.rows = finish(rows, normalize=False, model=name, label="test figure {}".format)
        # One a lane, so that each has run once. An accelerator would get them as one batch.
        drift = self._drift(scheduler, [0] * (1 if scheduler.accelerated else scheduler.lanes))
        if drift > self._allowed:
            raise ModelError(
                f"{name} gives another result each time it sees a crop (off by {drift:.1%}). "
                "Dropout left on is the usual cause: export the model in eval mode."
            )

    def batch_fault(self, scheduler: Scheduler) -> str | None:
        """Say what goes wrong in the batches of a scheduler that does not split them, if anything does."""
        for size in sorted({min(2, scheduler.sizes[-1]), *scheduler.sizes}):
            try:
                drift = self._drift(scheduler, scattered(size, len(self._figures)))
            except ModelError as error:
                return f"a batch of {size} fails ({without_remedy(error)})"
            if drift > self._allowed:
                return f"in a batch of {size}, a crop's row depends on its batch mates (off by {drift:.1%})"
        return None

    def warn_if_useless(self, recipe: str) -> None:
        likeness = mean_cosine(self.rows)
        if likeness > COLLAPSED_COSINE:
            warn(
                f"{self._name} sees everyone alike: unlike test figures have a mean cosine of {likeness:.4f}. "
                f"The usual causes are wrong preprocessing (now '{recipe}'; set `preprocess`) and untrained weights."
            )
        elif self.rows.min() >= 0 and np.allclose(self.rows.sum(axis=1), 1, atol=1e-3):
            warn(
                f"{self._name} gives class probabilities, not features: every row sums to 1. "
                "Export it without its classifier, or choose another `output`."
            )

    def _embed(self, scheduler: Scheduler, order: list[int]) -> Rows:
        rows = scheduler.run(lambda position: self._figures[order[position]], len(order))
        return finish(rows, normalize=False, model=self._name, label=lambda row: f"test figure {order[row]}")

    def _drift(self, scheduler: Scheduler, order: list[int]) -> float:
        rows = self._embed(scheduler, order)
        expected = self.rows[order]
        return float(relative_errors(rows, expected).max()) if rows.shape == expected.shape else float("inf")
