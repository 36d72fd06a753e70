"""From recorded footage and a tracker's results to tracklets with their crops embedded."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reidrt.arrays import Array
from reidrt.errors import InputError, warn
from reidrt.files import user_path
from reidrt.footage import Footage, Video, open_footage
from reidrt.identity.tracklets import DEFAULT_FRAME_SECONDS, OutageWatch, TrackCutter, Tracklet
from reidrt.model import ReIDModel
from reidrt.retrieval import embed_each_frame
from reidrt.tables import Detections, TableOptions, as_detections

_STRIDE_WINDOW = 21


class Source(NamedTuple):
    """`start` is the time of the footage's first frame."""

    footage: Footage
    tracks: Detections
    start: float = 0.0


class Recording(NamedTuple):
    """One camera's tracklets. `owners` gives each row of the tracks its tracklet's position, or -1."""

    tracklets: list[Tracklet]
    owners: Array
    embedded: int
    has_times: bool


class _Crops(NamedTuple):
    """The boxes of one frame that are to be embedded, and how many boxes have been passed up to it."""

    tracklets: list[Tracklet]
    seconds: list[float]
    boxes_done: int


def open_source(pair: Any, reading: TableOptions | None) -> Source:
    if not (isinstance(pair, (tuple, list)) and len(pair) == 2 and isinstance(pair[0], (str, os.PathLike))):
        raise InputError("Each camera needs the path of its video or frames, and its tracks.")
    tracks = as_detections(pair[1], reading, as_tracks=True)
    _check_ids(tracks)
    _check_boxes(tracks)
    return Source(open_footage(user_path(pair[0]), tracks), tracks)


def read_recording(
    model: ReIDModel, camera: Hashable, source: Source, frame_rate: float | None, progress: Callable[[int], None]
) -> Recording:
    """Cut and embed in one pass over the footage. `progress` gets the number of boxes done."""
    footage, tracks, start = source
    timed = footage if frame_rate is None and isinstance(footage, Video) and footage.has_times() else None
    frame_seconds = 1 / frame_rate if frame_rate else DEFAULT_FRAME_SECONDS
    positions: dict[Tracklet, int] = {}
    owners = np.full(len(tracks.ids), -1)
    waiting: deque[_Crops] = deque()

    def boxes_to_embed() -> Iterator[tuple[int, Array]]:
        cutter = TrackCutter(camera)
        outages = OutageWatch()
        boxes_done = 0
        for position, rows in tracked_frames(tracks):
            time = start + (timed.time(position) if timed else position * frame_seconds)
            if cutter.has_anyone_in_view and outages.is_outage(time - cutter.time):
                cutter.reset()
            boxes = tracks.boxes[rows]
            tracklets, seconds = cutter.advance(position + tracks.first_frame, time, boxes, tracks.ids[rows].tolist())
            owners[rows] = [positions.setdefault(tracklet, len(positions)) for tracklet in tracklets]
            boxes_done += len(rows)
            if picks := np.flatnonzero(seconds).tolist():
                waiting.append(_Crops([tracklets[i] for i in picks], [seconds[i] for i in picks], boxes_done))
                yield position, boxes[picks]

    embedded = 0
    try:
        for found in embed_each_frame(model, footage, boxes_to_embed()):
            crops = waiting.popleft()
            for problem in found.problems:
                warn(f"{problem}. It is left out.")
            for index in np.flatnonzero(found.valid).tolist():
                crops.tracklets[index].add_crop(found.embeddings[index], crops.seconds[index])
                embedded += 1
            progress(crops.boxes_done)
    finally:
        footage.close()
    return Recording(list(positions), owners, embedded, bool(timed or frame_rate))


def tracked_frames(tracks: Detections) -> Iterator[tuple[int, Array]]:
    """Yield each frame that has tracks with its rows, and after the last of a run the frame on which nobody was found.

    A tracker may have skipped frames, evenly or not. The steps over which an id goes on show its stride there. A much
    longer step means that it ran and saw nobody.
    """
    frames = [(position, rows[tracks.ids[rows] >= 0]) for position, rows in tracks.by_frame()]
    frames = [(position, rows) for position, rows in frames if len(rows)]
    order = np.lexsort((tracks.frames, tracks.ids))
    goes_on = (np.diff(tracks.ids[order]) == 0) & (tracks.ids[order[1:]] >= 0)
    positions = np.array([position for position, _ in frames], int)
    steps = np.diff(positions)
    index_of = np.searchsorted(positions, tracks.frames[order] - tracks.first_frame)
    bridged = np.unique(index_of[:-1][goes_on & (np.diff(index_of) == 1)])
    strides = np.ones(len(frames), int)
    if len(bridged):
        windows = sliding_window_view(np.pad(steps[bridged], _STRIDE_WINDOW // 2, "symmetric"), _STRIDE_WINDOW)
        usual = np.percentile(windows, 70, axis=1, method="lower")
        strides = usual[np.searchsorted(bridged, np.arange(len(frames))).clip(max=len(bridged) - 1)]
    for index, (position, rows) in enumerate(frames):
        yield position, rows
        if index == len(steps) or steps[index] > 1.5 * strides[index]:
            yield position + int(strides[index]), rows[:0]


def _check_ids(tracks: Detections) -> None:
    name = tracks.name
    has_id = tracks.ids >= 0
    if len(has_id) and not has_id.any() and not tracks.others:
        raise InputError(
            f"No row of {name} has an id, so these are detections. Run a tracker on them first. "
            "If a column does hold the track, name it with --track-column."
        )
    if missing := int((~has_id).sum()) - tracks.others:
        warn(f"{missing} of the {len(has_id)} rows of {name} have no id, and get none.")
    order = np.lexsort((tracks.ids, tracks.frames))
    order = order[has_id[order]]
    doubled = order[1:][(np.diff(tracks.frames[order]) == 0) & (np.diff(tracks.ids[order]) == 0)]
    if len(doubled):
        track = tracks.track_names[tracks.ids[doubled[0]]]
        raise InputError(
            f"In {name}, id {track} is in frame {tracks.frames[doubled[0]]} twice. "
            "Give each box of a frame its own id, and keep to one class and one video per file."
        )


def _check_boxes(tracks: Detections) -> None:
    """Warn of tracked boxes that are invalid in a frame of any size."""
    boxes = tracks.boxes
    is_valid = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    if len(invalid := np.flatnonzero(~is_valid & (tracks.ids >= 0))):
        warn(
            f"{len(invalid)} of the {len(boxes)} boxes in {tracks.name} are invalid: empty, inverted or non-finite. "
            f"The first is in frame {tracks.frames[invalid[0]]}. Only their track can tell who they are."
        )
