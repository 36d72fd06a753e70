"""Finding the frames that are worth the detector's time, and what moves in them, on small grey thumbnails."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from reidrt.arrays import Array, Mask, Pixels
from reidrt.footage import OutageWatch, Video
from reidrt.video.observations import MOVEMENT_GRID

if TYPE_CHECKING:
    from av import VideoFrame

LOOK_SECONDS = 0.1  # The time between two looks at a picture in which something moves. More looks find no more.

# Once nothing moves, the looks grow further apart, from the first of these to the second.
_REST_SECONDS = 0.3, 8.0
_FIRST_REST_SECONDS = 2.0  # At the start of a file, so that even a brief one has several looks.
_MIN_HELD_SECONDS = 0.5
_RESTING_STRIDE = 4  # After so long a rest, only every fourth sample is compared, unless that one has changed.

_THUMBNAIL_SIDE = 90
# Something has moved if so many pixels of a window have changed. The window is a person of a tenth of the frame's
# height, which is the smallest that the detectors find. A line of text, such as a clock, cannot fill enough of it.
_WINDOW = 3, 9
_MIN_CHANGED = 10
# A pixel has changed if it differs by this many times the median difference, which is noise, within these levels.
_NOISE_FACTOR = 6
_CHANGE_LEVELS = 5, 16
_EDGE_SHARE = 0.1  # Of the contrast around a pixel, since compression and a trembling camera show most at edges.

_ACTIVITY_SECONDS = 1.0
_BOX_MARGIN = 0.15  # Of a box's size, for limbs and shadows.
_MIN_OWN_SHARE = 0.3
_MAX_MOVING_SHARE = 0.3  # Of the edges outside any box. If more change, it is the camera that moves.
_EDGE_LEVELS = 24
_MIN_EDGE_SHARE = 0.3  # Of the pixels. In a bare room, the few edges may all be one person's.


class Reason(Enum):
    """Why a frame is looked at."""

    CHANGE = auto()
    ROUTINE = auto()
    HELD = auto()  # It ends a rest, and still shows what the last look found. The detector does not run.


class Look(NamedTuple):
    position: int
    time: float
    frame: VideoFrame
    follows_outage: bool
    is_last: bool
    thumbnail: Pixels = np.empty((0, 0), np.uint8)  # This and the reason are set once the frame has been judged.
    reason: Reason = Reason.ROUTINE


def changed_pixels(before: Pixels, after: Pixels) -> Mask:
    """Compare two thumbnails, whatever noise or a change of the whole picture's brightness has done."""
    gain = np.median((after[::3, ::3] + np.float32(8)) / (before[::3, ::3] + np.float32(8)))
    differences = np.abs(after - ((before + np.float32(8)) * gain - 8))
    limit = np.clip(_NOISE_FACTOR * np.median(differences[::3, ::3]), *_CHANGE_LEVELS)
    return np.asarray(differences > limit + np.float32(_EDGE_SHARE) * _contrast(before))


def _contrast(thumbnail: Pixels) -> Array:
    return cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def _large_changes(changed: Mask) -> Mask:
    counts = cv2.boxFilter(changed.view(np.uint8), -1, _WINDOW, normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(counts >= _MIN_CHANGED)


def looks_at(video: Video, frame_rate: float | None, times: list[float]) -> Iterator[Look]:
    """Decode a video, and yield the frames to look at. `times` is given each frame's time.

    The first and the last frame are among them, also on each side of an outage.
    """
    first = video.decoded(0)
    scale = _THUMBNAIL_SIDE / min(first.width, first.height)
    size = round(first.width * scale), round(first.height * scale)
    looked = sampled = None
    changed_at = -_FIRST_REST_SECONDS
    waiting: list[Look] = []

    def judge(sample: Look) -> Look:
        thumbnail = video.thumbnail(sample.frame, size)
        earlier = None if sample.follows_outage else looked
        has_moved = earlier and _large_changes(changed_pixels(earlier.thumbnail, thumbnail)).any()
        return sample._replace(thumbnail=thumbnail, reason=Reason.CHANGE if has_moved else Reason.ROUTINE)

    for sample in _samples(video, frame_rate, times):
        waiting.append(sample)
        rested = sample.time - looked.time if looked else np.inf
        rest = np.clip(looked.time - changed_at, *_REST_SECONDS) if looked else 0
        is_due = sample.is_last or sample.follows_outage or rested >= rest
        if not is_due and rested > _MIN_HELD_SECONDS and len(waiting) < _RESTING_STRIDE:
            continue
        latest = judge(sample)
        # Something has begun to move, so those that were passed over get their turn.
        for look in map(judge, waiting) if latest.reason is Reason.CHANGE and len(waiting) > 1 else [latest]:
            if looked and sampled and look.reason is Reason.CHANGE:
                if sampled.time - looked.time > _MIN_HELD_SECONDS:
                    yield sampled._replace(reason=Reason.HELD)
                changed_at = look.time
            if look.reason is Reason.CHANGE or (is_due and look.position == sample.position):
                yield (looked := look)
            sampled = look
        waiting.clear()


def _samples(video: Video, frame_rate: float | None, times: list[float]) -> Iterator[Look]:
    """Yield a frame every LOOK_SECONDS, and those at each end of an unbroken recording."""
    outages = OutageWatch()
    frames = ((n / frame_rate if frame_rate else time, video.decoded(n)) for n, time in enumerate(video.times()))
    due = -np.inf
    follows_outage = False
    for position, (current, following) in enumerate(itertools.pairwise(itertools.chain(frames, [None]))):
        assert current, "only the last is None"
        time, frame = current
        times.append(time)
        step = following[0] - time if following else 0
        is_last = not following or outages.is_outage(step)
        if is_last or follows_outage or time + step / 2 > due:
            due = max(due, time - LOOK_SECONDS / 2) + LOOK_SECONDS
            yield Look(position, time, frame, follows_outage, is_last)
        follows_outage = is_last


class ActivityMeter:
    """Compares each look with one a second earlier, to tell which boxes are alive and what movement none explains."""

    def __init__(self) -> None:
        self.movement = np.zeros((2, MOVEMENT_GRID, MOVEMENT_GRID), np.float32)  # As in `Observations`.
        self._earlier: deque[tuple[float, Pixels, dict[int, Array]]] = deque()

    def measure(self, look: Look, tracks: Sequence[int], corners: Array) -> list[float]:
        """Return each box's activity. `corners` are shares of the frame."""
        boxes = dict(zip(tracks, corners * np.tile(look.thumbnail.shape[::-1], 2), strict=True))
        if look.follows_outage:
            self._earlier.clear()
        step = look.time - self._earlier[-1][0] if self._earlier else 0
        self._earlier.append((look.time, look.thumbnail, boxes))
        while len(self._earlier) > 2 and self._earlier[1][0] <= look.time - _ACTIVITY_SECONDS:
            self._earlier.popleft()
        if len(self._earlier) == 1:
            return [np.nan] * len(boxes)
        _, before, boxes_before = self._earlier[0]
        changed = changed_pixels(before, look.thumbnail)
        covers = np.zeros(changed.shape, np.int16)
        for track in boxes.keys() | boxes_before.keys():
            both = np.array([own[track] for own in (boxes, boxes_before) if track in own])
            covers[_region(np.hstack([both[:, :2].min(axis=0), both[:, 2:].max(axis=0)]), _BOX_MARGIN)] += 1
        is_backdrop = (_contrast(before) > _EDGE_LEVELS) & (covers == 0)
        if (changed & is_backdrop).sum() > _MAX_MOVING_SHARE * max(is_backdrop.sum(), _MIN_EDGE_SHARE * changed.size):
            return [np.nan] * len(boxes)
        if look.reason is Reason.CHANGE:
            self._add_movement(changed, covers, step)
        activities = []
        for box in boxes.values():
            is_own = covers[_region(box)] == 1
            is_clear = is_own.sum() > _MIN_OWN_SHARE * is_own.size
            activities.append(float(changed[_region(box)][is_own].mean()) if is_clear else np.nan)
        return activities

    def _add_movement(self, changed: Mask, covers: Array, seconds: float) -> None:
        """Spread a look's time over the places that moved, so that a lamp counts for no more than a moment."""
        moving = changed & _large_changes(changed)
        if moving.any():
            weight = seconds * moving.size / MOVEMENT_GRID**2 / moving.sum()
            for grid, pixels in zip(self.movement, (moving, moving & (covers == 0)), strict=True):
                grid += weight * cv2.resize(pixels.astype(np.float32), grid.shape, interpolation=cv2.INTER_AREA)


def _region(box: Array, margin: float = 0) -> tuple[slice, slice]:
    left, top, right, bottom = box.tolist()
    across = margin * (right - left)
    down = margin * (bottom - top)
    rows = slice(max(int(top - down), 0), int(bottom + down) + 1)
    return rows, slice(max(int(left - across), 0), int(right + across) + 1)
