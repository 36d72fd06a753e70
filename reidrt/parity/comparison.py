"""How closely two sets of embeddings of the same crops agree.

Single values are never compared: features near zero make a good export fail any element-wise tolerance.
"""

from dataclasses import dataclass

import numpy as np

from reidrt.arrays import Embeddings
from reidrt.parity.similarity import cosines, mean_cosine, relative_errors, unit_vectors
from reidrt.parity.tolerances import (
    COLLAPSED_COSINE,
    MAX_DISTANCE_ERROR,
    MAX_FP32_ERROR,
    MIN_COSINE,
    MIN_MEAN_COSINE,
    MIN_NEIGHBOURS_KEPT,
    NEIGHBOUR_TIE,
)
from reidrt.specs import Precision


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

    precision: Precision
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


def compare(embeddings: Embeddings, expected: Embeddings, precision: Precision) -> Parity:
    """Hold rows to a reference's under one precision's limits. Both are finite, alike in shape, and not single."""
    agreement = cosines(embeddings, expected)
    mean = float(agreement.mean())
    worst = float(agreement.min())
    error = float(relative_errors(embeddings, expected).max())
    moved, kept = _distance_changes(embeddings, expected)
    shortfalls = []
    if worst < MIN_COSINE[precision]:
        shortfalls.append(f"the worst cosine is {worst:.5f}, below {MIN_COSINE[precision]}")
    if mean < MIN_MEAN_COSINE:
        shortfalls.append(f"the mean cosine is {mean:.4f}, below {MIN_MEAN_COSINE}")
    if precision == "fp32" and error > MAX_FP32_ERROR:
        shortfalls.append(f"an embedding is off by {error:.1%} of its length")
    if mean_cosine(expected) <= COLLAPSED_COSINE:  # Otherwise the distances are rounding noise, and say nothing.
        if moved > MAX_DISTANCE_ERROR[precision]:
            shortfalls.append(f"distances between crops change by {moved:.0%}")
        if kept < MIN_NEIGHBOURS_KEPT:
            shortfalls.append(f"only {kept:.0%} of nearest neighbours are kept")
    return Parity(precision, len(embeddings), mean, worst, error, moved, kept, tuple(shortfalls))


def _distance_changes(embeddings: Embeddings, expected: Embeddings) -> tuple[float, float]:
    """Measure how far the distances between crops move, and the share of crops that keep their nearest neighbour."""
    ours = 1 - unit_vectors(embeddings) @ unit_vectors(embeddings).T
    theirs = 1 - unit_vectors(expected) @ unit_vectors(expected).T
    others = ~np.eye(len(embeddings), dtype=bool)
    mean_distance = max(float(theirs[others].mean()), 1e-9)
    moved = float(np.abs(ours - theirs)[others].mean()) / mean_distance
    np.fill_diagonal(ours, np.inf)
    np.fill_diagonal(theirs, np.inf)
    to_our_nearest = theirs[np.arange(len(embeddings)), ours.argmin(axis=1)]
    kept = to_our_nearest <= theirs.min(axis=1) + NEIGHBOUR_TIE * mean_distance
    return moved, float(kept.mean())
