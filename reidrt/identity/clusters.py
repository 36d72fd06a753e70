"""Tracklets grouped by person, and what can be asked of those groups. `link` and `find_people` both stand on it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.appearance import Appearance, Pooled
from reidrt.identity.clustering import cluster_tracklets
from reidrt.identity.known import Known, evidence_for, names_by, needed_evidence
from reidrt.identity.options import figure_distance
from reidrt.identity.parameters import FITTED
from reidrt.identity.tracklets import Cut, Tracklet
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery

Group: TypeAlias = list[Tracklet]

_MIN_CLEAR_SECONDS = 0.1  # Per track.
_BRIEF_SECONDS = 0.5
_MIN_TRAVEL = 0.4  # In box heights.
_FLICKER_SECONDS = 2.0  # Per track.


class Clusters:
    """Clusters embedded tracklets. Each camera's must be in the order of their first frames.

    Args:
        max_gap: An absence of more frames than this makes two people of one.
    """

    def __init__(self, model: ReIDModel, tracklets: Group, strictness: float, max_gap: int | None = None) -> None:
        self._model = model
        self._tracklets = tracklets
        self._strictness = strictness
        self._figure_distance = figure_distance(model)
        self._appearance = Appearance(tracklets, model.embedding_dim, self._figure_distance)
        groups = defaultdict(list)
        latest: dict[tuple[int, Hashable], tuple[int, int]] = {}
        labels = cluster_tracklets(tracklets, self._appearance, strictness)
        for tracklet, label in zip(tracklets, labels.tolist(), strict=True):
            absences, last_frame = latest.get((label, tracklet.camera), (0, tracklet.first_frame))
            if max_gap is not None and tracklet.first_frame - last_frame - 1 > max_gap:
                absences += 1
            latest[label, tracklet.camera] = absences, tracklet.first_frame + tracklet.frames - 1
            groups[label, absences].append(tracklet)
        # Each person's or stray's tracklets, the first to appear first.
        self.groups: list[Group] = sorted(groups.values(), key=lambda group: min(own.start for own in group))

    def likeness(self, groups: Sequence[Group], pairs: Array) -> Array:
        """Return the log-likelihood ratio of "one person" to "two" for each pair of positions in `groups`."""
        features = self._appearance.features(self._appearance.sums(list(map(Pooled.of, groups))))
        blocks = np.array_split(pairs, len(pairs) // 4096 + 1)
        return np.concatenate([self._appearance.evidence(*map(features.at, block.T)) for block in blocks])

    def evidence(self, groups: Sequence[Group], known: Known) -> Array:
        """Return the log-likelihood ratio that each known person is each of the groups, as (known, groups)."""
        return evidence_for(known, list(map(Pooled.of, groups)), self._tracklets, self._figure_distance)

    def names(self, groups: Sequence[Group], known: Known) -> list[str | None]:
        """Give each name to at most one of the groups."""
        return names_by(self.evidence(groups, known), known, self._strictness)

    def all_matches(self, known: Known) -> list[str | None]:
        """Give each name to every group that matches it, but for those that were in view beside a better match."""
        names: list[str | None] = [None] * len(self.groups)
        seen = [index for index, group in enumerate(self.groups) if known and any(one.visible_seconds for one in group)]
        evidence = self.evidence([self.groups[number] for number in seen], known)
        # As for a name, a photo that is somewhat like several people needs more.
        rivals = np.logaddexp.reduce(np.sort(evidence)[:, :-1], axis=1, initial=-np.inf, keepdims=True)
        bar = needed_evidence(FITTED.excluding_evidence, len(seen), self._strictness) + rivals.clip(0) / 4
        taken: dict[str, Group] = defaultdict(list)
        for row, column in sorted(np.argwhere(evidence > bar).tolist(), key=lambda place: -evidence[tuple(place)]):
            name = list(known)[row]
            group = self.groups[seen[column]]
            if names[seen[column]] is None and not _are_together(group, taken[name]):
                names[seen[column]] = name
                taken[name] += group
        return names

    def gallery(self, groups: Sequence[Group]) -> Gallery:
        """Make a gallery of the groups, with labels from 1."""
        gallery = Gallery(self._model)
        if groups:
            lasts = [max(group, key=lambda tracklet: tracklet.end) for group in groups]
            cameras: list[Any] = [last.camera for last in lasts]
            names = [camera if camera is None or type(camera) is int else str(camera) for camera in cameras]
            sums = np.array([Pooled.of(group).embedding_sum for group in groups])
            gallery.add(range(1, len(groups) + 1), sums, camera=names, time=[last.end for last in lasts])
        return gallery


def is_scrap(group: Group, min_seconds: float) -> bool:
    """Tell whether a group has boxes for too short a time, or only hidden ones that go nowhere, or is debris.

    Such boxes lie outside the frame, on a part of someone, or between two people. Debris is what a crowd leaves: tracks
    of a moment and pieces of others' tracks that add up to little, or several tracks that show little per piece.
    """
    tracks = _tracks_of(group)
    clear = sum(own.visible_seconds for own in group)
    is_hidden = clear < min(min_seconds, _MIN_CLEAR_SECONDS) * len(tracks) and not any(map(_travels, tracks))
    brief = min(min_seconds, _BRIEF_SECONDS)
    whole = [_seconds(track) for track in tracks if track[0].cut_before is track[-1].cut_after is Cut.TRACK]
    is_little = max(whole, default=0) < brief and clear < 2 * brief and _seconds(group) < 4 * brief
    pieces = len(tracks) - len(whole)
    is_patchwork = len(tracks) > 2 and clear < brief * pieces
    return not clear or is_hidden or is_little or is_patchwork or _seconds(group) < min_seconds


def is_furniture(group: Group) -> bool:
    """Tell whether a group is something that a detector boxes now and then for a moment, and that never travels."""
    tracks = _tracks_of(group)
    is_seldom = _seconds(group) < (max(own.end for own in group) - min(own.start for own in group)) / 2
    flickers = len(tracks) > 2 and _seconds(group) < _FLICKER_SECONDS * len(tracks)
    return is_seldom and flickers and not any(map(_travels, tracks))


def _seconds(tracklets: Group) -> float:
    return round(sum(own.end - own.start for own in tracklets), 6)


def _tracks_of(group: Group) -> list[Group]:
    tracks = defaultdict(list)
    for tracklet in group:
        tracks[tracklet.track].append(tracklet)
    return list(tracks.values())


def _travels(tracklets: Group) -> bool:
    places = np.array([place for own in tracklets for place in (own.entry, own.exit)])
    return bool(np.ptp(places[:, :2], axis=0).max() > _MIN_TRAVEL * places[:, 2].max())


def _are_together(group: Group, others: Group) -> bool:
    """Tell whether most of a group's tracklets share time on a camera with the others."""
    cameras = np.array([str(own.camera) for own in others], str)
    starts, ends = np.reshape([(own.start, own.end) for own in others], (-1, 2)).T
    some = group[:: len(group) // 100 + 1]
    shared = [((cameras == str(own.camera)) & (starts < own.end) & (ends > own.start)).any() for own in some]
    return bool(np.mean(shared) > 0.5)
