"""Telling people from what only looks like one, by more than the detector's score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.images import overlaps
from reidrt.video.timeline import Timeline, runs_of

MIN_ACTIVITY = 0.03  # The share of a box's picture that changes when someone shifts a little.
_MIN_ACTIVE_SHARE = 0.1  # Of a place's time. A poster has some too, as undetected things pass in front of it.

# A fixture is at one place over this share of a recording, or for this long. A short clip cannot show one.
_FIXTURE_SHARE = 0.8
_FIXTURE_SECONDS = 1800.0
_MIN_JUDGED_SECONDS = 10.0
_SAME_PLACE = 0.6
_OTHER_PLACE = 0.3
_MAX_PLACES = 200

# The mean score that a person needs, as a share of the one that starts a track: if they walk, if they only shift, and
# if nothing shows that they are alive. That is so for everyone while the camera itself moves.
_SCORE_SHARES = 0.9, 1.0, 1.4
# A large box is weak if its person is part hidden or seen from above. A small one is weak if there is little to see.
_SMALL_BOX = 1 / 6  # Of the frame's shorter side.
_SMALL_SCORE_SHARE = 1.3
_MIN_TRAVEL = 0.25  # In box heights.


class Evidence(NamedTuple):
    """Sums over the boxes of each id, on one camera or on several."""

    boxes: Array
    scores: Array
    active: Array
    travelling: Array
    large: Array


def find_fixtures(timeline: Timeline) -> tuple[Mask, Array]:
    """Find what is there throughout a camera's recording and never changes, such as a poster or a shelf.

    Returns a mask of its boxes, and the corners of each such place.
    """
    boxes = timeline.boxes
    recorded = timeline.times[-1] - timeline.times[0]
    firsts, lasts = runs_of(boxes["tracklet"])
    is_fixture = np.zeros(len(firsts), bool)
    places = []
    if len(boxes) and recorded >= _MIN_JUDGED_SECONDS:
        corners = np.add.reduceat(boxes["corners"].astype(float), firsts) / (lasts - firsts + 1)[:, None]
        activity = np.fmax.reduceat(boxes["activity"], firsts)
        starts = timeline.times[boxes["position"][firsts]]
        ends = timeline.ends_at(boxes["position"][lasts])
        tracks = timeline.tracklets["track"][boxes["tracklet"]]
        is_open = activity < MIN_ACTIVITY
        still = np.flatnonzero(is_open)
        for candidate in still[np.argsort(starts[still])][:: len(still) // _MAX_PLACES + 1].tolist():
            if not is_open[candidate]:
                continue
            is_near = overlaps(corners[candidate, None], corners[still])[0] > _SAME_PLACE
            place = np.median(corners[still][is_near], axis=0)
            is_here = overlaps(place[None], corners)[0] > _SAME_PLACE
            is_open[candidate] = False
            is_open &= ~is_here
            resting = still[is_here[still]]
            if not len(resting) or (is_here & (activity >= MIN_ACTIVITY)).sum() > _MIN_ACTIVE_SHARE * is_here.sum():
                continue
            first, last = resting[starts[resting].argmin()], resting[ends[resting].argmax()]
            track_start = np.searchsorted(tracks, tracks[firsts[first]])
            track_ends = [track_start, np.searchsorted(tracks, tracks[lasts[last]], "right") - 1]
            comes_or_goes = overlaps(place[None], boxes["corners"][track_ends]).min() < _OTHER_PLACE
            if not comes_or_goes and ends[last] - starts[first] >= min(_FIXTURE_SHARE * recorded, _FIXTURE_SECONDS):
                is_fixture |= is_here
                places.append(place)
    return np.repeat(is_fixture, lasts - firsts + 1), np.reshape(places, (-1, 4))


def evidence_of(timeline: Timeline, ids: Array, count: int) -> Evidence:
    """Add up a camera's boxes by their ids, which are below `count`."""
    boxes = timeline.boxes
    corners = boxes["corners"]
    firsts, lasts = runs_of(timeline.tracklets["track"][boxes["tracklet"]] * np.int64(count) + ids)
    # A box that grows or shrinks moves one edge. One that travels moves both.
    shifts = np.abs(corners - np.repeat(corners[firsts], lasts - firsts + 1, axis=0)).reshape(-1, 2, 2).min(axis=1)
    heights = (corners[:, 2:] - corners[:, :2]).max(axis=1, initial=0)
    has_travelled = shifts.max(axis=1, initial=0) > _MIN_TRAVEL * heights
    is_large = heights > _SMALL_BOX * min(timeline.size)
    columns = None, boxes["score"], boxes["activity"] >= MIN_ACTIVITY, has_travelled, is_large
    return Evidence(*(np.bincount(ids, weights, count) for weights in columns))


def are_people(by_camera: Sequence[Evidence], min_score: float) -> Mask:
    """Tell for each id whether it is a person. What moves needs a lower score than what keeps still."""
    total = Evidence(*np.sum(by_camera, axis=0))
    is_alive = total.active > _MIN_ACTIVE_SHARE / 2 * total.boxes  # Half, since boxes that others hide show nothing.
    shares = np.select([is_alive & (total.travelling > 0), is_alive, True], _SCORE_SHARES)
    shares = np.maximum(shares, _SMALL_SCORE_SHARE * (total.large < total.boxes / 2))
    return np.asarray(total.scores >= np.minimum(min_score * shares, (1 + min_score) / 2) * total.boxes)
