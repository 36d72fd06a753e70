"""How strongly the tracker and motion say that one tracklet goes on in another."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from reidrt.identity.appearance import Appearance
from reidrt.identity.tracklets import Cut, Tracklet

Links: TypeAlias = dict[tuple[int, int], float]
"""How strongly pairs of tracklets are linked, in about log-odds, by their positions in a list."""

_TRACKER_STRENGTH = {Cut.LENGTH: 6.7, Cut.OVERLAP: 3.8, Cut.GAP: 2.6, Cut.LONG_GAP: 1.6}

# The crops contradict the tracker where two clear tracklets of one track have a lower cosine than this.
_CONTRADICTING_COSINE = 0.15
_CLEAR_SECONDS = 0.25
_USUAL_CONTRADICTION_RATE = 0.02
_USUAL_RATE_PAIRS = 25  # The usual rate counts as this many examples.
_TRUST_WEIGHT = 0.67
_MAX_TESTED_PAIRS = 4000

_MOTION_STRENGTH = 4.1
_MOTION_SECONDS = 1.3  # In this time, what motion says falls by a factor of e.
_MISS_HEIGHTS = 0.163  # By how many box heights a prediction usually misses, at once and per second.
_MISS_HEIGHTS_PER_SECOND = 0.458
_OVERLAP_WEIGHT = 0.37  # For an end at which the track goes on, so that only a swap would link it to another.
_WEAKEST_LINK = 0.2


def tracker_trust(tracklets: Iterable[Tracklet], appearance: Appearance) -> float:
    """Return the log-odds to add to the tracker's word, from how often the crops contradict it in this footage."""
    pairs = []
    latest: dict[int, Tracklet] = {}
    for tracklet in tracklets:
        if tracklet.visible_seconds > _CLEAR_SECONDS:
            if tracklet.track in latest:
                pairs.append((latest[tracklet.track], tracklet))
            latest[tracklet.track] = tracklet
    pairs = pairs[:: len(pairs) // _MAX_TESTED_PAIRS + 1]
    earlier, later = (appearance.features(appearance.sums([pair[side] for pair in pairs])) for side in (0, 1))
    contradictions = int(((earlier.directions * later.directions).sum(axis=1) < _CONTRADICTING_COSINE).sum())
    rate = (contradictions + _USUAL_CONTRADICTION_RATE * _USUAL_RATE_PAIRS) / (len(pairs) + _USUAL_RATE_PAIRS)
    return _TRUST_WEIGHT * math.log(_USUAL_CONTRADICTION_RATE / rate)


def continuity_links(tracklets: Sequence[Tracklet], trust: float) -> Links:
    """Link each tracklet to the next of its track, and to others that begin where it was heading.

    Each camera's tracklets must be in the order of their first frames.
    """
    links: Links = {}
    latest: dict[int, int] = {}
    by_camera = defaultdict(list)
    for index, tracklet in enumerate(tracklets):
        if tracklet.track in latest:
            links[latest[tracklet.track], index] = max(_TRACKER_STRENGTH[tracklet.cut_before] + trust, 0)
        latest[tracklet.track] = index
        by_camera[tracklet.camera].append(index)
    for indices in by_camera.values():
        for earlier, later, strength in _motion([tracklets[index] for index in indices]):
            links[indices[earlier], indices[later]] = strength
    return links


def _motion(tracklets: list[Tracklet]) -> Iterator[tuple[int, int, float]]:
    """Rate the pairs from different tracks of one camera in which one ends and the other begins soon after."""
    beginning = np.flatnonzero([tracklet.cut_before is not Cut.LENGTH for tracklet in tracklets])
    later = [tracklets[index] for index in beginning]
    first_frames = np.array([tracklet.first_frame for tracklet in later])
    starts = np.array([tracklet.start for tracklet in later])
    entries = np.array([tracklet.entry for tracklet in later])
    tracks = np.array([tracklet.track for tracklet in later])
    weights = np.array([_OVERLAP_WEIGHT if tracklet.cut_before is Cut.OVERLAP else 1 for tracklet in later])
    for index, tracklet in enumerate(tracklets):
        if tracklet.cut_after is Cut.LENGTH:
            continue
        first = int(first_frames.searchsorted(tracklet.last_frame, "right"))
        soon = slice(first, int(starts.searchsorted(tracklet.end + 3 * _MOTION_SECONDS)))
        if soon.start >= soon.stop:
            continue
        gaps = (starts[soon] - tracklet.end).clip(0)
        misses = entries[soon] - tracklet.exit - gaps[:, None] * (*tracklet.velocity, 0)
        heights = (entries[soon, 2] + tracklet.exit.height) / 2
        errors = (misses**2).sum(axis=1) / (heights * (_MISS_HEIGHTS + _MISS_HEIGHTS_PER_SECOND * gaps)) ** 2
        strengths = _MOTION_STRENGTH * np.exp(-errors - gaps / _MOTION_SECONDS) * weights[soon]
        strengths *= _OVERLAP_WEIGHT if tracklet.cut_after is Cut.OVERLAP else 1
        for offset in np.flatnonzero((strengths > _WEAKEST_LINK) & (tracks[soon] != tracklet.track)).tolist():
            yield index, int(beginning[first + offset]), float(strengths[offset])
