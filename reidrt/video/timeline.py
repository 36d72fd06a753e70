"""One camera's observations, joined: frames numbered through, and tracks that go on from segment to segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.footage import Camera, start_after
from reidrt.identity import STRETCH, UNBROKEN_CUTS, Cut, Place, Tracklet
from reidrt.images import overlaps
from reidrt.video.motion import LOOK_SECONDS
from reidrt.video.observations import Observations
from reidrt.video.reading import Read

_MIN_STITCHED_OVERLAP = 0.3
_VELOCITY_LOOKS = 5

_MAX_FILLED_SECONDS = 1.0
_MAX_HEIGHTS_PER_SECOND = 3.0  # Nobody runs faster, so a gap across which a box leaps further is left open.


class Part(NamedTuple):
    """Where a segment's frames lie among its camera's. Its own frame 0 is at `offset`, and may come before them."""

    path: Path
    stamp: tuple[int, ...] | None
    is_growing: bool
    positions: range
    offset: int
    key_frames: Array
    quarter_turns: int


@dataclass(frozen=True)
class Timeline:
    """The arrays are as in `Observations`, with times from the earliest footage's start and corners in pixels."""

    name: str
    parts: tuple[Part, ...]
    size: tuple[int, int]
    pixel_aspect: Fraction
    times: Array
    spans: Array  # A row for each stretch of unbroken recording: its first position, its start and its end.
    changes: Array
    boxes: Array  # By track, and then by position.
    tracklets: Array
    embedding_sums: Array
    movement: Array

    def span_at(self, positions: Array) -> Array:
        return np.searchsorted(self.spans[:, 0], positions, "right") - 1

    def ends_at(self, positions: Array) -> Array:
        """Return when frames end. That is at the next one, unless the camera stopped recording in between."""
        return np.asarray(np.minimum(self.times[positions + 1], self.spans[self.span_at(positions), 2]))

    def feet(self, corners: Array) -> Array:
        """Return the middle of each box's lower edge, in shares of the frame."""
        points = np.column_stack([(corners[:, 0] + corners[:, 2]) / 2, corners[:, 3]])
        return np.asarray((points / self.size[::-1]).clip(0, 1))


def join_segments(camera: Camera, reads: Sequence[Read]) -> Timeline:
    """Join what was read of a camera, of which there must be some. Time that two segments share counts once."""
    largest = max((read.observations for read in reads if read.observations), key=lambda seen: seen.size.prod())
    parts: list[Part] = []
    kept: list[Observations] = []
    spans: list[list[float]] = []
    end = None
    tracklets = 0
    for segment, (seen, stamp, _, is_whole) in zip(camera.segments, reads, strict=True):
        start = start_after(segment, end)
        if seen is None:
            end = start + segment.seconds if segment.start is None or end is None else end
            continue
        skipped = int(np.searchsorted(start + seen.times[:-1], spans[-1][2] - 1e-6)) if spans else 0
        if skipped == len(seen.times) - 1:
            continue
        first = parts[-1].positions.stop if parts else 0
        offset = first - skipped
        positions = range(first, offset + len(seen.times) - 1)
        turns = int(seen.quarter_turns)
        parts.append(Part(segment.path, stamp, not is_whole, positions, offset, seen.key_frames, turns))
        boxes = seen.boxes[seen.boxes["position"] >= skipped]
        boxes["position"] += offset
        boxes["tracklet"] += tracklets
        own = seen.tracklets.copy()
        own["track"] += tracklets
        changes = seen.changes[seen.changes >= skipped] + offset
        kept.append(seen._replace(times=start + seen.times[skipped:-1], boxes=boxes, tracklets=own, changes=changes))
        goes_on = bool(spans) and start <= spans[-1][2] + 1e-6
        if goes_on:
            _stitch(kept[-2], kept[-1], tracklets)
        else:
            spans.append([first, start + seen.times[skipped], 0])
        for position in seen.outages[seen.outages > skipped].tolist():
            spans[-1][2] = start + seen.times[position - 1] + min(np.median(np.diff(seen.times)), 1)
            spans.append([offset + position, start + seen.times[position], 0])
        spans[-1][2] = end = start + seen.times[-1]
        tracklets += len(own)

    def joined(field: str) -> Array:
        return np.concatenate([getattr(seen, field) for seen in kept])

    boxes = joined("boxes")
    boxes["corners"] *= np.tile(largest.size[::-1], 2)
    all_tracklets = joined("tracklets")
    return Timeline(
        camera.name,
        tuple(parts),
        (int(largest.size[0]), int(largest.size[1])),
        Fraction(*largest.pixel_aspect.tolist()),
        np.append(joined("times"), spans[-1][2]),
        np.array(spans),
        joined("changes"),
        boxes[np.lexsort((boxes["position"], all_tracklets["track"][boxes["tracklet"]]))],
        all_tracklets,
        joined("embedding_sums"),
        sum((seen.movement for seen in kept), np.zeros_like(largest.movement)),
    )


def _stitch(before: Observations, after: Observations, first_tracklet: int) -> None:
    """Let the tracks at the start of a segment go on those at the end of the one before, where their boxes meet."""
    if not (len(before.boxes) and len(after.boxes)):
        return
    ending = before.boxes[before.boxes["position"] == before.boxes["position"].max()]
    beginning = after.boxes[after.boxes["position"] == after.boxes["position"].min()]
    between = np.concatenate([before.changes, after.changes])
    if ((between > ending["position"][0]) & (between < beginning["position"][0])).any():
        return
    shared = overlaps(ending["corners"], beginning["corners"])
    while shared.max() >= _MIN_STITCHED_OVERLAP:
        old, new = np.unravel_index(shared.argmax(), shared.shape)
        shared[old] = shared[:, new] = 0
        tracklet = beginning["tracklet"][new] - first_tracklet
        tracks = after.tracklets["track"]
        tracks[tracks == tracks[tracklet]] = before.tracklets["track"][ending["tracklet"][old] - first_tracklet]
        after.tracklets["cut_before"][tracklet] = Cut.LENGTH.value


def runs_of(values: Array) -> tuple[Array, Array]:
    """Return the first and the last index of each run of equal values."""
    is_edge: Mask = np.ones(len(values) + 1, bool)
    is_edge[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_edge[:-1]), np.flatnonzero(is_edge[1:])


def tracklets_of(timeline: Timeline, first_track: int) -> dict[int, Tracklet]:
    """Make the tracklets that have boxes, by their numbers, in the order of their first frames."""
    boxes = timeline.boxes
    firsts, lasts = runs_of(boxes["tracklet"])
    records = timeline.tracklets[boxes["tracklet"][firsts]]
    tracks = timeline.tracklets["track"][boxes["tracklet"]]
    left, top, right, bottom = boxes["corners"].T
    places = np.column_stack([(left + right) / 2 * float(timeline.pixel_aspect), (top + bottom) / 2, bottom - top])
    times = timeline.times[boxes["position"]]
    earlier = np.maximum(lasts - _VELOCITY_LOOKS, np.searchsorted(tracks, tracks[lasts]))
    velocities = (places[lasts, :2] - places[earlier, :2]) / (times[lasts] - times[earlier] + LOOK_SECONDS)[:, None]
    ends = np.maximum(timeline.ends_at(boxes["position"][lasts]), times[lasts] + LOOK_SECONDS)
    made: list[tuple[int, Tracklet]] = []
    for index, (track, cut, seconds, is_grey) in enumerate(records.tolist()):
        first, last = int(firsts[index]), int(lasts[index])
        number = int(boxes["tracklet"][first])
        frames = int(boxes["position"][first]) + 1, int(boxes["position"][last]) + 1
        entry, exit_ = (Place(*places[box].tolist()) for box in (first, last))
        span = float(times[first]), float(ends[index])
        tracklet = Tracklet(timeline.name, first_track + track, *frames, *span, entry, exit_, Cut.TRACK)
        tracklet.frames = frames[1] - frames[0] + 1
        tracklet.velocity = tuple(velocities[index].tolist())
        tracklet.is_grey = is_grey
        if seconds:
            tracklet.embedding_sum = timeline.embedding_sums[number]
            tracklet.visible_seconds = seconds
        if made and (before := made[-1][1]).track == tracklet.track:
            before.cut_after = tracklet.cut_before = Cut.GAP if cut == Cut.TRACK.value else Cut(cut)
            if tracklet.cut_before in UNBROKEN_CUTS:  # The person stayed, however long the detector rested.
                before.end = tracklet.start
            tracklet.earlier_visible_seconds = before.earlier_visible_seconds + before.visible_seconds
        made.append((number, tracklet))
    return dict(sorted(made, key=lambda pair: pair[1].first_frame))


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
    changes = timeline.changes
    is_rest = np.searchsorted(changes, positions[1:]) <= np.searchsorted(changes, positions[:-1], "right")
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
