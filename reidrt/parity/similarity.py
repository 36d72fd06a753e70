"""Measures of how alike two sets of embeddings are."""

import numpy as np

from reidrt.arrays import Array, Embeddings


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
