"""From people's boxes on the frames that were looked at to MOTChallenge rows for every frame."""

import numpy as np

from reidrt.arrays import Array
from reidrt.identity import STRETCH
from reidrt.video.timeline import Timeline, runs_of

_MAX_FILLED_SECONDS = 1.0
_MAX_HEIGHTS_PER_SECOND = 3.0  # Nobody runs faster, so a gap across which a box leaps further is left open.


def corners_of(rows: Array) -> Array:
    return np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])


def interpolate_gaps(timeline: Timeline, ids: Array) -> Array:
    """Return rows of frame (from 1), id, left, top, width, height and score, by id and then by frame.

    `ids` has one for each of the timeline's boxes. A gap is filled with boxes on a straight line if it is short, or
    if nothing moved during it.
    """
    order = np.lexsort((timeline.boxes["position"], ids))
    boxes = timeline.boxes[order]
    positions = boxes["position"].astype(np.int64)
    corners = boxes["corners"]
    sizes = corners[:, 2:] - corners[:, :2]
    rows = np.column_stack([positions + 1, ids[order], corners[:, :2], sizes, boxes["score"]]).astype(float)
    if len(rows) < 2:
        return rows
    seconds = np.diff(timeline.times[positions])
    moved = np.linalg.norm(np.diff(corners[:, :2] + sizes / 2, axis=0), axis=1)
    is_near = moved <= (0.5 + _MAX_HEIGHTS_PER_SECOND * seconds) * np.maximum(sizes[:-1], sizes[1:]).max(axis=1)
    is_rest = np.searchsorted(timeline.changes, positions[1:]) <= np.searchsorted(
        timeline.changes, positions[:-1], "right"
    )
    goes_on = (np.diff(rows[:, 1]) == 0) & (np.diff(timeline.span_at(positions)) == 0)
    is_filled = goes_on & is_near & (is_rest | (seconds <= _MAX_FILLED_SECONDS + 1e-6))
    # Where each given row stands once the missing ones are put between them.
    places = np.append(0, np.cumsum(np.where(is_filled, np.diff(positions), 1)))
    result = np.empty((places[-1] + 1, rows.shape[1]))
    for index, column in enumerate(rows.T):
        result[:, index] = np.interp(np.arange(len(result)), places, column)
    return result


def stretches_by_id(rows: Array, timeline: Timeline) -> dict[int, Array]:
    """Find each id's unbroken runs of frames, in rows that are sorted by id and then by frame."""
    frames, ids = rows[:, :2].astype(np.int64).T
    breaks = (np.diff(ids) != 0) | (np.diff(frames) != 1) | (np.diff(timeline.span_at(frames - 1)) != 0)
    firsts, lasts = runs_of(np.cumsum(np.append(False, breaks))[: len(rows)])
    stretches = np.empty(len(firsts), STRETCH)
    stretches["first_frame"] = frames[firsts]
    stretches["last_frame"] = frames[lasts]
    stretches["frames"] = lasts - firsts + 1
    stretches["start"] = timeline.times[frames[firsts] - 1]
    stretches["end"] = timeline.ends_at(frames[lasts] - 1)
    owners, starts = np.unique(ids[firsts], return_index=True)
    return dict(zip(owners.tolist(), np.split(stretches, starts[1:]), strict=False))
