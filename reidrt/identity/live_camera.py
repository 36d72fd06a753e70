"""One camera of a Linker: its clock, its tracks, and when to review them."""

import math
import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TypeAlias

from reidrt.arrays import Array
from reidrt.footage import OutageWatch
from reidrt.identity.review import Reviewer
from reidrt.identity.store import Identity, PersonStore
from reidrt.identity.tracklets import Cut, Place, TrackCutter, Tracklet

InView: TypeAlias = dict[Hashable, tuple[int, Place]]  # The tracks of a frame, each with its person's id and its place.

_RECENT_SECONDS = 4.0  # For how long a tracklet's owner may change.
_REVIEW_SECONDS = 0.5
_TELLING_SECONDS = 0.4  # A tracklet that began at a doubtful place is reviewed early, once it has this much.
_REVIEWED_MEMBERS_PER_BOX = 6
_TRACK_MEMORY_SECONDS = 6.0
_SMALLEST_STEP_SECONDS = 1e-3


class LiveCamera:
    """Follows a camera's frames. Hold `lock` for a whole frame, and the store's lock in each call."""

    def __init__(
        self, name: Hashable, store: PersonStore, frame: int, time: float, saved: InView | None = None
    ) -> None:
        self.lock = threading.Lock()
        self.frame = frame  # How many frames it has been given.
        self.time = time  # The latest frame's, or before any the time from which its own clock runs.
        self._name = name
        self._store = store
        self._cutter = TrackCutter(name, _TRACK_MEMORY_SECONDS)
        self._outages = OutageWatch()
        self._is_running = False
        self._reviewed = time
        self._review_credit = 0.0
        self._saved = saved or {}
        self._latest: dict[Hashable, Tracklet] = {}

    def reset(self) -> None:
        """Forget the tracks and where they were heading."""
        self._cutter.reset()
        self._store.settle(self._name, list(self._store.recent[self._name]))
        self._store.anchors[self._name].clear()
        self._is_running = False
        self._saved = {}

    def in_view(self) -> InView:
        recent = self._store.recent[self._name]
        own = {key: (recent[one].id, one.exit) for key, one in self._latest.items() if one in recent}
        return own or self._saved

    def advance(
        self, time: float | None, frame_seconds: float, boxes: Array, ids: Sequence[Hashable]
    ) -> tuple[list[Tracklet], list[float]]:
        """Take the next frame. Return each box's tracklet, and its crop's visible time: 0 for "do not embed"."""
        if time is None:
            time = self.time + frame_seconds * bool(self.frame)
        elif self._is_running and self._outages.is_outage(time - self.time):
            self.reset()
        elif self._is_running:
            time = max(time, self.time + _SMALLEST_STEP_SECONDS)  # Coarse clocks give several frames one time.
        self.frame += 1
        tracklets, seconds = self._cutter.advance(self.frame, time, boxes, ids)
        self._latest = dict(zip(ids, tracklets, strict=True))
        if self._saved and abs(time - self.time) < _TRACK_MEMORY_SECONDS:
            self._resume()
        self._saved = {}
        self.time = time
        self._is_running = True
        return tracklets, seconds

    def _resume(self) -> None:
        """Give saved people their tracks again, where those are still in place. A new tracker reuses ids."""
        people = {identity.id: identity for identity in self._store.people}
        for key, (person, place) in self._saved.items():
            tracklet = self._latest.get(key)
            if tracklet and person in people and math.dist(place, tracklet.entry) < place.height / 2:
                earlier = replace(tracklet, first_frame=self.frame - 1, last_frame=self.frame - 1, cut_after=Cut.LENGTH)
                tracklet.cut_before = Cut.LENGTH
                self._store.anchors[self._name][tracklet.track] = earlier, people[person]

    def identify(
        self, in_view: list[Tracklet], embedded: list[Tracklet], reviewer: Reviewer, crops: int
    ) -> list[Identity]:
        """Return the owners of the frame's tracklets, which are all different. The `embedded` have a new crop."""
        store = self._store
        recent = store.recent[self._name]
        new = [tracklet for tracklet in in_view if tracklet not in recent]
        self._continue_tracks(in_view, new)
        owners = [recent[tracklet] for tracklet in in_view]

        # A review costs in proportion to its members. The credit keeps that in proportion to the boxes in a crowd.
        self._review_credit = min(self._review_credit + _REVIEWED_MEMBERS_PER_BOX * len(in_view), 0)
        has_news = any(own.cut_before in (Cut.TRACK, Cut.LONG_GAP) for own in new)
        has_news |= any(
            own.cut_before is not Cut.LENGTH and own.visible_seconds >= _TELLING_SECONDS for own in embedded
        )
        has_changed = any(tracklet.end > min(self._reviewed, self.time) for tracklet in recent)
        is_due = has_changed and abs(self.time - self._reviewed) >= _REVIEW_SECONDS - 1e-6
        has_clash = len(set(owners)) < len(owners)  # Another camera's review may have merged two of them.
        if (has_news and self._review_credit >= 0) or is_due or has_clash:
            self._review_credit -= reviewer.review(self._name, crops)
            self._reviewed = self.time
            owners = [store.recent[self._name][tracklet] for tracklet in in_view]
        self._settle_old()
        store.mark_seen(owners, self._name, self.time)
        return owners

    def _continue_tracks(self, in_view: list[Tracklet], new: list[Tracklet]) -> None:
        """Give each new tracklet to the owner of its track, unless they are in view elsewhere or there is none."""
        if not new:
            return
        store = self._store
        recent = store.recent[self._name]
        owner_of_track = {track: owner for track, (_, owner) in store.anchors[self._name].items()}
        owner_of_track |= {tracklet.track: owner for tracklet, owner in recent.items()}
        taken = {recent.get(tracklet) for tracklet in in_view} | {None}
        for tracklet in new:
            owner = owner_of_track.get(tracklet.track)
            recent[tracklet] = store.enrol(self._name, self.time) if owner is None or owner in taken else owner
            taken.add(recent[tracklet])

    def _settle_old(self) -> None:
        store = self._store
        store.settle(self._name, [own for own in store.recent[self._name] if own.end < self.time - _RECENT_SECONDS])
        anchors = store.anchors[self._name]
        old = {track for track, (own, _) in anchors.items() if own.end < self.time - _TRACK_MEMORY_SECONDS - 1}
        for track in old - {tracklet.track for tracklet in store.recent[self._name]}:
            del anchors[track]
