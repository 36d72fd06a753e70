"""How many cores this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Return the CPUs in the process's affinity mask, cut down to its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota() or cores)


def _quota() -> int | None:
    """Return the tightest quota of the process's own group and those above it, such as systemd's CPUQuota."""
    groups = [PurePosixPath("/")]
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="surrogateescape").splitlines():
            own = PurePosixPath(line.split(":", 2)[-1])
            groups += [own, *own.parents]
    quotas = (_quota_of(str(group).lstrip("/")) for group in set(groups))
    return min(filter(None, quotas), default=None)


def _quota_of(group: str) -> int | None:
    version_2 = [_CGROUP / group / "cpu.max"]
    version_1 = [_CGROUP / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    for files in (version_2, version_1):
        try:
            quota, period = (int(word) for file in files for word in file.read_text().split())
        except (OSError, ValueError):  # No such controller, or the quota is "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None
