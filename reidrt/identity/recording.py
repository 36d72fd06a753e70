"""From recorded footage and a tracker's results to tracklets with their crops embedded."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError, warn
from reidrt.files import user_path
from reidrt.footage import Footage, OutageWatch, Video, open_footage
from reidrt.identity.tracklets import DEFAULT_FRAME_SECONDS, TrackCutter, Tracklet
from reidrt.model import ReIDModel
from reidrt.retrieval import embed_each_frame
from reidrt.tables import Detections, TableOptions, read_tracks, tracked_frames


class Source(NamedTuple):
    footage: Footage
    tracks: Detections


class Recording(NamedTuple):
    """One camera's tracklets. `owners` gives each row of the tracks its tracklet's position, or -1."""

    tracklets: list[Tracklet]
    owners: Array
    embedded: int
    has_times: bool


def open_source(pair: Any, reading: TableOptions | None) -> Source:
    if not (isinstance(pair, (tuple, list)) and len(pair) == 2 and isinstance(pair[0], (str, os.PathLike))):
        raise InputError("Each camera needs the path of its video or frames, and its tracks.")
    tracks = read_tracks(pair[1], reading)
    return Source(open_footage(user_path(pair[0]), tracks), tracks)


def read_recording(
    model: ReIDModel, camera: Hashable, source: Source, frame_rate: float | None, progress: Callable[[int], None]
) -> Recording:
    """Cut and embed in one pass over the footage. `progress` gets the number of boxes done."""
    footage, tracks = source
    timed = footage if frame_rate is None and isinstance(footage, Video) and footage.has_times() else None
    frame_seconds = 1 / frame_rate if frame_rate else DEFAULT_FRAME_SECONDS
    positions: dict[Tracklet, int] = {}
    owners = np.full(len(tracks.ids), -1)
    waiting: deque[tuple[list[tuple[Tracklet, float]], int]] = deque()  # Each frame's crops, and the boxes up to it.

    def boxes_to_embed() -> Iterator[tuple[int, Array]]:
        cutter = TrackCutter(camera)
        outages = OutageWatch()
        boxes_done = 0
        for position, rows in tracked_frames(tracks):
            time = timed.time(position) if timed else position * frame_seconds
            if cutter.in_view and outages.is_outage(time - cutter.time):
                cutter.reset()
            boxes = tracks.boxes[rows]
            tracklets, seconds = cutter.advance(position + tracks.first_frame, time, boxes, tracks.ids[rows].tolist())
            owners[rows] = [positions.setdefault(tracklet, len(positions)) for tracklet in tracklets]
            boxes_done += len(rows)
            if picks := np.flatnonzero(seconds).tolist():
                waiting.append(([(tracklets[pick], seconds[pick]) for pick in picks], boxes_done))
                yield position, boxes[picks]

    embedded = 0
    with closing(footage):
        for found in embed_each_frame(model, footage, boxes_to_embed()):
            crops, boxes_done = waiting.popleft()
            for problem in found.problems:
                warn(f"{problem}. It is left out.")
            for (tracklet, seconds), embedding in compress(zip(crops, found.embeddings, strict=True), found.valid):
                tracklet.add_crop(embedding, seconds)
                embedded += 1
            progress(boxes_done)
    return Recording(list(positions), owners, embedded, bool(timed or frame_rate))
