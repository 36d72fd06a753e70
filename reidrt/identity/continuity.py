"""How strongly the tracker and motion say that one tracklet goes on in another."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from reidrt.identity.appearance import Appearance
from reidrt.identity.parameters import Parameters
from reidrt.identity.tracklets import UNBROKEN_CUTS, Cut, Tracklet

Links: TypeAlias = dict[tuple[int, int], float]
"""How strongly pairs of tracklets are linked, in about log-odds, by their positions in a list."""

# The share of doubtful places at which a tracker usually loses someone, and how many examples that counts as.
_USUAL_LOSS = 0.15
_USUAL_CUTS = 10
_MISS_GROWTH = 3  # Per second, as a multiple of the miss at once.
_WEAKEST_LINK = 0.2
_MAX_CHECKED = 1000


def tracker_trust(tracklets: Iterable[Tracklet], fitted: Parameters) -> float:
    """Return the log-odds to add to the tracker's word, from how seldom it loses people where they overlap.

    The crops have no say in it, since weak ones would contradict a right tracker.
    """
    cuts = Counter(tracklet.cut_before for tracklet in tracklets)
    losses = cuts[Cut.GAP]
    share = (losses + _USUAL_LOSS * _USUAL_CUTS) / (losses + cuts[Cut.OVERLAP] + _USUAL_CUTS)
    return fitted.trust_weight * max(1 - share / _USUAL_LOSS, 0)


def continuity_links(tracklets: Sequence[Tracklet], trust: float, fitted: Parameters) -> Links:
    """Link each tracklet to the next of its track, and to others that begin where it was heading.

    Each camera's tracklets must be in the order of their first frames.
    """
    strengths = {Cut.LENGTH: fitted.plain_link + trust, Cut.OVERLAP: fitted.overlap_link + trust}
    strengths |= {Cut.GAP: fitted.gap_link, Cut.LONG_GAP: fitted.gap_link / 2 + trust}
    links: Links = {}
    latest: dict[int, int] = {}
    by_camera = defaultdict(list)
    for index, tracklet in enumerate(tracklets):
        if tracklet.track in latest:
            links[latest[tracklet.track], index] = strengths[tracklet.cut_before]
        latest[tracklet.track] = index
        by_camera[tracklet.camera].append(index)
    for indices in by_camera.values():
        for earlier, later, strength in _motion([tracklets[index] for index in indices], fitted):
            links[indices[earlier], indices[later]] = strength
    return links


def with_motion_checked(links: Links, tracklets: Sequence[Tracklet], appearance: Appearance) -> Links:
    """Weaken the links by motion if the crops belie most of the strong ones, as where people take turns on one spot."""
    by_motion = [pair for pair in links if tracklets[pair[0]].track != tracklets[pair[1]].track]
    strong = [pair for pair in by_motion if links[pair] > appearance.parameters.motion_link / 2][:_MAX_CHECKED]
    ends = (appearance.features(appearance.sums([tracklets[pair[end]] for pair in strong])) for end in (0, 1))
    doubt = min(float(np.median([*appearance.evidence(*ends), *[0] * _USUAL_CUTS])), 0)
    weakened = links | {pair: links[pair] * math.exp(doubt) for pair in by_motion}
    return {pair: strength for pair, strength in weakened.items() if strength > _WEAKEST_LINK}


def _motion(tracklets: list[Tracklet], fitted: Parameters) -> Iterator[tuple[int, int, float]]:
    """Rate the pairs from different tracks of one camera in which one ends and the other begins soon after."""
    beginning = np.flatnonzero([tracklet.cut_before not in UNBROKEN_CUTS for tracklet in tracklets])
    later = [tracklets[index] for index in beginning]
    first_frames = np.array([tracklet.first_frame for tracklet in later])
    starts = np.array([tracklet.start for tracklet in later])
    entries = np.array([tracklet.entry for tracklet in later])
    tracks = np.array([tracklet.track for tracklet in later])
    is_mid_track = np.array([tracklet.cut_before is not Cut.TRACK for tracklet in later], int)
    for index, tracklet in enumerate(tracklets):
        if tracklet.cut_after in UNBROKEN_CUTS:
            continue
        first = int(first_frames.searchsorted(tracklet.last_frame, "right"))
        soon = slice(first, int(starts.searchsorted(tracklet.end + 3 * fitted.motion_seconds)))
        if soon.start >= soon.stop:
            continue
        gaps = (starts[soon] - tracklet.end).clip(0)
        misses = entries[soon] - tracklet.exit - gaps[:, None] * (*tracklet.velocity, 0)
        heights = (entries[soon, 2] + tracklet.exit.height) / 2
        errors = (misses**2).sum(axis=1) / (heights * fitted.motion_miss * (1 + _MISS_GROWTH * gaps)) ** 2
        strengths = fitted.motion_link * np.exp(-errors - gaps / fitted.motion_seconds)
        # Small crops cannot check a link that leaves or enters a track in its middle, against the tracker's word.
        broken_tracks = is_mid_track[soon] + (tracklet.cut_after is not Cut.TRACK)
        strengths /= (1 + (fitted.overruling_height / heights) ** 6) ** (broken_tracks / 2)
        for offset in np.flatnonzero((strengths > _WEAKEST_LINK) & (tracks[soon] != tracklet.track)).tolist():
            yield index, int(beginning[first + offset]), float(strengths[offset])
