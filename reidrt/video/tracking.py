"""From a video's detections to tracks, with Roboflow's ByteTrack."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.video.detections import Sample
from reidrt.video.extra import SUPERVISION, TRACKERS

# Shares of the detector's `sure_score`, at which a new track starts.
_FIRST_CHOICE_SHARE = 5 / 6
_LOWEST_SHARE = 1 / 2
# A box must overlap its track's predicted one this much at ten samples per second, and less where there are fewer.
_MIN_OVERLAP = 0.3
_MIN_OVERLAP_AT_ANY_RATE = 0.1
_SAMPLES_FOR_THE_RATE = 9


class Tracks(NamedTuple):
    """One video's tracks.

    Attributes:
        rows: Frame (from 1), track, left, top, width, height and score, on the frames that were sampled.
        times: Each frame's time, and then that of the video's end.
        undecodable: How many frames were passed over.
    """

    rows: Array
    times: Array
    undecodable: int


def track(samples: Iterable[Sample], sure_score: float) -> Tracks:
    """Join the detections of one video by their motion."""
    detections = SUPERVISION.load().Detections
    rest = iter(samples)
    first = list(itertools.islice(rest, _SAMPLES_FOR_THE_RATE))
    tracker = _tracker(float(np.median(np.diff([sample.time for sample in first]))), sure_score)
    rows = array("d")
    clock = array("d")
    for sample in itertools.chain(first, rest):
        clock.extend((sample.position, sample.time))
        if sample.boxes is None:
            continue
        kept = sample.boxes[sample.boxes[:, 4] >= _LOWEST_SHARE * sure_score]
        found = tracker.update(detections(xyxy=kept[:, :4], confidence=kept[:, 4]))
        for (left, top, right, bottom), _, score, _, number, _ in found:
            if number >= 0:
                rows.extend((sample.position + 1, number, left, top, right - left, bottom - top, score))
    positions, times = np.reshape(clock, (-1, 2)).T
    all_times = np.interp(np.arange(positions[-1] + 1), positions, times)
    return Tracks(np.reshape(rows, (-1, 7)), all_times, sample.undecodable)


def _tracker(interval: float, sure_score: float) -> Any:
    return TRACKERS.load().ByteTrackTracker(
        frame_rate=1 / interval,
        track_activation_threshold=sure_score,
        high_conf_det_threshold=_FIRST_CHOICE_SHARE * sure_score,
        minimum_iou_threshold=float(np.clip(_MIN_OVERLAP * 0.1 / interval, _MIN_OVERLAP_AT_ANY_RATE, _MIN_OVERLAP)),
    )
