"""Joining detections into tracks, with Roboflow's ByteTrack."""

import itertools
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.images import overlaps
from reidrt.libraries import SUPERVISION, TRACKERS
from reidrt.video.motion import LOOK_SECONDS

# Shares of the score at which a new track starts.
_FIRST_CHOICE_SHARE = 5 / 6
_LOWEST_SHARE = 1 / 2
# A box must overlap its track's predicted one this much at ten frames per second, and less where there are fewer.
_MIN_OVERLAP = 0.3
_MIN_OVERLAP_AT_ANY_RATE = 0.1
_MAX_STEP_SECONDS = 0.35  # ByteTrack drops a track after a second, which would be at once at a low frame rate.
_MEMORY_SECONDS = 1.0


class Tracker:
    """Gives one camera's detections their tracks. Unlike in ByteTrack, a track's first box has its id too.

    Args:
        min_score: The score at which a box starts a track. One of half that score keeps a track going.
    """

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score
        self._numbers = itertools.count()
        self.reset()

    def reset(self) -> None:
        """End all tracks."""
        self._tracker: Any = None
        self._ids: dict[int, int] = {}
        self._newcomers = np.empty((0, 5))  # The last frame's first boxes, with their ids.
        self._time = self._clock = 0.0
        self._is_empty = True

    def update(self, detections: Array, time: float) -> Array:
        """Return an id for each row of left, top, right, bottom and score, or -1 for one that has no track."""
        step = time - self._time
        if self._is_empty and step > _MEMORY_SECONDS:
            self.reset()
        self._time = time
        ids = np.full(len(detections), -1)
        if self._tracker is None and not (detections[:, 4] >= self._min_score).any():
            return ids
        theirs = self._their_ids(detections, max(step, 1e-3))
        for index in np.flatnonzero(theirs >= 0).tolist():
            if theirs[index] not in self._ids:
                self._ids[theirs[index]] = self._first_id(detections[index])
            ids[index] = self._ids[theirs[index]]
        is_new = (ids < 0) & (detections[:, 4] >= self._min_score)
        ids[is_new] = list(itertools.islice(self._numbers, int(is_new.sum())))
        self._newcomers = np.column_stack([detections[is_new, :4], ids[is_new]])
        self._is_empty = bool((ids < 0).all())
        return ids

    def _their_ids(self, detections: Array, step: float) -> Array:
        self._tracker = self._tracker or TRACKERS.load().ByteTrackTracker(
            frame_rate=1 / LOOK_SECONDS,
            track_activation_threshold=self._min_score,
            high_conf_det_threshold=_FIRST_CHOICE_SHARE * self._min_score,
        )
        min_overlap = np.clip(_MIN_OVERLAP * LOOK_SECONDS / step, _MIN_OVERLAP_AT_ANY_RATE, _MIN_OVERLAP)
        self._tracker.minimum_iou_threshold = min_overlap
        self._clock += min(step, _MAX_STEP_SECONDS)
        kept = np.flatnonzero(detections[:, 4] >= _LOWEST_SHARE * self._min_score)
        given = SUPERVISION.load().Detections(detections[kept, :4], confidence=detections[kept, 4], class_id=kept)
        found = self._tracker.update(given, timestamp=self._clock)
        ids = np.full(len(detections), -1)
        if len(found):
            ids[found.class_id] = found.tracker_id
        return ids

    def _first_id(self, detection: Array) -> int:
        """Return the id that was given to the first box of a track which ByteTrack has now confirmed."""
        shared = overlaps(detection[None, :4], self._newcomers[:, :4])[0]
        if not shared.any():
            return next(self._numbers)
        found = int(self._newcomers[shared.argmax(), 4])
        self._newcomers = np.delete(self._newcomers, shared.argmax(), axis=0)
        return found
