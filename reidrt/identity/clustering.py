"""From tracklets to people, by agglomerative clustering.

Two groups join when the evidence of their appearances, plus the prior log-odds of a join, is above 0. The prior is
high where the tracker or motion links them. Otherwise it is minus a cost, which grows with the number of people,
and falls as the footage shows that people come back.
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.appearance import Appearance
from reidrt.identity.conflicts import exchange_parts, members_to_release
from reidrt.identity.continuity import Links, continuity_links, tracker_trust, with_motion_checked
from reidrt.identity.groups import Groups, Member
from reidrt.identity.tracklets import FULL_SECONDS, Tracklet

_MAX_RELEASING_ROUNDS = 6

_UNSEEN_RETURN_SHARE = 0.2  # So many of the people are taken to return before any has been found to.
_PRIOR_COUNT = 3

_NEAREST = 10
_MIN_NEIGHBOUR_SECONDS = 0.1
_MIN_EXCHANGE_EVIDENCE = -6.0

# Two large groups that clash are offered again at each small join, and trying them takes time in proportion to their
# size. So within a round they wait until they have changed by this share of their members.
_LARGE_PAIR = 600
_RETRY_SHARE = 0.05

_BLOCK_VALUES = 1 << 19
_BLOCK_PAIRS = 1024

_Offer: TypeAlias = tuple[float, int, int, int, int]
"""Minus the log-odds of a join, the two groups, and their versions when it was rated."""


class Census(NamedTuple):
    """Numbers of people and of their tracks. Each counts by how well it was seen, up to 1."""

    people: float = 0
    tracks: float = 0


def cluster_tracklets(tracklets: Sequence[Tracklet], appearance: Appearance, strictness: float) -> Array:
    """Return a label for each tracklet, which those of one person share. Two in one frame never do."""
    fitted = appearance.parameters
    links = continuity_links(tracklets, tracker_trust(tracklets, fitted), fitted)
    groups = Groups(tracklets, with_motion_checked(links, tracklets, appearance), appearance)
    joiner = _Joiner(groups)
    joiner.join_linked()
    # Each camera comes first by itself. Nothing would stop a scrap from joining a stranger on another camera, and
    # many such scraps then keep a person's two views apart.
    joiner.join_by_appearance(Census(), strictness, across_cameras=False)
    if len({tracklet.camera for tracklet in tracklets}) > 1:
        joiner.join_by_appearance(Census(), strictness, across_cameras=True)
    return np.array(groups.labels, int)


def cluster_live(
    members: Sequence[Member], links: Links, appearance: Appearance, strictness: float, others: Census
) -> list[int]:
    """Label a Linker's recent tracklets and people. `others` are the people who were left out, as unlike any member."""
    groups = Groups(members, links, appearance)
    joiner = _Joiner(groups)
    joiner.join_linked()
    joiner.join_by_appearance(others, strictness, across_cameras=True)
    return groups.labels


def strictness_cost(strictness: float) -> float:
    """Return the further log-odds that a decision by appearance alone needs."""
    return 5 * math.log2(strictness)


class _Joiner:
    """Joins neighbouring groups, the surest first. At first only linked groups are neighbours."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._fitted = groups.appearance.parameters
        self._firm_odds = self._fitted.plain_link - self._fitted.link_cost  # Joins that are so sure come first.
        self._cost = math.inf
        self._min_cost_across_cameras = math.inf

    def join_linked(self) -> None:
        self._join_above(self._firm_odds, may_release=False)

    def join_by_appearance(self, others: Census, strictness: float, *, across_cameras: bool) -> None:
        groups = self._groups
        tracks = others.tracks + sum(member.track_count for member in groups.members)

        def run_round(floor: float, *, may_release: bool) -> int:
            alive = groups.alive()
            counts = (groups.visible_seconds[alive] / FULL_SECONDS).clip(0, 1)
            # The cameras' own returns say nothing of a join across them. Its candidates are those on one camera.
            unmatched = others.people + counts @ [len(groups.cameras(group)) < 2 for group in alive]
            self._min_cost_across_cameras = self._candidates_cost(unmatched, strictness) if across_cameras else math.inf
            self._open_to_all(Census(others.people + counts.sum(), tracks), strictness)
            return self._join_above(floor, may_release=may_release)

        run_round(self._firm_odds / 2, may_release=True)
        for _ in range(_MAX_RELEASING_ROUNDS):
            if not run_round(0, may_release=True) + self._exchange():
                return
        # Releases and exchanges can undo each other for ever, so joins have the last word. Each tracklet that those
        # release would count as a person. Rounds that only join must end, and give those tracklets their turn.
        run_round(0, may_release=True)
        while run_round(0, may_release=False):
            pass

    def _candidates_cost(self, people: float, strictness: float) -> float:
        return self._fitted.candidates_weight * math.log(people + 1) + strictness_cost(strictness)

    def _open_to_all(self, census: Census, strictness: float) -> None:
        """Make each group a neighbour of those that look most like it, and set what a join with it costs."""
        groups = self._groups
        returns = max(census.tracks - census.people, 0) + _UNSEEN_RETURN_SHARE * census.people
        rarity = math.log((census.people + _PRIOR_COUNT) / (returns + _PRIOR_COUNT))
        cost = self._candidates_cost(census.people, strictness) + self._fitted.rarity_weight * rarity
        self._cost = max(cost, self._fitted.caution * cost)

        alive = groups.alive()
        seen = alive[groups.visible_seconds[alive] > 0]
        references = alive[groups.visible_seconds[alive] >= _MIN_NEIGHBOUR_SECONDS]
        count = min(_NEAREST, len(references))
        if not count:
            return
        directions = groups.features(references).directions
        block_size = max(_BLOCK_VALUES // max(len(references), count * directions.shape[1]), 1)
        for block in np.split(seen, range(block_size, len(seen), block_size)):
            cosines = groups.features(block).directions @ directions.T
            cosines[block[:, None] == references] = -1
            nearest = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
            pairs = np.column_stack([np.repeat(block, count), references[nearest.ravel()]])
            for first, second in pairs[groups.evidence(*pairs.T) > cost - 2].tolist():
                groups.connect(first, second)

    def _join_above(self, floor: float, *, may_release: bool) -> int:
        """Join groups for as long as a pair's log-odds are above the floor, and return the number of joins."""
        groups = self._groups
        pairs = groups.neighbouring_pairs()
        heap = []
        for start in range(0, len(pairs), _BLOCK_PAIRS):
            heap += self._offers(pairs[start : start + _BLOCK_PAIRS], floor)
        heapq.heapify(heap)
        released: set[int] = set()
        refused_at: dict[tuple[int, int], int] = {}
        joins = 0
        while heap:
            minus_odds, first, second, *versions = heapq.heappop(heap)
            if versions != [groups.versions[first], groups.versions[second]]:
                continue
            pair = min(first, second), max(first, second)
            size = len(groups.contents[first]) + len(groups.contents[second])
            if size >= _LARGE_PAIR and abs(size - refused_at.get(pair, 0)) < _RETRY_SHARE * size:
                continue
            leaving = members_to_release(groups, first, second, -minus_odds - floor if may_release else 0)
            if leaving is None or leaving & released:  # Each leaves once in a round, so that the round ends.
                refused_at[pair] = size
                continue
            released |= leaving
            changed = [*map(groups.release, leaving), groups.merge(first, second)]
            joins += 1
            for offer in self._offers([(new, other) for new in changed for other in groups.neighbours[new]], floor):
                heapq.heappush(heap, offer)
        return joins

    def _exchange(self) -> int:
        """Sort out the pairs of groups that look like one person and are two, and return how many changed."""
        groups = self._groups
        pairs = [pair for pair in groups.neighbouring_pairs() if all(len(groups.contents[one]) > 2 for one in pair)]
        evidence = groups.evidence(*np.array(pairs, int).reshape(-1, 2).T)
        alike = [pairs[index] for index in np.argsort(-evidence) if evidence[index] > _MIN_EXCHANGE_EVIDENCE]
        return sum(exchange_parts(groups, *pair) for pair in alike if any(groups.clashes(*pair)))

    def _offers(self, pairs: list[tuple[int, int]], floor: float) -> list[_Offer]:
        """Rate the pairs, and return those whose log-odds are above the floor."""
        if not pairs:
            return []
        groups = self._groups
        firsts, seconds = np.array(pairs).T
        on_one_camera = [bool(groups.cameras(first) & groups.cameras(second)) for first, second in pairs]
        costs = np.where(on_one_camera, self._cost, max(self._cost, self._min_cost_across_cameras))
        # A link of strength s gives odds of exp(s) - 1, so that a link of 0 is the same as none.
        strengths = np.array([groups.neighbours[first][second] for first, second in pairs]) + 1e-12
        by_links = strengths + np.log(-np.expm1(-strengths)) - self._fitted.link_cost
        odds = groups.evidence(firsts, seconds) + np.logaddexp(by_links, -costs)
        rated = zip(odds.tolist(), pairs, strict=True)
        return [
            (-value, *pair, groups.versions[pair[0]], groups.versions[pair[1]])
            for value, pair in rated
            if value > floor
        ]
