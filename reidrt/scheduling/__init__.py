"""What runs for each frame: the scheduler, its lanes, and what they ask of a back end."""

from reidrt.scheduling.cores import usable_cores
from reidrt.scheduling.embeddings import check_embeddings, filler, l2_normalize, seeded_embedding
from reidrt.scheduling.lane import Fetch, SingleLane
from reidrt.scheduling.protocol import GPU_BATCH, MAX_BATCH, BackendOptions, Placement, Runner, RunnerRequest
from reidrt.scheduling.protocol import MAX_BOXES_PER_CORE
from reidrt.scheduling.scheduler import CORES_ARE_TAKEN, Scheduler
