"""Measures of how alike two sets of embeddings are."""

from __future__ import annotations

import numpy as np

from reidrt.arrays import Array, Rows


def rows_are_usable(rows: Rows) -> bool:
    return bool(np.isfinite(rows).all() and rows.any(axis=1).all())


def unit_rows(rows: Array) -> Array:
    """Scale rows to length 1, in float64. A zero row stays zero."""
    wide = rows.astype(np.float64)
    return np.asarray(wide / np.linalg.norm(wide, axis=1, keepdims=True).clip(1e-300))


def cosines(a: Array, b: Array) -> Array:
    """Return the cosine between row i of `a` and row i of `b`."""
    return np.asarray((unit_rows(a) * unit_rows(b)).sum(axis=1))


def relative_errors(rows: Array, expected: Array) -> Array:
    """Return how far each row is from the expected one, over that one's length."""
    wide = expected.astype(np.float64)
    return np.asarray(np.linalg.norm(rows - wide, axis=1) / np.linalg.norm(wide, axis=1).clip(1e-30))


def mean_cosine(rows: Array) -> float:
    """Average the cosine over all pairs of different rows."""
    return float((unit_rows(rows) @ unit_rows(rows).T)[np.triu_indices(len(rows), 1)].mean())
