"""Chunking any number of crops, from any number of threads, over one lane per core.

A small network stays in a core's cache and splits badly over threads, so single-threaded lanes beat one
large batch. Each lane has a thread for life, because runtimes keep state per thread. These are daemon
threads and not a ThreadPoolExecutor, which refuses work as soon as the main thread returns, even while
the host's camera threads run on.

An accelerator wants few, large batches. There the lanes only prepare crops side by side, and take turns on it.

A caller takes no lock, since Ctrl-C can strike inside a `with` statement and leave its lock held for good.
"""

import itertools
import math
import os
import threading
import time
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import ReIDError
from reidrt.images import Boxes
from reidrt.scheduling.lane import Fetch, Lane, batch_rules, open_lanes
from reidrt.scheduling.protocol import MAX_BOXES_PER_CORE, MakeRunners, Placement, RunnerRequest

# A small network's layers are too short to share among many threads. The value is a guess above 2 cores.
_MAX_THREADS_PER_CROP = 4
_MAX_EXIT_SECONDS = 60

CORES_ARE_TAKEN = ContextVar("CORES_ARE_TAKEN", default=False)
"""Set by a thread that keeps all cores busy with others. Threads that share an image would wait for each other."""

# What a forked child inherited. Freeing it there would wait for threads that only the parent has.
_inherited: list[object] = []


class _Job:
    """One call's chunks. It stands in the queue once for each lane that may help; each such entry is a ticket."""

    def __init__(self, fetch: Fetch, chunks: list[range], tickets: int) -> None:
        self._fetch = fetch
        self._tickets = tickets
        self._retired = itertools.count(1)
        self._chunks = iter(chunks)
        self._results: dict[int, list[Array]] = {}
        self.error: BaseException | None = None
        self.finished: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, Ctrl-C cannot leave it locked.

    def run_chunk(self, lane: Lane, chunk: range) -> None:
        self._results[chunk.start] = lane.run(self._fetch, chunk)

    def outputs(self) -> list[Array]:
        if len(self._results) == 1:
            return self._results[0]
        in_order = (self._results[start] for start in sorted(self._results))
        return [np.concatenate(parts) for parts in zip(*in_order, strict=True)]

    def advance(self, lane: Lane) -> bool:
        """Run the next chunk. With none left, retire a ticket and return False."""
        chunk = next(self._chunks, None)
        if chunk is None:
            if next(self._retired) == self._tickets:
                self.finished.put(None)
            return False
        try:
            self.run_chunk(lane, chunk)
        except BaseException as error:  # The caller raises it, and the lane lives on.
            self.error = self.error or error
            self.cancel()
        return True

    def cancel(self) -> None:
        self._chunks = iter([])


def _serve(lane: Lane, queue: SimpleQueue[_Job | None]) -> None:
    while job := queue.get():
        if job.advance(lane):
            queue.put(job)  # To the back after each chunk, so a long call cannot starve a short one.
        del job  # Let go of the caller's frame while idle.


class Scheduler:
    """Runs images on `request.count` lanes, in batches that obey `request.batch`, whose maximum must be set."""

    def __init__(self, make_runners: MakeRunners, placement: Placement, request: RunnerRequest) -> None:
        self.batch = request.batch
        self.lanes = lanes = request.count
        self.accelerated = placement.accelerated
        self.sizes = [rule.maximum or rule.minimum for rule in batch_rules(placement, request.batch)]
        """The largest batch of each of a lane's runners."""
        self._name = placement.network.name
        with ExitStack() as owned:
            callers_lanes = 1 if placement.runs_on_caller_thread and not self.accelerated else 0
            self._lanes = open_lanes(make_runners, placement, replace(request, count=lanes + callers_lanes), owned)
            # A chunk with nothing to run beside it gets several cores, on the caller's thread.
            has_wide_lane = lanes > 1 and placement.splits_images and not self.accelerated
            wide = replace(request, count=1, threads=min(lanes, _MAX_THREADS_PER_CROP), cores=lanes)
            self._wide = open_lanes(make_runners, placement, wide, owned) if has_wide_lane else []
            held = owned.pop_all()
        preprocess = request.preprocess
        cuts_boxes = placement.cuts_boxes and preprocess.resize == "linear" and not preprocess.letterbox
        self._box_lane = (self._wide or self._lanes)[-1] if cuts_boxes else None
        self._calls: set[object] = set()
        self._is_exiting = False
        self._closed = False
        self._process = os.getpid()
        self._queue: SimpleQueue[_Job | None] = SimpleQueue()
        make_thread = partial(threading.Thread, target=_serve, name="reidrt-lane", daemon=True)
        threads = [make_thread(args=(lane, self._queue)) for lane in self._lanes[:lanes]]
        self._to_stop = [(threads, held)]  # Whoever takes this out stops them.
        for thread in threads:
            thread.start()

    def run(self, fetch: Fetch, count: int, boxes: Boxes | None = None) -> list[Array]:
        """Return each output for images 0 to `count` - 1, of which there is at least one.

        Where they are plain boxes of one frame, `boxes` says so. They may then be one call of one runner.
        """
        call = object()
        try:
            self._calls.add(call)  # Before the check, so that `close` sees either this call or no use of the lanes.
            self.check_usable()
            # Other callers would use the idle lanes, so only a call that is alone takes the wide one.
            # No two running calls can both have been alone, which also keeps the wide lane to one thread.
            is_alone = len(self._calls) == 1 and not CORES_ARE_TAKEN.get()
            if boxes and is_alone and self._box_lane and count <= MAX_BOXES_PER_CORE * self.lanes:
                return [self._box_lane.run_boxes(boxes)]
            return self._run(fetch, count, is_alone)
        finally:
            self._calls.discard(call)  # One step, which is right wherever Ctrl-C has struck.
            if self._closed and not self._is_exiting:  # At exit, the main thread does it.
                self._stop_if_due()

    def _run(self, fetch: Fetch, count: int, is_alone: bool) -> list[Array]:
        """Share the crops out among the lanes, and run a leftover one on the wide lane."""
        smallest = range(0, count, self.batch.minimum)
        has_leftover = is_alone and bool(self._wide) and len(smallest) % self.lanes == 1
        leftover = range(smallest[-1] if has_leftover else count, count)
        shared = self._chunks(leftover.start)
        tickets = min(self.lanes, len(shared))
        job = _Job(fetch, shared, tickets)
        if tickets:
            try:
                for _ in range(tickets - 1):
                    self._queue.put(job)
                if not self._work_as_lane(job):
                    self._queue.put(job)
                job.finished.get()
            finally:
                job.cancel()  # After Ctrl-C, the lanes drop what is left.
            if job.error:
                raise job.error
        if leftover:
            job.run_chunk(self._wide[0], leftover)
        return job.outputs()

    def _work_as_lane(self, job: _Job) -> bool:
        """Use the last ticket on the caller's thread while no other call runs, which saves waking a thread twice."""
        while len(self._lanes) > self.lanes and len(self._calls) == 1:
            if not job.advance(self._lanes[-1]):
                return True
        return False

    def _chunks(self, count: int) -> list[range]:
        """Cut crops into batches. On a CPU they shrink towards the end, so that the lanes finish together."""
        chunks = []
        start = 0
        shares = 1 if self.accelerated else self.lanes
        while start < count:
            size = self.batch.limit(math.ceil((count - start) / shares))
            chunks.append(range(start, min(start + size, count)))
            start += size
        return chunks

    @property
    def is_usable(self) -> bool:
        return self._process == os.getpid() and not self._closed

    def check_usable(self) -> None:
        if self._process != os.getpid():
            raise ReIDError(
                f"{self._name} was loaded before this process forked, and its threads stayed in the parent. "
                "Load it in the child, pass it there by pickling, or use the 'spawn' start method."
            )
        if self._is_exiting and threading.current_thread().daemon:
            raise SystemExit  # It ends the thread without a word.
        if self._closed:
            raise ReIDError(f"{self._name} has been closed. Load it again.")

    def seconds(self) -> tuple[float, float]:
        """Return the time that all cores have spent so far in preparing crops, and in the network."""
        lanes = self._lanes + self._wide
        return sum(lane.preparing_seconds for lane in lanes), sum(lane.running_seconds for lane in lanes)

    def close(self) -> None:
        """Refuse new calls. The last running call, or else this one, stops the threads and frees the runners."""
        if self._process != os.getpid():
            _inherited.append(self)
            return
        main = threading.main_thread()
        self._is_exiting = threading.current_thread() is main and not main.is_alive()
        self._closed = True
        # A daemon thread that is still inside a runtime when Python ends aborts the process.
        deadline = time.monotonic() + _MAX_EXIT_SECONDS
        while self._is_exiting and self._calls and time.monotonic() < deadline:
            time.sleep(0.005)
        self._stop_if_due()

    def _stop_if_due(self) -> None:
        if self._calls:
            return
        try:
            threads, owned = self._to_stop.pop()
        except IndexError:
            return
        for _ in threads:
            self._queue.put(None)
        if threading.current_thread() not in threads:  # The collector can run on a lane's thread.
            for thread in threads:
                thread.join()
        owned.close()
