"""What runs for each frame: the scheduler, its lanes, and what they ask of a back end."""

from reidrt.runtime.cores import usable_cores
from reidrt.runtime.lane import Fetch
from reidrt.runtime.protocol import GPU_BATCH, MAX_BATCH, Runner, RunnerFactory
from reidrt.runtime.rows import filler, finish, seeded_row
from reidrt.runtime.scheduler import Scheduler

__all__ = [
    "GPU_BATCH",
    "MAX_BATCH",
    "Fetch",
    "Runner",
    "RunnerFactory",
    "Scheduler",
    "filler",
    "finish",
    "seeded_row",
    "usable_cores",
]
