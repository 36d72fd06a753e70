"""Cutting tracks where they may have jumped to another person, and what the pieces' places and times say."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.datasets import Detections
from reidrt.errors import InputError
from reidrt.images import MAX_COMPARED, overlaps
from reidrt.tracking.settings import Settings

_EMBEDDED_SHARE = 0.24
_MIN_BUDGET = 32
_MIN_FRAMES_FOR_A_STEP = 4
_MAX_CROPS_A_PIECE = 12
_VELOCITY_ROWS = 8
_JUMP_HEIGHTS = 0.75


class Pieces(NamedTuple):
    """Runs of one track in consecutive frames. Times count the frames on which the tracker ran.

    Attributes:
        rows: The rows that have an id, track by track and in order of time. Piece i is rows[starts[i]:starts[i + 1]].
        step: The frames from one time to the next.
    """

    rows: Array
    starts: Array
    tracks: Array
    first: Array
    last: Array
    is_crowded: Mask
    step: int

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def worth(self) -> Array:
        """What a crop of each piece counts for. One in an overlap shows someone else too."""
        return np.where(self.is_crowded, np.float32(0.4), np.float32(1))


class Relations(NamedTuple):
    """(N, 2) pairs of pieces: those that share a frame, those too far apart, and those with a bonus for motion."""

    together: Array
    too_far: Array
    following: Array
    bonuses: Array


def crowding(boxes: Array) -> Array:
    """Return each box's largest IoU with another of its frame."""
    if len(boxes) > MAX_COMPARED:
        raise InputError(f"A frame has {len(boxes):,} boxes, above the limit of {MAX_COMPARED:,}. Filter them first.")
    shared = overlaps(boxes, boxes)
    np.fill_diagonal(shared, 0)
    return np.asarray(shared.max(axis=1, initial=0))


def finite(boxes: Array) -> Array:
    return np.asarray(np.nan_to_num(boxes, nan=0, posinf=0, neginf=0).clip(-1e9, 1e9))


def places(boxes: Array) -> Array:
    """Return each box's centre and height."""
    return np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 3] - boxes[:, 1]).clip(1)])


def separation(a: Array, b: Array) -> Array:
    """Measure how far apart places are, in their own heights. A change of size counts too."""
    return np.asarray(np.linalg.norm(a - b, axis=-1) / ((a[..., 2] + b[..., 2]) / 2).clip(1))


def motion_bonus(miss: Array, gap: Array, settings: Settings) -> Array:
    """Rate a piece that starts `miss` heights from where another was heading, `gap` frames after that one's end."""
    allowed = 0.15 + 0.02 * gap
    return np.asarray(settings.motion_bonus * np.exp(-((miss / allowed) ** 2) - gap / settings.memory_frames))


def cut_tracks(tracks: Detections, settings: Settings) -> Pieces:
    """Cut at each gap and leap, and wherever a box enters or leaves an overlap."""
    boxes = finite(tracks.boxes)
    is_crowded = np.zeros(len(boxes), bool)
    for _, in_frame in tracks.by_frame():
        if len(in_frame) > 1:
            is_crowded[in_frame] = crowding(boxes[in_frame]) > settings.overlap
    rows = np.lexsort((tracks.frames, tracks.ids))
    rows = rows[tracks.ids[rows] >= 0]
    frames = np.unique(tracks.frames)
    step = int(np.gcd.reduce(np.diff(frames))) if len(frames) > _MIN_FRAMES_FOR_A_STEP else 1
    times = tracks.frames[rows] // step
    where = places(boxes[rows])
    is_cut = (np.diff(tracks.ids[rows]) != 0) | (np.diff(times) != 1) | np.diff(is_crowded[rows])
    is_cut |= separation(where[1:], where[:-1]) > _JUMP_HEIGHTS
    starts = np.unique([0, *(np.flatnonzero(is_cut) + 1), len(rows)])
    firsts = rows[starts[:-1]]
    return Pieces(rows, starts, tracks.ids[firsts], times[starts[:-1]], times[starts[1:] - 1], is_crowded[firsts], step)


def rows_to_embed(pieces: Pieces) -> tuple[Array, Array]:
    """Share a budget of crops out among the pieces. Returns the rows, spread evenly over each piece, and its number."""
    lengths = pieces.lengths
    ranks = np.arange(1, _MAX_CROPS_A_PIECE + 1)
    worth = np.sqrt(lengths) * pieces.worth
    claims = np.where(ranks <= (lengths[:, None] + 1) // 2, worth[:, None] / ranks, 0)
    by_track = np.lexsort((-worth, pieces.tracks))
    best_of_track = by_track[np.diff(pieces.tracks[by_track], prepend=-1) != 0]
    claims[best_of_track, 0] = np.inf
    budget = max(int(_EMBEDDED_SHARE * len(pieces.rows)), _MIN_BUDGET, len(best_of_track))
    granted = np.argsort(-claims, axis=None, kind="stable")[: min(budget, np.count_nonzero(claims))]
    owners, turns = np.divmod(granted, _MAX_CROPS_A_PIECE)
    counts = np.bincount(owners, minlength=len(lengths))
    offsets = (turns + 0.5) * lengths[owners] / counts[owners]
    return pieces.rows[pieces.starts[owners] + offsets.astype(int)], owners


def relations_of(pieces: Pieces, tracks: Detections, settings: Settings) -> Relations:
    """Relate each piece to those that start while it lasts, or soon after."""
    by_start = np.argsort(pieces.first, kind="stable")
    reach = np.searchsorted(pieces.first[by_start], pieces.last[by_start] + settings.memory_frames, side="right")
    counts = reach - np.arange(1, len(by_start) + 1)
    positions = np.repeat(np.arange(len(by_start)), counts)
    onward = np.arange(len(positions)) - np.repeat(np.cumsum(counts) - counts, counts) + 1
    pairs = by_start[np.column_stack([positions, positions + onward])]
    gaps = pieces.first[pairs[:, 1]] - pieces.last[pairs[:, 0]]
    together = pairs[gaps <= 0]
    pairs = pairs[gaps > 0]
    gaps = gaps[gaps > 0]
    earlier, later = pairs.T

    entries, entry_speeds = _ends(pieces, tracks, pieces.starts[:-1], 1)
    exits, exit_speeds = _ends(pieces, tracks, pieces.starts[1:] - 1, -1)
    speeds = (exit_speeds[earlier] + entry_speeds[later]) / 2
    bonuses = motion_bonus(separation(exits[earlier] + speeds * gaps[:, None], entries[later]), gaps, settings)
    is_next_in_track = (later == earlier + 1) & (pieces.tracks[later] == pieces.tracks[earlier])
    bonuses += settings.same_track_bonus * is_next_in_track
    is_too_far = separation(exits[earlier], entries[later]) > _JUMP_HEIGHTS + settings.max_speed * gaps * pieces.step
    helps = bonuses > 0.01
    return Relations(together, pairs[is_too_far & ~is_next_in_track], pairs[helps], bonuses[helps])


def _ends(pieces: Pieces, tracks: Detections, positions: Array, inward: int) -> tuple[Array, Array]:
    """Return the place at one end of each piece, and the velocity over the nearest few rows of its track."""
    ids = tracks.ids[pieces.rows]
    low = np.searchsorted(ids, pieces.tracks)
    high = np.searchsorted(ids, pieces.tracks, side="right") - 1
    end = pieces.rows[positions]
    inner = pieces.rows[(positions + inward * _VELOCITY_ROWS).clip(low, high)]
    here, there = (places(finite(tracks.boxes[rows])) for rows in (end, inner))
    elapsed = np.abs(tracks.frames[end] - tracks.frames[inner]) / pieces.step
    return here, inward * (there - here) * (1, 1, 0) / elapsed.clip(_VELOCITY_ROWS / 2)[:, None]
