"""The Linker's review: clustering one camera's recent tracklets again, together with the people that they may be."""

from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from reidrt.identity.appearance import Appearance
from reidrt.identity.clustering import Census, cluster_live
from reidrt.identity.continuity import Links, continuity_links, tracker_trust
from reidrt.identity.parameters import LIVE
from reidrt.identity.store import Identity, PersonStore
from reidrt.identity.tracklets import FULL_SECONDS, Tracklet

_CANDIDATES = 10
_MIN_NEWCOMER_SECONDS = 0.6
_MAX_CROPS_UNMEASURED = 300


class Reviewer:
    """Corrects the owners in a store, and merges people who turn out to be one."""

    def __init__(self, store: PersonStore, width: int, figure_distance: float, strictness: float) -> None:
        self._store = store
        self._width = width
        self._figure_distance = figure_distance
        self._strictness = strictness
        self._crops_measured = 0
        self._appearance = Appearance([], width, figure_distance, LIVE)
        self._trust = 0.0

    def review(self, camera: Hashable, crops: int) -> int:
        """Review a camera, and return how many members that took. `crops` is the number embedded so far."""
        store = self._store
        if crops - self._crops_measured > min(self._crops_measured / 10, _MAX_CROPS_UNMEASURED):
            samples = store.samples()
            self._appearance = Appearance(samples, self._width, self._figure_distance, LIVE)
            self._trust = tracker_trust(samples, LIVE)
            self._crops_measured = crops
        tracklets = list(store.recent[camera])
        views = store.with_recent(self._candidates(camera), [other for other in store.recent if other != camera])
        people = [identity for identity, view in views.items() if view.stretches or view.embedding_sum is not None]
        others = [identity for identity in store.people if identity not in views]
        whole = sum(min(identity.visible_seconds / FULL_SECONDS, 1) for identity in others)
        census = Census(whole, sum(identity.track_count for identity in others))
        members: list[Tracklet | Identity] = [*tracklets, *(views[identity] for identity in people)]
        links = self._links(camera, tracklets, people)
        labels = cluster_live(members, links, self._appearance, self._strictness, census)
        owners = [*store.recent[camera].values(), *people]
        keepers = self._merge_by_cluster(owners, labels, [member.frames for member in members])
        self._reassign(camera, dict(zip(tracklets, labels, strict=False)), keepers)
        return len(members)

    def _candidates(self, camera: Hashable) -> list[Identity]:
        """Return those whom the camera saw lately, and those who look most like its recent tracks."""
        store = self._store
        by_track = defaultdict(list)
        for tracklet in store.recent[camera]:
            if tracklet.embedding_sum is not None:
                by_track[tracklet.track].append(tracklet.embedding_sum)
        queries = np.array([np.sum(embedding_sums, axis=0) for embedding_sums in by_track.values()], np.float32)
        anchored = [owner for _, owner in store.anchors[camera].values()]
        nearest = store.nearest(queries.reshape(-1, self._width), _CANDIDATES)
        return [*store.recent[camera].values(), *anchored, *nearest]

    def _links(self, camera: Hashable, tracklets: list[Tracklet], people: list[Identity]) -> Links:
        """Link the members, which are the tracklets and then the people. An anchor's links are its owner's."""
        store = self._store
        person_index = {identity: index for index, identity in enumerate(people, len(tracklets))}
        member_of = {tracklet: person_index[owner] for tracklet, owner in store.anchors[camera].values()}
        member_of |= {tracklet: index for index, tracklet in enumerate(tracklets)}
        ordered = sorted(member_of, key=lambda tracklet: tracklet.first_frame)
        links: Links = defaultdict(float)
        for pair, strength in continuity_links(ordered, self._trust, LIVE).items():
            first, second = sorted(member_of[ordered[index]] for index in pair)
            if first < len(tracklets):
                links[first, second] += strength
        return links

    def _merge_by_cluster(self, owners: list[Identity], labels: list[int], frames: list[int]) -> dict[int, Identity]:
        """Merge the identities that have most of their frames in one cluster, and return who is left for each label.

        Of those with an id and with settled crops, the one who was seen longest keeps their id.
        """
        votes: dict[Identity, Counter[int]] = defaultdict(Counter)
        for owner, label, count in zip(owners, labels, frames, strict=True):
            votes[owner][label] += count
        keepers: dict[int, Identity] = {}
        ranked = sorted(votes, key=lambda one: (not one.id, not one.visible_seconds, -votes[one].total(), one.id))
        for identity in ranked:
            ((label, _),) = votes[identity].most_common(1)
            if keepers.setdefault(label, identity) is not identity:
                self._store.merge(keepers[label], identity)
        return keepers

    def _reassign(self, camera: Hashable, labels: dict[Tracklet, int], keepers: dict[int, Identity]) -> None:
        """Give each recent tracklet to its cluster's identity. A cluster that has none is someone new."""
        recent = self._store.recent[camera]
        placed = {tracklet: keepers[label] for tracklet, label in labels.items() if label in keepers}
        unclaimed = defaultdict(list)
        for tracklet, label in labels.items():
            if label not in keepers:
                unclaimed[label].append(tracklet)
        for own in unclaimed.values():
            owner = recent[own[0]]
            others_of_owner = (other for other, rival in placed.items() if rival is owner)
            first, last = own[0].first_frame, own[-1].last_frame
            is_owner_elsewhere = any(one.first_frame <= last and first <= one.last_frame for one in others_of_owner)
            # A few poor crops are no reason for a new id, which would only flicker.
            if is_owner_elsewhere or sum(tracklet.visible_seconds for tracklet in own) >= _MIN_NEWCOMER_SECONDS:
                owner = self._store.enrol(camera, own[-1].end)
            placed |= dict.fromkeys(own, owner)
        recent.update(placed)
