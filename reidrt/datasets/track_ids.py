"""Track ids as trackers give them."""

from __future__ import annotations

import math

import numpy as np

from reidrt.errors import InputError

_UNTRACKED = 2**64 - 1  # DeepStream's


def track_key(value: object) -> int | str | None:
    """Return a track id as a whole number or as text, or None for a box that has no track."""
    if isinstance(value, str):
        return str(value) or None
    if value is None or (isinstance(value, (float, np.floating)) and math.isnan(value)):
        return None
    if isinstance(value, (int, np.integer)) or (isinstance(value, (float, np.floating)) and float(value).is_integer()):
        return None if value < 0 or int(value) == _UNTRACKED else int(value)
    raise InputError(f"Track ids must be whole numbers or text, and {value!r} is neither.")
