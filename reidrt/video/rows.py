"""From people's boxes on the frames that were sampled to MOTChallenge rows for every frame."""

from __future__ import annotations

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.people import STRETCH
from reidrt.identity.tracklets import DEFAULT_FRAME_SECONDS, OutageWatch

_MAX_FILLED_SECONDS = 1.0
_MAX_HEIGHTS_PER_SECOND = 3.0  # Nobody runs faster, so a gap across which a box leaps further is left open.


def interpolate_gaps(rows: Array, times: Array) -> Array:
    """Fill each person's short gaps with boxes on a straight line. The result is sorted by frame, and then by id.

    Args:
        rows: Frame (from 1), id, left, top, width, height and score.
        times: Each frame's time.
    """
    if not len(rows):
        return rows
    rows = rows[np.lexsort((rows[:, 0], rows[:, 1]))]
    before = rows[:-1]
    after = rows[1:]
    steps = (after[:, 0] - before[:, 0]).astype(int)
    seconds = np.diff(times[rows[:, 0].astype(int) - 1])
    moved = np.linalg.norm(np.diff(rows[:, 2:4] + rows[:, 4:6] / 2, axis=0), axis=1)
    is_near = moved <= (0.5 + _MAX_HEIGHTS_PER_SECOND * seconds) * np.maximum(before[:, 5], after[:, 5])
    is_filled = (before[:, 1] == after[:, 1]) & (seconds <= _MAX_FILLED_SECONDS + 1e-6) & is_near
    # Where each given row stands once the missing ones are put between them, still person by person.
    positions = np.append(0, np.cumsum(np.where(is_filled, steps, 1)))
    frames, ids = (np.interp(np.arange(positions[-1] + 1), positions, column) for column in rows.T[:2])
    order = np.lexsort((ids, frames))
    result = np.empty((len(order), rows.shape[1]))
    for index, column in enumerate(rows.T):
        result[:, index] = np.interp(order, positions, column)
    return result


def stretches_by_person(rows: Array, times: Array) -> dict[int, Array]:
    """Find each person's unbroken runs of frames. `times` has each frame's time, and then that of the video's end."""
    frames, ids = rows[np.lexsort((rows[:, 0], rows[:, 1])), :2].astype(np.int64).T
    ends = _frame_ends(times)
    follows_outage = np.append(False, ends < times[1:])[frames - 1]
    firsts = np.flatnonzero((np.diff(ids, prepend=-1) != 0) | (np.diff(frames, prepend=-1) != 1) | follows_outage)
    stretches = np.empty(len(firsts), STRETCH)
    stretches["first_frame"] = frames[firsts]
    stretches["frames"] = np.diff(firsts, append=len(frames))
    stretches["last_frame"] = stretches["first_frame"] + stretches["frames"] - 1
    stretches["start"] = times[stretches["first_frame"] - 1]
    stretches["end"] = ends[stretches["last_frame"] - 1]
    people, starts = np.unique(ids[firsts], return_index=True)
    return dict(zip(people.tolist(), np.split(stretches, starts[1:]), strict=False))


def _frame_ends(times: Array) -> Array:
    """Return when each frame ends. That is at the next one, unless the camera stopped recording in between."""
    ends = times[1:].copy()
    outages = OutageWatch()
    usual_step = DEFAULT_FRAME_SECONDS
    for position, step in enumerate(np.diff(times).tolist()):
        if outages.is_outage(step):
            ends[position] = times[position] + min(usual_step, step)
        else:
            usual_step = step
    return ends
