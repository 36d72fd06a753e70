"""Who crossed a line, and who stayed in a zone."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from reidrt.arrays import Array
from reidrt.video.scene import Points, View, are_inside
from reidrt.video.timeline import Timeline, corners_of, runs_of

# For how long someone out of view is taken to be hidden: if they may have left the frame, if they turn up elsewhere
# in it, and if they turn up near where they were.
_HIDDEN_SECONDS = 2.0, 4.0, 20.0
_FRAME_MARGIN = 0.03
_NEAR_HEIGHTS = 1.5

_SMOOTHING_SECONDS = 0.5  # Of a running median. A box's lower edge leaps as legs are hidden and seen again.
# Feet must get this far past a line, in box heights, so that whoever hovers on it crosses once.
_CLEARANCE = 0.08
_END_CLEARANCE = 0.04  # Where they are first or last seen.
_MIN_STAY_SECONDS = 0.3
_MAX_STEP_OUT_SECONDS = 1.0


class Crossing(NamedTuple):
    """`person` is an id. For a line that is drawn from left to right, "in" is downwards."""

    person: int
    camera: str
    line: str
    direction: Literal["in", "out"]
    time: float


class Stay(NamedTuple):
    person: int
    camera: str
    zone: str
    start: float
    end: float


class _Path(NamedTuple):
    """One person's way through a camera's view. `feet` are shares of the frame, and `heights` of its height."""

    person: int
    feet: Array
    heights: Array
    times: Array
    ends: Array


def follow_scene(timeline: Timeline, rows: Array, view: View) -> tuple[list[Crossing], list[Stay]]:
    """Find the crossings and stays in a camera's rows, which are sorted by person and then by frame."""
    crossings = []
    stays = []
    aspect = float(timeline.pixel_aspect) * timeline.size[1] / timeline.size[0]
    for path in _paths(timeline, rows) if view.lines or view.zones else ():
        for name, line in view.lines.items():
            crossings += [Crossing(path.person, timeline.name, name, *one) for one in _crossings(path, line, aspect)]
        for name, zone in view.zones.items():
            stays += [Stay(path.person, timeline.name, name, *one) for one in _stays(path, zone)]
    return crossings, stays


def _paths(timeline: Timeline, rows: Array) -> Iterator[_Path]:
    for first, last in zip(*runs_of(rows[:, 1]), strict=True):
        own = rows[first : last + 1]
        positions = own[:, 0].astype(int) - 1
        corners = corners_of(own)
        shares = corners / np.tile(timeline.size[::-1], 2)
        times = timeline.times[positions]
        ends = timeline.ends_at(positions)
        # Many cameras cut off everyone's head or feet, so only a box that is mostly gone at those edges has left.
        is_squat = own[:, 5] < 1.5 * own[:, 4]
        touches = np.abs(shares - 0.5) > 0.5 - _FRAME_MARGIN
        is_at_edge = touches[:, ::2].any(axis=1) | (touches[:, 1::2].any(axis=1) & is_squat)
        may_have_left = is_at_edge[:-1] | is_at_edge[1:] | (np.diff(timeline.span_at(positions)) != 0)
        is_far = np.linalg.norm(np.diff(own[:, 2:4], axis=0), axis=1) > _NEAR_HEIGHTS * own[1:, 5]
        breaks = np.flatnonzero(times[1:] - ends[:-1] > np.select([may_have_left, is_far, True], _HIDDEN_SECONDS)) + 1
        columns = timeline.feet(corners), own[:, 5] / timeline.size[0], times, ends
        reach = int(_SMOOTHING_SECONDS / 2 / np.median(ends - times))
        for feet, *others in zip(*(np.split(column, breaks) for column in columns), strict=True):
            windows = sliding_window_view(np.pad(feet, [(reach, reach), (0, 0)], "edge"), 2 * reach + 1, axis=0)
            yield _Path(int(own[0, 1]), np.median(windows, axis=2), *others)


def _crossings(path: _Path, line: Points, aspect: float) -> Iterator[tuple[Literal["in", "out"], float]]:
    start, end = np.multiply(line, (aspect, 1))
    length = np.linalg.norm(end - start)
    along_x, along_y = (end - start) / length
    offsets = path.feet * (aspect, 1) - start
    along = offsets @ (along_x, along_y)
    beyond = offsets @ (-along_y, along_x)
    clearances = np.full(len(beyond), _CLEARANCE)
    clearances[[0, -1]] = _END_CLEARANCE
    clear = np.flatnonzero(np.abs(beyond) > clearances * path.heights)
    for index in np.flatnonzero(np.diff(beyond[clear] > 0)).tolist():
        # Of the steps over the line between two clear places, the last tells where and when.
        steps = np.flatnonzero(np.diff(beyond[clear[index] : clear[index + 1] + 1] > 0))
        step = clear[index] + steps[-1]
        share = beyond[step] / (beyond[step] - beyond[step + 1])
        place, time = (np.interp(share, (0, 1), values[step : step + 2]) for values in (along, path.times))
        if -1e-6 <= place <= length + 1e-6:
            yield "in" if beyond[step + 1] > 0 else "out", float(time)


def _stays(path: _Path, zone: Points) -> Iterator[tuple[float, float]]:
    inside = np.flatnonzero(are_inside(path.feet, zone))
    has_left = (np.diff(inside) > 1) & (path.times[inside[1:]] - path.ends[inside[:-1]] > _MAX_STEP_OUT_SECONDS)
    for stay in np.split(inside, np.flatnonzero(has_left) + 1):
        if len(stay) and path.ends[stay[-1]] - path.times[stay[0]] >= _MIN_STAY_SECONDS:
            yield float(path.times[stay[0]]), float(path.ends[stay[-1]])
