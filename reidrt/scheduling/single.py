"""One lane with no thread of its own, for the few images of a proof or a check."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from reidrt.arrays import Array
from reidrt.scheduling.lane import Fetch, batch_rules, open_lanes
from reidrt.scheduling.protocol import MakeRunners, Placement, RunnerRequest


class SingleLane:
    """Runs images as a Scheduler does, in whole batches, one after the other."""

    def __init__(self, make_runners: MakeRunners, placement: Placement, request: RunnerRequest) -> None:
        self.sizes = [rule.maximum or rule.minimum for rule in batch_rules(placement, request.batch)]
        with ExitStack() as owned:
            (self._lane,) = open_lanes(make_runners, placement, request, owned)
            # A run may select a GPU for its thread, which must not be the host's.
            self._map = owned.enter_context(ThreadPoolExecutor(1)).map if placement.accelerated else map
            self.close = owned.pop_all().close

    def run(self, fetch: Fetch, count: int) -> list[Array]:
        """Return each output for images 0 to `count` - 1."""
        size = self.sizes[-1]
        chunks = [range(start, min(start + size, count)) for start in range(0, count, size)]
        results = self._map(lambda chunk: self._lane.run(fetch, chunk), chunks)
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]
