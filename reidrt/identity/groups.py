"""The groups of an agglomerative clustering: their members, appearances, frames and neighbours."""

import bisect
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.appearance import Appearance, Features, Observed
from reidrt.identity.continuity import Links

Span: TypeAlias = tuple[int, int, int]  # A first frame, a last frame, and the member that was in view in them.


class Member(Observed, Protocol):
    """What is clustered: a tracklet, or a person whom a Linker remembers. `Tracklet` says what these mean."""

    @property
    def spans(self) -> Mapping[Hashable, Sequence[tuple[int, int]]]: ...

    @property
    def track_count(self) -> float: ...


class Groups:
    """A partition of members. At first each is a group of its own, with its own number."""

    def __init__(self, members: Sequence[Member], links: Links, appearance: Appearance) -> None:
        self.members = members
        self.appearance = appearance
        self.member_sums = appearance.sums(members)
        self.sums = self.member_sums.copy()
        self.labels = list(range(len(members)))
        self.versions = [0] * len(members)  # A number per group that changes whenever the group does.
        self.links: list[dict[int, float]] = [{} for _ in members]
        for (first, second), strength in links.items():
            self.links[first][second] = self.links[second][first] = strength
        # For each group, the groups that it may join, with the summed strength of the links between them.
        self.neighbours = [dict(own) for own in self.links]
        self.contents = [[index] for index in self.labels]  # Each group's members.
        self._spans = [
            {camera: [(*span, index) for span in spans] for camera, spans in member.spans.items()}
            for index, member in enumerate(members)
        ]
        self.first_frames = [min((own[0][0] for own in one.spans.values() if own), default=0) for one in members]
        self._unused: list[int] = []

    @property
    def visible_seconds(self) -> Array:
        return self.sums[:, -1]

    def features(self, groups: Array) -> Features:
        return self.appearance.features(self.sums[groups])

    def evidence(self, firsts: Array, seconds: Array) -> Array:
        return self.appearance.evidence(self.features(firsts), self.features(seconds))

    def neighbouring_pairs(self) -> list[tuple[int, int]]:
        return [(first, second) for first, own in enumerate(self.neighbours) for second in own if first < second]

    def alive(self) -> Array:
        return np.flatnonzero([bool(contents) for contents in self.contents])

    def frames(self, group: int) -> int:
        return sum(last - first + 1 for spans in self._spans[group].values() for first, last, _ in spans)

    def cameras(self, group: int) -> set[Hashable]:
        return {camera for camera, spans in self._spans[group].items() if spans}

    def clashes(self, first: int, second: int) -> Iterator[tuple[Span, Span]]:
        """Yield the pairs of spans, one of each group, that share a frame of a camera."""
        for camera, own in self._spans[first].items():
            fewer, more = sorted((own, self._spans[second].get(camera, [])), key=len)
            for span in fewer:
                position = bisect.bisect_left(more, (span[1] + 1,)) - 1
                while position >= 0 and more[position][1] >= span[0]:
                    yield span, more[position]
                    position -= 1

    def merge(self, first: int, second: int) -> int:
        """Make one group of two, and return its number."""
        return self._absorb(*sorted((first, second), key=lambda group: -len(self.contents[group])))

    def swap(self, first: int, second: int, members: list[int]) -> bool:
        """Move members of two groups each to the other one, unless that would empty a group."""
        targets = [second if self.labels[member] == first else first for member in members]
        if targets.count(second) == len(self.contents[first]) or targets.count(first) == len(self.contents[second]):
            return False
        for member, target in zip(members, targets, strict=True):
            self._absorb(target, self.release(member))
        return True

    def _absorb(self, kept: int, gone: int) -> int:
        for member in self.contents[gone]:
            self.labels[member] = kept
        self.contents[kept] += self.contents[gone]
        for camera, spans in self._spans[gone].items():
            for span in spans:
                bisect.insort(self._spans[kept].setdefault(camera, []), span)
        for other, strength in self.neighbours[gone].items():
            del self.neighbours[other][gone]
            self.connect(kept, other, strength)
        self._set_sum(kept, self.sums[kept] + self.sums[gone])
        self.contents[gone] = []
        self._spans[gone] = {}
        self.neighbours[gone] = {}
        self.versions[gone] += 1
        self._unused.append(gone)
        return kept

    def release(self, member: int) -> int:
        """Take a member out of its group, which must have others, and return the number of its new one."""
        old = self.labels[member]
        new = self._unused.pop()
        self.labels[member] = new
        self.contents[old].remove(member)
        self.contents[new] = [member]
        for camera in self.members[member].spans:
            spans = self._spans[old][camera]
            self._spans[new][camera] = [span for span in spans if span[2] == member]
            self._spans[old][camera] = [span for span in spans if span[2] != member]
        for other, strength in self.links[member].items():
            if self.labels[other] in self.neighbours[old]:
                self.connect(old, self.labels[other], -strength)
            self.connect(new, self.labels[other], strength)
        self._set_sum(new, self.member_sums[member])
        self._set_sum(old, self.sums[old] - self.sums[new])
        return new

    def connect(self, first: int, second: int, strength: float = 0) -> None:
        if first != second:
            total = max(self.neighbours[first].get(second, 0) + strength, 0)
            self.neighbours[first][second] = self.neighbours[second][first] = total

    def _set_sum(self, group: int, value: Array) -> None:
        self.sums[group] = value
        self.versions[group] += 1
