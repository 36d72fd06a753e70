"""Observing every segment: from the cache where it can be, and else side by side, here or on a cluster."""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from reidrt import cache
from reidrt.arrays import Array
from reidrt.detection import Detector
from reidrt.errors import InputError, reason, warn, without_remedy
from reidrt.files import digest, stamp_of
from reidrt.footage import Segment, digest_of
from reidrt.libraries import TRACKERS
from reidrt.model import ReIDModel
from reidrt.scheduling import CORES_ARE_TAKEN, usable_cores
from reidrt.video.observations import Observations
from reidrt.video.observing import Observer, Workers

Spread: TypeAlias = Callable[[Callable[[ReIDModel, Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]
"""Calls a function with a model and each item on other machines, and yields each item's index with its result."""


class Read(NamedTuple):
    """What came of one segment. `stamp` is the file's as it was read, and `is_whole` false if it has grown since."""

    observations: Observations | None
    stamp: tuple[int, ...] | None = None
    fault: str | None = None
    is_whole: bool = True


class _Task(NamedTuple):
    """A segment to observe, as it was when it was hashed. Without a key, nothing is cached."""

    segment: int
    path: Path
    stamp: tuple[int, ...]
    digest: str
    key: cache.Key | None

    def __str__(self) -> str:
        return str(self.path)


class _Journal:
    """A task's detections so far. A file that has changed adds none, since they may be of other frames."""

    def __init__(self, task: _Task) -> None:
        self._task = task
        self._key = "detections", task.key
        records = map(np.frombuffer, cache.stored(self._key) if task.key else [])
        self._found = {(int(values[0]), int(values[1])): values[2:].reshape(-1, 5) for values in records}

    def get(self, key: tuple[int, int]) -> Array | None:
        return self._found.get(key)

    def put(self, key: tuple[int, int], detections: Array) -> None:
        if self._task.key and stamp_of(self._task.path) == self._task.stamp:
            with suppress(OSError):
                cache.store(self._key, np.append(key, detections).astype(float).tobytes(), append=True)


def read_segments(
    segments: Sequence[Segment],
    observer: Observer,
    model: ReIDModel,
    progress: Callable[[int, int], None],
    spread: Spread | None = None,
) -> list[Read]:
    """Observe the segments. `progress` is called on this thread, with the frames done and their total."""
    settings = None
    if isinstance(observer.detector, Detector):
        settings = observer.detector.fingerprint, observer.min_score, observer.frame_rate, model.digest
    results = [Read(None, fault=segment.fault) for segment in segments]
    tasks = []
    for index, segment in enumerate(segments):
        try:
            if segment.fault is None:
                stamp = stamp_of(segment.path) or (0,)
                content = digest_of(segment.path, stamp)
                task = _Task(index, segment.path.absolute(), stamp, content, settings and (content, *settings))
                if records := cache.stored(task.key) if task.key else []:
                    results[index] = _checked(task, Observations.from_bytes(records[0]))
                else:
                    tasks.append(task)
        except (OSError, InputError) as error:
            results[index] = _failed(segment.path, error)
    total = sum(segment.frames for segment in segments)
    done = total - sum(segments[task.segment].frames for task in tasks)
    positions = {}

    def report(index: int, position: int) -> None:
        positions[index] = min(position, segments[index].frames)
        progress(done + sum(positions.values()), total)

    progress(done, total)
    failure = None
    with ExitStack() as stack:
        if spread and tasks:
            outcomes = spread(partial(_observe_alone, observer), tasks)
        else:
            outcomes = _observe_here(tasks, observer, model, report, stack)
        for number, result in outcomes:
            task = tasks[number]
            results[task.segment] = result
            if task.key and result.observations and result.is_whole:
                try:
                    cache.store(task.key, result.observations.to_bytes())
                except OSError as error:
                    failure = error
            positions.pop(task.segment, None)
            done += segments[task.segment].frames
            progress(done + sum(positions.values()), total)
            cache.forget(("detections", task.key))
    if failure:
        warn(
            f"Cannot write to the cache {cache.folder()} ({reason(failure)}), so a later run starts again. "
            "Free some space, or set REIDRT_CACHE_DIR to a writable folder."
        )
    if tasks:
        cache.trim()
    return results


def _observe_here(
    tasks: list[_Task], observer: Observer, model: ReIDModel, report: Callable[[int, int], None], stack: ExitStack
) -> Iterator[tuple[int, Read]]:
    """Observe several segments at once. `stack` stops the threads."""
    cores = min(model.loaded.options.threads or usable_cores(), usable_cores())
    # A function of the user's gets the frames one by one and in order.
    detecting = observer.detector.info.threads if isinstance(observer.detector, Detector) else 1
    at_once = max(min(len(tasks), cores if isinstance(observer.detector, Detector) else 1, 16), 1)
    pool = stack.enter_context(ThreadPoolExecutor(detecting, "reidrt-detector"))
    readers = ThreadPoolExecutor(at_once, "reidrt-segment")
    stack.callback(readers.shutdown, cancel_futures=True)
    stop = threading.Event()
    stack.callback(stop.set)
    events: SimpleQueue[tuple[int, int | None]] = SimpleQueue()

    def observe(number: int) -> Read:
        def note(position: int) -> None:
            if stop.is_set():
                raise CancelledError
            events.put((number, position))

        # While each core has a segment, sharing one's work only costs. The last ones get help, as cores fall idle.
        CORES_ARE_TAKEN.set(at_once == cores and len(tasks) - number > at_once // 2)
        helpers = () if CORES_ARE_TAKEN.get() else (pool, detecting // at_once + 1, min(cores // at_once + 1, 8))
        try:
            return _observed(observer, tasks[number], Workers(model, note, *helpers))
        finally:
            events.put((number, None))
            # glibc keeps the memory of freed frames for each thread, where the next segment's threads cannot use it.
            if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
                trim(0)

    futures = [readers.submit(observe, number) for number in range(len(tasks))]
    if futures:
        TRACKERS.load()  # This takes most of a second. Left to the first reader that finds someone, it would stop all.
    for _ in futures:
        while (event := events.get())[1] is not None:
            report(tasks[event[0]].segment, event[1] or 0)
        yield event[0], futures[event[0]].result()


def _observe_alone(observer: Observer, model: ReIDModel, task: _Task) -> Read:
    """Observe a segment on a worker. Its machine may give the file another stamp, so the digest decides."""
    stamp = stamp_of(task.path)
    if stamp is None:
        raise InputError(f"A worker cannot see {task.path}. Put it on storage that all nodes share.")
    if digest(task.path, task.stamp[0]) != task.digest:
        return _changed(task.path)
    result = _observed(observer, task._replace(stamp=(task.stamp[0], *stamp[1:])), Workers(model))
    cache.forget(("detections", task.key))
    return result._replace(stamp=task.stamp)


def _observed(observer: Observer, task: _Task, workers: Workers) -> Read:
    try:
        return _checked(task, observer.observe(task.path, _Journal(task), workers))
    except InputError as error:
        if str(task.path) not in str(error):  # It is about the detector.
            raise
        return _failed(task.path, error)


def _checked(task: _Task, observations: Observations) -> Read:
    """Accept observations only if the file is as it was when it was hashed, or has just grown."""
    stamp = stamp_of(task.path)
    if stamp == task.stamp:
        return Read(observations, stamp)
    with suppress(OSError):
        if stamp and digest(task.path, task.stamp[0]) == task.digest:
            return Read(observations, stamp, is_whole=False)
    return _changed(task.path)


def _changed(path: Path) -> Read:
    return Read(None, fault=f"{path} changed while it was being read")


def _failed(path: Path, error: Exception) -> Read:
    fault = without_remedy(error) if isinstance(error, InputError) else f"Cannot read {path}: {reason(error)}"
    return Read(None, fault=fault)
