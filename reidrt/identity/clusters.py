"""Tracklets grouped by person, and what can be asked of those groups. `link` and `find_people` both stand on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.appearance import Appearance, Pooled
from reidrt.identity.clustering import cluster_tracklets
from reidrt.identity.known import Known, absence_evidence, evidence_for, names_of
from reidrt.identity.options import figure_distance
from reidrt.identity.tracklets import Tracklet
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery

Group: TypeAlias = list[Tracklet]


class Clusters:
    """Clusters embedded tracklets. Each camera's must be in the order of their first frames.

    Args:
        max_gap: An absence of more frames than this makes two people of one.

    Attributes:
        groups: Each person's or stray's tracklets, the first to appear first.
    """

    def __init__(
        self, model: ReIDModel, tracklets: Sequence[Tracklet], strictness: float, max_gap: int | None = None
    ) -> None:
        self._model = model
        self._tracklets = tracklets
        self._strictness = strictness
        self._figure_distance = figure_distance(model)
        self._appearance = Appearance(tracklets, model.embedding_dim, self._figure_distance)
        groups = defaultdict(list)
        latest: dict[tuple[int, Hashable], tuple[int, int]] = {}
        for tracklet, label in zip(
            tracklets, cluster_tracklets(tracklets, self._appearance, strictness).tolist(), strict=True
        ):
            absences, last_frame = latest.get((label, tracklet.camera), (0, tracklet.first_frame))
            if max_gap is not None and tracklet.first_frame - last_frame - 1 > max_gap:
                absences += 1
            latest[label, tracklet.camera] = absences, tracklet.first_frame + tracklet.frames - 1
            groups[label, absences].append(tracklet)
        self.groups: list[Group] = sorted(groups.values(), key=lambda group: min(own.start for own in group))

    def likeness(self, groups: Sequence[Group], pairs: Array) -> Array:
        """Return the log-likelihood ratio of "one person" to "two" for each pair of positions in `groups`."""
        features = self._appearance.features(self._appearance.sums(list(map(Pooled.of, groups))))
        blocks = np.array_split(pairs, len(pairs) // 4096 + 1)
        return np.concatenate([self._appearance.evidence(*map(features.at, block.T)) for block in blocks])

    def evidence(self, groups: Sequence[Group], known: Known) -> Array:
        """Return the log-likelihood ratio that each known person is each of the groups, as (known, groups)."""
        if not (groups and known):
            return np.empty((len(known), len(groups)))
        return evidence_for(list(known.values()), list(map(Pooled.of, groups)), self._tracklets, self._figure_distance)

    def names(self, groups: Sequence[Group], known: Known) -> list[str | None]:
        """Give each name to at most one of the groups."""
        pooled = list(map(Pooled.of, groups))
        return names_of(pooled, self._tracklets, known, self._figure_distance, self._strictness)

    def all_matches(self, known: Known) -> list[str | None]:
        """Give each name to every group that matches it, but for those that were in view beside a better match."""
        names: list[str | None] = [None] * len(self.groups)
        seen = [
            number for number, group in enumerate(self.groups) if known and any(own.visible_seconds for own in group)
        ]
        evidence = self.evidence([self.groups[number] for number in seen], known)
        bar = absence_evidence(max(len(seen), 1), self._strictness)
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
            gallery.add(
                range(1, len(groups) + 1),
                np.array([Pooled.of(group).embedding_sum for group in groups]),
                camera=[camera if camera is None or type(camera) is int else str(camera) for camera in cameras],
                time=[last.end for last in lasts],
            )
        return gallery


def _are_together(group: Group, others: Group) -> bool:
    """Tell whether most of a group's tracklets share time on a camera with the others."""
    cameras = np.array([str(own.camera) for own in others], str)
    starts, ends = np.reshape([(own.start, own.end) for own in others], (-1, 2)).T
    some = group[:: len(group) // 100 + 1]
    shared = [((cameras == str(own.camera)) & (starts < own.end) & (ends > own.start)).any() for own in some]
    return bool(np.mean(shared) > 0.5)
