"""What is kept of one segment. It depends on that file alone, and holds no pictures."""

from __future__ import annotations

import io
import zlib
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array

BOX = np.dtype([("position", "i4"), ("tracklet", "i4"), ("corners", "f4", 4), ("score", "f4"), ("activity", "f4")])
"""A tracked box. `activity` is the share of its picture that changed in the last second.

It is NaN where that says nothing: if others hide it, or the camera moves.
"""

TRACKLET = np.dtype([("track", "i4"), ("cut_before", "i1"), ("visible_seconds", "f4"), ("is_grey", "?")])
"""What the boxes do not tell of a tracklet."""

MOVEMENT_GRID = 24


class Observations(NamedTuple):
    """Positions count frames from 0, and corners are shares of the frame as a player shows it."""

    times: Array  # Each frame's time, from 0, and then that of the segment's end.
    outages: Array  # The positions before which the camera did not record for a while.
    changes: Array  # The positions that were looked at because something had moved.
    key_frames: Array  # Rows of a position and its time stamp.
    boxes: Array
    tracklets: Array
    embedding_sums: Array  # One for each tracklet.
    movement: Array  # Two square grids over the frame: the seconds of all movement, and of that outside any box.
    size: Array  # The largest frame's height and width.
    pixel_aspect: Array  # A pixel's width and height. Many recorders store a picture at half its width or height.
    quarter_turns: Array  # How often the frames must be turned anticlockwise for people to stand upright.
    losses: Array  # What damage has cost, each as the rest of a sentence that begins with the file's name.

    def to_bytes(self) -> bytes:
        content = io.BytesIO()
        for array in self:
            np.save(content, array, allow_pickle=False)
        return zlib.compress(content.getbuffer(), 1)

    @classmethod
    def from_bytes(cls, content: bytes) -> Observations:
        file = io.BytesIO(zlib.decompress(content))
        return cls(*(np.load(file) for _ in cls._fields))
