"""Distances between embeddings."""

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Array, Embeddings, Mask, as_numbers
from reidrt.errors import InputError, check_choice, listing

METRICS = ("cosine", "euclidean")

_BLOCK_CELLS = 1 << 22  # Bounds the float64 work space.


def distances(
    a: ArrayLike,
    b: ArrayLike,
    *,
    metric: str = "cosine",
    valid_a: ArrayLike | None = None,
    valid_b: ArrayLike | None = None,
) -> Embeddings:
    """Return the (N, M) float32 distances from each row of `a` to each row of `b`.

    >>> rows, valid = model.embed_boxes(frame, boxes, return_valid=True)
    >>> distances(rows, known, valid_a=valid)

    Args:
        metric: "cosine" is 1 - cosine similarity, from 0 to 2, and rows need not be unit length.
            "euclidean" takes the rows as they are.
        valid_a, valid_b: Masks from `return_valid=True`. An invalid row's distances are NaN, meaning
            "no evidence" rather than "someone else".
    """
    check_choice("metric", metric, METRICS)
    left, left_valid = _checked(a, valid_a, "a", metric)
    right, right_valid = _checked(b, valid_b, "b", metric)
    result = np.empty((len(left), len(right)), np.float32)
    if not result.size:
        return result
    if left.shape[1] != right.shape[1]:
        raise InputError(f"Rows of a hold {left.shape[1]} values and rows of b hold {right.shape[1]}. Use one model.")
    # In float64, because the Euclidean form below cancels to noise in float32 for rows that are close.
    right_squares = np.einsum("ij,ij->i", right, right)
    step = max(1, _BLOCK_CELLS // len(right))
    for start in range(0, len(left), step):
        block = left[start : start + step]
        products = block @ right.T
        if metric == "cosine":
            result[start : start + step] = (1 - products).clip(0, 2)
        else:
            squares = np.einsum("ij,ij->i", block, block)[:, None] + right_squares - 2 * products
            result[start : start + step] = np.sqrt(squares.clip(0))
    result[~left_valid] = np.nan
    result[:, ~right_valid] = np.nan
    return result


def _checked(values: ArrayLike, valid: ArrayLike | None, name: str, metric: str) -> tuple[Array, Mask]:
    """Return float64 rows, unit length for the cosine, with harmless values in the invalid ones."""
    given, mask, lengths = measured_rows(values, valid, name, f"valid_{name}", metric)
    rows = given.astype(np.float64)
    rows[~mask] = 1
    if metric == "cosine":
        rows /= lengths[:, None]
    return rows, mask


def measured_rows(
    values: ArrayLike, valid: ArrayLike | None, name: str, mask_name: str, metric: str = "cosine"
) -> tuple[Array, Mask, Array]:
    """Return a user's embeddings, uncopied, with their mask and their lengths.

    An invalid row's length is given as 1.
    """
    rows = as_numbers(values, name)
    if rows.ndim == 1:
        rows = rows.reshape(min(1, rows.size), rows.size)
    if rows.ndim != 2:
        raise InputError(f"{name} has shape {rows.shape}. Pass (N, D) embeddings or one (D,) embedding.")
    mask = np.ones(len(rows), bool) if valid is None else np.atleast_1d(valid)
    if mask.shape != (len(rows),) or (mask.size and mask.dtype != bool):
        raise InputError(
            f"{mask_name} must be {len(rows)} booleans, one a row of {name}; got {mask.dtype} of shape {mask.shape}."
        )
    mask = mask.astype(bool)
    lengths = np.where(mask, np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64, casting="same_kind")), 1)
    unusable = ~np.isfinite(lengths) | ((lengths == 0) & (metric == "cosine"))
    if unusable.any():
        raise InputError(
            f"Row {listing(np.flatnonzero(unusable))} of {name} is non-finite or all zero, so it has no {metric} "
            f"distance. Mark such rows False in {mask_name}."
        )
    return rows, mask, lengths
