"""How many cores this process may use."""

from __future__ import annotations

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return the CPUs in the process's affinity mask, cut down to its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota() or cores)


def _quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        try:
            quota, period = (int(word) for file in files for word in (_CGROUP / file).read_text().split())
        except (OSError, ValueError):  # No such controller, or the quota is "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None
