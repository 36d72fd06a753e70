"""Array types that the whole package shares."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reidrt.errors import InputError, reason

Array: TypeAlias = NDArray[Any]
Pixels: TypeAlias = NDArray[np.uint8]
Rows: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]


def as_numbers(value: object, what: str) -> Array:
    """View anything array-like as an array of real numbers, without copying an array."""
    try:
        array = np.asarray(value)
    except Exception as error:  # Ragged lists, tensors on a GPU, and whatever `__array__` raises.
        raise InputError(f"Cannot read {what} as an array of numbers: {reason(error)}.") from error
    if array.dtype.kind not in "uif":
        raise InputError(f"Expected an array of numbers for {what}, got {type(value).__name__} ({array.dtype}).")
    return array
