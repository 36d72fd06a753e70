"""What loading finds out by running a model on the drawn figures."""

from __future__ import annotations

import numpy as np

from reidrt.arrays import Rows
from reidrt.errors import ModelError, warn, without_remedy
from reidrt.images.figures import figures
from reidrt.runtime.rows import finish, mean_cosine, relative_errors
from reidrt.runtime.scheduler import Scheduler

# Mean cosine between unlike figures. Working models stay below 0.9, and collapsed ones pass 0.99.
COLLAPSED = 0.98


def allowed_drift(precision: str) -> float:
    """How far one crop's row may move between runs, relative to its length.

    Kernels change with the batch size and the thread count, and at lower precision their rounding shows.
    A cosine would not do here: it is near 1 between any two rows of a collapsed model.
    """
    return 1e-3 if precision == "fp32" else 0.05


def scattered(size: int, count: int) -> list[int]:
    """`size` picks from `count` crops with no short period, so that rows which trade places are noticed."""
    return [(position + position // 5 + 1) % count for position in range(size)]


class SelfCheck:
    """Embeds each figure without batch mates, and judges everything else against those rows."""

    def __init__(self, name: str, scheduler: Scheduler, precision: str) -> None:
        self._name = name
        self._figures = figures()
        self._allowed = allowed_drift(precision)
        self.rows = np.concatenate([self._embed(scheduler, [index]) for index in range(len(self._figures))])
        # One a lane, so that each has run once. An accelerator would get them as one batch.
        drift = self._drift(scheduler, [0] * (1 if scheduler.accelerated else scheduler.lanes))
        if drift > self._allowed:
            raise ModelError(
                f"{name} gives another result each time it sees a crop (off by {drift:.1%}). "
                "Dropout left on is the usual cause: export the model in eval mode."
            )

    def batch_fault(self, scheduler: Scheduler) -> str:
        """What goes wrong in the batches of a scheduler that does not split them. Empty if nothing does."""
        for size in sorted({min(2, scheduler.sizes[-1]), *scheduler.sizes}):
            try:
                drift = self._drift(scheduler, scattered(size, len(self._figures)))
            except ModelError as error:
                return f"a batch of {size} fails ({without_remedy(error)})"
            if drift > self._allowed:
                return f"in a batch of {size}, a crop's row depends on its batch mates (off by {drift:.1%})"
        return ""

    def warn_if_useless(self, recipe: str) -> None:
        likeness = mean_cosine(self.rows)
        if likeness > COLLAPSED:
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
        rows, expected = self._embed(scheduler, order), self.rows[order]
        return float(relative_errors(rows, expected).max()) if rows.shape == expected.shape else float("inf")
