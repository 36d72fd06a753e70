"""The people whom a Linker remembers, and the recent tracklets whose owners may still change."""

from __future__ import annotations

from array import array
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.appearance import Pooled, unit_length, usual_height
from reidrt.identity.people import joined, stretches_of, time_in_view
from reidrt.identity.tracklets import Tracklet

# What is kept of one person is bounded, so that someone who is always in view costs no more each hour.
_MAX_SECONDS = 120.0  # Older crops fade beyond this.
_MAX_ALIASES = 10_000
_MAX_STRETCHES = 2000
_MAX_SAMPLES = 12

_MAX_COMPARED_STRETCHES = 200
_MAX_SAMPLED_PEOPLE = 200


@dataclass(slots=True, eq=False)
class Identity:
    """All that is settled about one person. The crops and `track_count` are the sums of their tracklets'."""

    id: int = 0  # It is 0 until someone needs it, so that passing guesses use up no ids.
    aliases: array[int] = field(default_factory=lambda: array("q"))  # The ids that have been merged into this one.
    seen_with: set[Identity] = field(default_factory=set)  # Those whose ids were given in one frame with one of these.
    embedding_sum: Array | None = None
    camera_seconds: dict[Hashable, float] = field(default_factory=dict)
    track_count: float = 0.0
    # When each camera saw them. `earlier_frames` and `earlier_seconds` are of those that were dropped.
    stretches: dict[Hashable, Array] = field(default_factory=dict)
    earlier_frames: int = 0
    earlier_seconds: float = 0.0
    # Their latest tracklets, from which appearances are measured.
    samples: list[Tracklet] = field(default_factory=list)
    # `camera` and `time`: where and when they were last seen.
    camera: Hashable = None
    time: float = 0.0

    @property
    def visible_seconds(self) -> float:
        return sum(self.camera_seconds.values())

    @property
    def height(self) -> float:
        return usual_height(self.samples)

    @property
    def frames(self) -> int:
        return self.earlier_frames + sum(int(own["frames"].sum()) for own in self.stretches.values())

    @property
    def spans(self) -> dict[Hashable, list[tuple[int, int]]]:
        latest = {camera: own[-_MAX_COMPARED_STRETCHES:] for camera, own in self.stretches.items()}
        return {camera: own[["first_frame", "last_frame"]].tolist() for camera, own in latest.items()}

    def absorb(self, other: Identity) -> None:
        """Add another's crops and time. It changes no container in place, so a shallow copy of an Identity is safe."""
        fade = _MAX_SECONDS / max(self.visible_seconds + other.visible_seconds, _MAX_SECONDS)
        added = {camera: self.camera_seconds.get(camera, 0) + own for camera, own in other.camera_seconds.items()}
        self.camera_seconds = {camera: fade * own for camera, own in (self.camera_seconds | added).items()}
        if other.embedding_sum is not None:
            earlier = 0 if self.embedding_sum is None else self.embedding_sum
            self.embedding_sum = (earlier + other.embedding_sum) * np.float32(fade)
        self.track_count += other.track_count
        self.samples = sorted(self.samples + other.samples, key=lambda tracklet: tracklet.track)[-_MAX_SAMPLES:]
        self.earlier_frames += other.earlier_frames
        self.earlier_seconds += other.earlier_seconds
        merged = {camera: joined(self.stretches.get(camera, own[:0]), own) for camera, own in other.stretches.items()}
        self.stretches = self.stretches | merged
        if any(len(own) > _MAX_STRETCHES for own in self.stretches.values()):
            self._drop_old_stretches()

    def absorb_tracklets(self, tracklets: list[Tracklet]) -> None:
        """Add tracklets of one camera."""
        samples = [tracklet for tracklet in tracklets if tracklet.embedding_sum is not None]
        added = Identity(stretches={tracklets[0].camera: stretches_of(tracklets)}, samples=samples)
        if samples:
            added.embedding_sum, added.camera_seconds, _ = Pooled.of(samples)
            added.track_count = sum(tracklet.track_count for tracklet in samples)
        self.absorb(added)

    def _drop_old_stretches(self) -> None:
        frames, seconds = time_in_view(self.stretches)
        self.stretches = {camera: own[-_MAX_STRETCHES // 2 :].copy() for camera, own in self.stretches.items()}
        kept_frames, kept_seconds = time_in_view(self.stretches)
        self.earlier_frames += frames - kept_frames
        self.earlier_seconds += seconds - kept_seconds


class PersonStore:
    """People, the one who was seen longest ago first. It is not thread-safe."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.next_id = 1
        self.people: OrderedDict[Identity, None] = OrderedDict()
        # Per camera, the tracklets that are not settled yet with their owners, in the order of their starts.
        self.recent: dict[Hashable, dict[Tracklet, Identity]] = defaultdict(dict)
        # Per camera and track, the last tracklet that was settled, with its owner.
        self.anchors: dict[Hashable, dict[int, tuple[Tracklet, Identity]]] = defaultdict(dict)

    def enrol(self, camera: Hashable, time: float) -> Identity:
        identity = Identity(camera=camera, time=time)
        self.people[identity] = None
        return identity

    def id_of(self, identity: Identity) -> int:
        if not identity.id:
            identity.id = self.next_id
            self.next_id += 1
        return identity.id

    def mark_seen(self, identities: list[Identity], camera: Hashable, time: float) -> None:
        """Note who is in view, and forget those who were seen longest ago if there are too many."""
        in_view = set(identities)
        for identity in identities:
            identity.seen_with |= in_view
            identity.seen_with.remove(identity)
            identity.camera = camera
            identity.time = time
            self.people.move_to_end(identity)
        while len(self.people) > max(self.capacity, len(identities)):
            self._hand_over(self.people.popitem(last=False)[0], None)

    def merge(self, kept: Identity, gone: Identity) -> None:
        """Make one person of two. If they were ever given in one frame, the ids that are given up stay unresolved."""
        kept.absorb(gone)
        if gone.id and kept not in gone.seen_with:
            kept.aliases.extend([gone.id, *gone.aliases])
            del kept.aliases[:-_MAX_ALIASES]
            kept.seen_with |= gone.seen_with
            for other in gone.seen_with:
                other.seen_with.add(kept)
        if gone.time > kept.time:
            kept.camera = gone.camera
            kept.time = gone.time
            self.people.move_to_end(kept)
        del self.people[gone]
        self._hand_over(gone, kept)

    def settle(self, camera: Hashable, tracklets: Iterable[Tracklet]) -> None:
        """Make recent tracklets their owners' for good."""
        for tracklet in tracklets:
            owner = self.recent[camera].pop(tracklet)
            owner.absorb_tracklets([tracklet])
            self.anchors[camera][tracklet.track] = tracklet, owner

    def with_recent(self, identities: Iterable[Identity], cameras: Iterable[Hashable]) -> dict[Identity, Identity]:
        """Return each identity as it would be if its recent tracklets on these cameras were settled."""
        views = {identity: identity for identity in identities}
        for camera in cameras:
            owned = defaultdict(list)
            for tracklet, owner in self.recent[camera].items():
                if owner in views:
                    owned[owner].append(tracklet)
            for owner, tracklets in owned.items():
                views[owner] = replace(views[owner])
                views[owner].absorb_tracklets(tracklets)
        return views

    def samples(self) -> list[Tracklet]:
        """Return tracklets of those who were seen last, from which to measure appearances."""
        latest = islice(reversed(self.people), _MAX_SAMPLED_PEOPLE)
        settled = [tracklet for identity in latest for tracklet in identity.samples]
        recent = [tracklet for own in self.recent.values() for tracklet in own]
        return sorted(settled + recent, key=lambda tracklet: (tracklet.track, tracklet.first_frame))

    def nearest(self, queries: Array, count: int) -> list[Identity]:
        """Return everyone who is among the `count` nearest to a query. Recent tracklets stand for their owners too."""
        entries = [(identity, identity.embedding_sum) for identity in self.people]
        entries += [(owner, own.embedding_sum) for recent in self.recent.values() for own, owner in recent.items()]
        owners = [owner for owner, embedding_sum in entries if embedding_sum is not None]
        if len(self.people) <= 2 * count or not owners:
            return list(self.people)
        cosines = queries @ unit_length(np.array([own for _, own in entries if own is not None])).T
        found: dict[Identity, None] = {}
        for ranking in np.argsort(-cosines, axis=1)[:, : 8 * count].tolist():
            found |= dict.fromkeys(list(dict.fromkeys(owners[index] for index in ranking))[:count])
        return list(found)

    def resolve(self, ids: Array) -> Array:
        """Replace each id that has been merged into another by that one."""
        merged = [identity for identity in self.people if identity.aliases]
        if not merged:
            return ids
        aliases = np.concatenate([np.array(identity.aliases) for identity in merged])
        targets = np.repeat([identity.id for identity in merged], [len(identity.aliases) for identity in merged])
        order = np.argsort(aliases)
        places = order[np.searchsorted(aliases, ids, sorter=order).clip(max=len(order) - 1)]
        return np.where(aliases[places] == ids, targets[places], ids)

    def _hand_over(self, gone: Identity, heir: Identity | None) -> None:
        """Give someone's recent tracklets and anchors to another, or drop them."""
        for other in gone.seen_with:
            other.seen_with.remove(gone)
        gone.seen_with.clear()
        for camera, recent in self.recent.items():
            self.recent[camera] = {own: new for own, old in recent.items() if (new := heir if old is gone else old)}
        for camera, anchors in self.anchors.items():
            heirs = ((own, heir if old is gone else old) for own, old in anchors.values())
            self.anchors[camera] = {own.track: (own, new) for own, new in heirs if new}
