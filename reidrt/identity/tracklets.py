"""Cutting one camera's tracks into tracklets, frame by frame, and choosing the boxes to embed.

A tracklet is a stretch of one track that is taken to show one person. No decision here looks at a pixel or a later
frame, so recorded and live footage are cut alike.
"""

import itertools
import math
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError
from reidrt.images import MAX_COMPARED

DEFAULT_FRAME_SECONDS = 1 / 25
CROP_SECONDS = 0.3
"""The most visible time that one crop gives. Crops in quicker succession share it, as they show much the same."""
FULL_SECONDS = 0.6  # The visible time from which a track or a person counts as a whole one.
UNKNOWN_HEIGHT = math.inf  # Crops of unknown size count as large and sharp.

_MAX_TRACKLET_SECONDS = 1.0
_OVERLAP_IOU = 0.25
_DUPLICATE_IOU = 0.7
_LEAP_HEIGHTS = 0.5  # A box that moves further in a frame, plus a height per second, has leapt.
_LONG_GAP_SECONDS = 3.0
_VELOCITY_SECONDS = 0.4
_EMBEDDED_SHARE = 0.3
_MIN_CROP_INTERVAL = 0.1
_MIN_CROP_WEIGHT = 0.05
_HIDDEN_BY_ONE_BEHIND = 0.3  # The share of an overlap that counts as hidden where the other person is behind.

_serials = itertools.count()


class Cut(Enum):
    """Why a tracklet begins or ends where it does."""

    TRACK = auto()  # The track itself begins or ends.
    LENGTH = auto()  # Nothing happened, but a tracker can also drift to a person whom the detector missed.
    OVERLAP = auto()  # The box enters, leaves or stays in an overlap with another.
    GAP = auto()  # The track was lost for a moment, or leapt.
    LONG_GAP = auto()


UNBROKEN_CUTS = Cut.LENGTH, Cut.OVERLAP  # The tracker kept hold of the person across these.


class Place(NamedTuple):
    """A box's centre and height, in pixels."""

    x: float
    y: float
    height: float


@dataclass(slots=True, eq=False)
class Tracklet:
    """A stretch of one track in consecutive frames."""

    camera: Hashable
    track: int  # A number that all tracklets of one track share, and no others.
    first_frame: int
    last_frame: int
    # `start` and `end`: in seconds. The end is when the last frame gives way to the next.
    start: float
    end: float
    entry: Place
    exit: Place
    cut_before: Cut
    cut_after: Cut = Cut.TRACK
    frames: int = 0  # The frames from `start` to `end`, with those that the tracker skipped.
    velocity: tuple[float, float] = (0.0, 0.0)  # In pixels per second, at the end.
    # The sum of its crops' embeddings, each times its visible time. None until it has a crop.
    embedding_sum: Array | None = None
    visible_seconds: float = 0.0  # For how many seconds its crops show the person unoccluded.
    earlier_visible_seconds: float = 0.0  # That of its track's earlier tracklets.
    is_grey: bool = False  # Whether its frames have no colour, where that is known.

    @property
    def camera_seconds(self) -> dict[Hashable, float]:
        return {self.camera: self.visible_seconds}

    @property
    def height(self) -> float:
        return (self.entry.height + self.exit.height) / 2

    @property
    def spans(self) -> dict[Hashable, list[tuple[int, int]]]:
        """The first and last frame of each stretch in view, in order, per camera."""
        return {self.camera: [(self.first_frame, self.last_frame)]}

    @property
    def track_count(self) -> float:
        """Its part in the count of tracks, to which a track adds up to 1 with its first crops."""
        return min(self.visible_seconds, max(FULL_SECONDS - self.earlier_visible_seconds, 0)) / FULL_SECONDS

    def add_crop(self, embedding: Array, visible_seconds: float) -> None:
        weighted = embedding * np.float32(visible_seconds)
        self.embedding_sum = weighted if self.embedding_sum is None else self.embedding_sum + weighted
        self.visible_seconds += visible_seconds


def lone_tracklet(camera: Hashable, time: float, embedding_sum: Array, visible_seconds: float) -> Tracklet:
    """Make a tracklet that stands for crops of which nothing else is known."""
    nowhere = Place(0, 0, UNKNOWN_HEIGHT)
    tracklet = Tracklet(camera, next(_serials), 0, 0, time, time, nowhere, nowhere, Cut.TRACK)
    return replace(tracklet, embedding_sum=embedding_sum, visible_seconds=visible_seconds)


@dataclass(slots=True)
class _Track:
    tracklet: Tracklet
    born: int
    seen: float
    is_overlapped: bool
    is_duplicate: bool
    embedded: float = -math.inf
    visible_seconds: float = 0.0
    has_crop: bool = False  # Whether its latest tracklet has one.


class TrackCutter:
    """Follows one camera's tracks. Give it each frame on which the tracker ran, also those with nobody in them.

    Args:
        memory: For how many seconds a track that is out of view keeps its id's meaning.
    """

    def __init__(self, camera: Hashable, memory: float = math.inf) -> None:
        self._camera = camera
        self._memory = memory
        self._tracks: dict[Hashable, _Track] = {}
        self.in_view: list[Tracklet] = []
        self._frame = 0
        self.time = -math.inf
        self._step = DEFAULT_FRAME_SECONDS
        self._credit = 0.0

    def reset(self) -> None:
        """Forget the tracks, so that their ids may stand for other people from now on."""
        self._tracks.clear()
        self.in_view = []
        self.time = -math.inf

    def advance(
        self, frame: int, time: float, boxes: Array, ids: Sequence[Hashable], jolted: Container[Hashable] = ()
    ) -> tuple[list[Tracklet], list[float]]:
        """Take a frame's corner boxes. Return each box's tracklet, and its crop's visible time, or 0 for no crop.

        `jolted` are the tracks whose picture has changed all at once, as at a cut.
        """
        self._finish_frame(frame, time)
        boxes = np.nan_to_num(boxes.astype(float), nan=0, posinf=0, neginf=0).clip(-1e9, 1e9)
        ages = np.array([self._tracks[key].born if key in self._tracks else frame for key in ids])
        may_be_duplicate = np.array([key not in self._tracks or self._tracks[key].is_duplicate for key in ids], bool)
        overlaps, weights, duplicates = _occlusion(boxes, ages, may_be_duplicate)
        tracks = []
        for key, box, overlap, is_duplicate in zip(ids, boxes.tolist(), overlaps, duplicates, strict=True):
            left, top, right, bottom = box
            place = Place((left + right) / 2, (top + bottom) / 2, max(bottom - top, 1))
            track = self._follow(key, frame, time, place, overlap, key in jolted)
            track.is_duplicate = is_duplicate
            tracks.append(track)
        self.in_view = [track.tracklet for track in tracks]
        self._frame = frame
        self.time = time
        return self.in_view, self._sample(tracks, weights, time)

    def _finish_frame(self, frame: int, time: float) -> None:
        """Give the previous frame its true duration, which only this frame's time tells."""
        if self.in_view:
            self._step = time - self.time
        for tracklet in self.in_view:
            tracklet.end = time
            tracklet.frames = frame - tracklet.first_frame
        if self._memory < math.inf:
            oldest = time - self._memory
            self._tracks = {key: track for key, track in self._tracks.items() if track.tracklet.end >= oldest}

    def _follow(self, key: Hashable, frame: int, time: float, place: Place, overlap: float, is_jolted: bool) -> _Track:
        track = self._tracks.get(key)
        if track is None:
            tracklet = Tracklet(self._camera, next(_serials), frame, frame, time, time, place, place, Cut.TRACK)
            track = self._tracks[key] = _Track(tracklet, frame, time, overlap > _OVERLAP_IOU, False)
        else:
            last = track.tracklet
            velocity = _smoothed_velocity(last, place, time - track.seen)
            # Leaving takes less overlap than entering, so that a box on the limit is not cut at each frame.
            is_overlapped = overlap > _OVERLAP_IOU * (0.7 if track.is_overlapped else 1)
            if cut := Cut.GAP if is_jolted else self._cut(track, time, place, is_overlapped):
                last.cut_after = cut
                track.tracklet = Tracklet(self._camera, last.track, frame, frame, time, time, place, place, cut)
                track.tracklet.earlier_visible_seconds = track.visible_seconds
                track.has_crop = False
            track.tracklet.velocity = velocity
            track.is_overlapped = is_overlapped
            track.seen = time
        tracklet = track.tracklet
        tracklet.last_frame = frame
        tracklet.frames = frame - tracklet.first_frame + 1
        tracklet.end = time + self._step
        tracklet.exit = place
        return track

    def _cut(self, track: _Track, time: float, place: Place, is_overlapped: bool) -> Cut | None:
        last = track.tracklet
        if last.last_frame != self._frame:
            return Cut.LONG_GAP if time - last.end > _LONG_GAP_SECONDS else Cut.GAP
        if math.dist(place, last.exit) > (_LEAP_HEIGHTS + self._step) * (place.height + last.exit.height) / 2:
            return Cut.GAP
        if is_overlapped != track.is_overlapped:
            return Cut.OVERLAP
        if time - last.start > _MAX_TRACKLET_SECONDS - 1e-6:
            return Cut.OVERLAP if is_overlapped else Cut.LENGTH
        return None

    def _sample(self, tracks: list[_Track], weights: list[float], time: float) -> list[float]:
        """Spend the frame's share of crops on the boxes that add most. A new track's first crop never waits."""
        share = min(_EMBEDDED_SHARE * max(self._step * 10, 1), 1)  # Below 10 frames per second, each frame is news.
        self._credit = min(self._credit + share * len(tracks), len(tracks) + 2)
        gains = {}
        for index, (track, weight) in enumerate(zip(tracks, weights, strict=True)):
            waited = time - track.embedded
            is_clear = weight >= _MIN_CROP_WEIGHT or not (track.visible_seconds or track.is_duplicate)
            if is_clear and (waited >= _MIN_CROP_INTERVAL - 1e-6 or not track.has_crop):
                gains[index] = max(weight, _MIN_CROP_WEIGHT) * (waited + CROP_SECONDS * (not track.has_crop))
        seconds = [0.0] * len(tracks)
        for index in sorted(gains, key=gains.__getitem__, reverse=True):
            if self._credit < 1 - 1e-6 and gains[index] < math.inf:
                break
            track = tracks[index]
            seconds[index] = max(weights[index], _MIN_CROP_WEIGHT) * min(time - track.embedded, CROP_SECONDS)
            track.visible_seconds += seconds[index]
            track.embedded = time
            track.has_crop = True
            self._credit = max(self._credit - 1, -2.0 * len(tracks) - 8)
        return seconds


def _smoothed_velocity(last: Tracklet, place: Place, elapsed: float) -> tuple[float, float]:
    rate = 1 - math.exp(-elapsed / _VELOCITY_SECONDS)
    x, y = last.velocity
    return x + rate * ((place.x - last.exit.x) / elapsed - x), y + rate * ((place.y - last.exit.y) / elapsed - y)


def _occlusion(boxes: Array, born: Array, may_be_duplicate: Array) -> tuple[list[float], list[float], list[bool]]:
    """Return each box's largest IoU with another, its crop's weight, and whether it is a second box on one person.

    A second box is one that has lain on an older track's box since its own track began. It hides nobody.
    """
    count = len(boxes)
    if count < 2:
        return [0.0] * count, [1.0] * count, [False] * count
    if count > MAX_COMPARED:
        raise InputError(f"A frame has {count:,} boxes, above the limit of {MAX_COMPARED:,}. Filter them first.")
    left, top, right, bottom = boxes.astype(np.float32).T
    widths = np.minimum.outer(right, right) - np.maximum.outer(left, left)
    heights = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
    np.fill_diagonal(widths, 0)
    own, other = np.nonzero((widths > 0) & (heights > 0))
    shared = widths[own, other] * heights[own, other]
    areas = (right - left) * (bottom - top)
    ious = shared / (areas[own] + areas[other] - shared)

    is_younger = (born[own] > born[other]) | ((born[own] == born[other]) & (own > other))
    is_duplicate = np.zeros(count, bool)
    is_duplicate[own[(ious > _DUPLICATE_IOU) & is_younger & may_be_duplicate[own]]] = True
    is_real = ~is_duplicate[other]

    # Whoever's feet are lower in the picture is nearer to the camera.
    is_in_front = bottom[own] > bottom[other] + 0.03 * (bottom - top)[own]
    overlaps = np.zeros(count)
    hidden = np.zeros(count)
    np.maximum.at(overlaps, own, ious * is_real)
    np.maximum.at(hidden, own, shared / areas[own] * np.where(is_in_front, _HIDDEN_BY_ONE_BEHIND, 1) * is_real)
    weights = (1 - hidden).clip(0) ** 2 * ~is_duplicate
    return overlaps.tolist(), weights.tolist(), is_duplicate.tolist()
