"""How closely two sets of embeddings of the same crops agree.

Single values are never compared: features near zero make a good export fail any element-wise tolerance.
"""

from dataclasses import dataclass

import numpy as np

from reidrt.arrays import Array, Embeddings
from reidrt.parity import tolerances
from reidrt.parity.tolerances import COLLAPSED_COSINE, MAX_DISTANCE_ERROR, MIN_COSINE, MIN_MEAN_COSINE
from reidrt.specs import Precision


@dataclass(frozen=True)
class Parity:
    """A model's rows against a reference's."""

    precision: Precision  # Whose limits were applied.
    crops: int
    mean_cosine: float
    worst_cosine: float
    relative_error: float  # The worst row's distance from the reference's, over that one's length.
    distance_error: float  # The mean change in the distances between crops, over their mean distance.
    neighbours_kept: float  # The share of crops whose nearest neighbour is the same, or one that nearly tied.
    shortfalls: tuple[str, ...]  # Each limit that was missed, in words.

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
    if precision == "fp32" and error > tolerances.MAX_FP32_ERROR:
        shortfalls.append(f"an embedding is off by {error:.1%} of its length")
    if mean_cosine(expected) <= COLLAPSED_COSINE:  # Otherwise the distances are rounding noise, and say nothing.
        if moved > MAX_DISTANCE_ERROR[precision]:
            shortfalls.append(f"distances between crops change by {moved:.0%}")
        if kept < tolerances.MIN_NEIGHBOURS_KEPT:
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
    kept = to_our_nearest <= theirs.min(axis=1) + tolerances.NEIGHBOUR_TIE * mean_distance
    return moved, float(kept.mean())


def are_usable(embeddings: Embeddings) -> bool:
    return bool(np.isfinite(embeddings).all() and embeddings.any(axis=1).all())


def unit_vectors(embeddings: Array) -> Array:
    """Scale rows to length 1, in float64. A zero row stays zero."""
    wide = embeddings.astype(np.float64)
    return np.asarray(wide / np.linalg.norm(wide, axis=1, keepdims=True).clip(1e-300))


def cosines(a: Array, b: Array) -> Array:
    """Return the cosine between row i of `a` and row i of `b`."""
    return np.asarray((unit_vectors(a) * unit_vectors(b)).sum(axis=1))


def relative_errors(embeddings: Array, expected: Array) -> Array:
    """Return how far each row is from the expected one, over that one's length."""
    wide = expected.astype(np.float64)
    return np.asarray(np.linalg.norm(embeddings - wide, axis=1) / np.linalg.norm(wide, axis=1).clip(1e-30))


def mean_cosine(embeddings: Array) -> float:
    """Average the cosine over all pairs of different rows."""
    return float((unit_vectors(embeddings) @ unit_vectors(embeddings).T)[np.triu_indices(len(embeddings), 1)].mean())
