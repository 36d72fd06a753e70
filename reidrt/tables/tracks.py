"""A tracker's results: the checks that only they need, and the frames on which it ran."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reidrt.arrays import Array
from reidrt.errors import InputError, warn
from reidrt.tables.detections import Detections, TableOptions, as_detections

_STRIDE_WINDOW = 21


def read_tracks(given: Any, options: TableOptions | None) -> Detections:
    """Read a file of tracks or its rows, and check them."""
    tracks = as_detections(given, options, as_tracks=True)
    _check_ids(tracks)
    _check_boxes(tracks)
    return tracks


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
