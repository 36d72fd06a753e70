"""Telling a difference in speed from noise."""

import math
from collections.abc import Sequence

import numpy as np

_MIN_LEAD = 1.05


def is_tie(lead: float, first_times: Sequence[float], second_times: Sequence[float]) -> bool:
    """Tell whether a ratio of speeds is within 5% of 1, or within three standard errors of its turns' ratios."""
    turns = np.log(np.divide(first_times, second_times))
    noise = 3 * turns.std(ddof=1) / math.sqrt(len(turns))
    return bool(abs(math.log(lead)) <= max(math.log(_MIN_LEAD), noise))
