"""How closely two sets of embeddings of the same crops agree.

Single values are never compared: features near zero make a good export fail any element-wise tolerance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from reidrt.arrays import Rows
from reidrt.runtime.rows import LEAST_COSINE, cosines, mean_cosine, relative_errors, unit
from reidrt.runtime.selfcheck import COLLAPSED

_LEAST_MEAN_COSINE = 0.97
_MOST_FP32_ERROR = 0.005
_MOST_DISTANCE_ERROR = {"fp32": 0.02, "fp16": 0.05, "unknown": 0.05, "bf16": 0.1, "int8": 0.2}
_LEAST_NEIGHBOURS_KEPT = 0.9
_TIE = 0.1  # Neighbours this close, as a share of the mean distance, may trade places.


@dataclass(frozen=True)
class Parity:
    """A model's rows against a reference's.

    Attributes:
        precision: Whose limits were applied.
        relative_error: The worst row's distance from the reference's, over that one's length.
        distance_error: The mean change in the distances between crops, over their mean distance.
        neighbours_kept: The share of crops whose nearest neighbour is the same, or one that nearly tied.
        shortfalls: Each limit that was missed, in words.
    """

    precision: str
    crops: int
    mean_cosine: float
    worst_cosine: float
    relative_error: float
    distance_error: float
    neighbours_kept: float
    shortfalls: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.shortfalls


def coarser(*precisions: str) -> str:
    return min(precisions, key=LEAST_COSINE.__getitem__)


def compare(rows: Rows, expected: Rows, precision: str) -> Parity:
    """Both are finite, and of one shape with at least two rows."""
    agreement, error = cosines(rows, expected), float(relative_errors(rows, expected).max())
    mean, worst = float(agreement.mean()), float(agreement.min())
    ours, theirs = (1 - unit(values) @ unit(values).T for values in (rows, expected))
    others = ~np.eye(len(rows), dtype=bool)
    scale = max(float(theirs[others].mean()), 1e-9)
    moved = float(np.abs(ours - theirs)[others].mean()) / scale
    ours, theirs = np.where(others, ours, np.inf), np.where(others, theirs, np.inf)
    kept = float(np.mean(theirs[np.arange(len(rows)), ours.argmin(axis=1)] <= theirs.min(axis=1) + _TIE * scale))
    spread = mean_cosine(expected) <= COLLAPSED  # Otherwise the distances are rounding noise, and say nothing.
    limits = (
        (worst >= LEAST_COSINE[precision], f"the worst cosine is {worst:.5f}, below {LEAST_COSINE[precision]}"),
        (mean >= _LEAST_MEAN_COSINE, f"the mean cosine is {mean:.4f}, below {_LEAST_MEAN_COSINE}"),
        (precision != "fp32" or error <= _MOST_FP32_ERROR, f"a row is off by {error:.1%} of its length"),
        (not spread or moved <= _MOST_DISTANCE_ERROR[precision], f"distances between crops change by {moved:.0%}"),
        (not spread or kept >= _LEAST_NEIGHBOURS_KEPT, f"only {kept:.0%} of nearest neighbours are kept"),
    )
    return Parity(precision, len(rows), mean, worst, error, moved, kept, tuple(text for met, text in limits if not met))
