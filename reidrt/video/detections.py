"""Running the detector on about ten frames per second of a video, and keeping what it finds for the next run."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from reidrt import cache
from reidrt.arrays import Array, Pixels
from reidrt.detection import Detector
from reidrt.files import digest
from reidrt.footage import Video
from reidrt.video.cameras import Camera

MAX_INTERVAL = 0.105
"""The most seconds between two frames that the detector sees, unless the video itself has fewer."""


class Sample(NamedTuple):
    """One frame's detections. The last sample of a video has none, and the position and time of its end.

    `undecodable` is the number of frames that were passed over in the whole video. Only the last sample has it.
    """

    position: int
    time: float
    boxes: Array | None
    undecodable: int = 0


def detect(
    camera: Camera, detector: Detector, frame_rate: float | None, threads: int, progress: Callable[[int], None]
) -> Generator[Sample]:
    """Yield a video's samples: those of an earlier run first, and then new ones. `progress` gets the frames done."""
    key = "detections", digest(camera.path), detector.fingerprint, frame_rate, MAX_INTERVAL
    with cache.journal(key) as journal:
        done = -1
        for sample in _replayed(journal):
            yield sample
            if sample.boxes is None:
                return
            done = sample.position
        progress(done + 1)
        find = partial(detector, pixel_aspect=float(camera.pixel_aspect))
        with closing(Video(camera.path, skips_damage=True)) as video:
            for sample in _detected(video, find, frame_rate, threads, done):
                boxes = None if sample.boxes is None else sample.boxes.tolist()
                journal.write(json.dumps(sample._replace(boxes=boxes)).encode() + b"\n")
                journal.flush()
                progress(sample.position)
                yield sample


def _replayed(journal: BinaryIO) -> Iterator[Sample]:
    """Read the samples that are whole, and cut off what a stopped run left after them."""
    end = 0
    with suppress(ValueError, TypeError):
        while (line := journal.readline()).endswith(b"\n"):
            position, time, boxes, undecodable = json.loads(line)
            boxes = None if boxes is None else np.reshape(boxes, (-1, 5))
            sample = Sample(int(position), float(time), boxes, int(undecodable))
            end += len(line)
            yield sample
    journal.seek(end)
    journal.truncate()


def _detected(
    video: Video, find: Callable[[Pixels], Array], frame_rate: float | None, threads: int, done: int
) -> Iterator[Sample]:
    """Decode on this thread and detect on the others, for the frames after position `done`."""
    pending: deque[tuple[int, float, Future[Array]]] = deque()

    def oldest() -> Sample:
        position, time, found = pending.popleft()
        return Sample(position, time, found.result().round(3))

    sampled_at = -np.inf
    position = 0
    previous = step = 0.0
    with ThreadPoolExecutor(threads, "reidrt-detector") as pool:
        for position, own_time in enumerate(video.times()):
            time = position / frame_rate if frame_rate else own_time
            step = time - previous
            previous = time
            if time + step - sampled_at > MAX_INTERVAL:  # The next frame would be too late.
                sampled_at = time
                if position > done:
                    pending.append((position, time, pool.submit(find, video.frame(position))))
            if len(pending) > 2 * threads:
                yield oldest()
        while pending:
            yield oldest()
    yield Sample(position + 1, previous + (step or MAX_INTERVAL), None, video.undecodable)
