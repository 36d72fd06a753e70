"""Mending what greedy joins get wrong, where two groups look like one person and yet share frames.

Either they are one person, and a few stray tracklets keep them apart: `members_to_release` finds those. Or they are
two who look alike, and each group has parts of both: `exchange_parts` sorts those out.
"""

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.appearance import Appearance
from reidrt.identity.groups import Groups, Span
from reidrt.identity.tracklets import Tracklet

_MIN_EXCHANGE_GAIN = 0.1
_MAX_EXCHANGE_ROUNDS = 12


def members_to_release(groups: Groups, first: int, second: int, gain: float) -> set[int] | None:
    """Return who must leave so that two groups share no frame, or None if a join of this gain is not worth that."""
    if not any(groups.clashes(first, second)):
        return set()
    fitted = groups.appearance.parameters
    if gain < fitted.min_release_gain:
        return None
    clashes = list(groups.clashes(first, second))
    spare_frames = {group: fitted.max_released_share * groups.frames(group) for group in (first, second)}
    shared_frames = sum(min(one[1], other[1]) - max(one[0], other[0]) + 1 for one, other in clashes)
    if shared_frames > sum(spare_frames.values()):
        return None
    is_brief = shared_frames <= min(spare_frames.values())
    # What a Linker has settled cannot leave, so between two of its people a few shared frames are accepted.
    choices = [[span for span in clash if isinstance(groups.members[span[2]], Tracklet)] for clash in clashes]
    if (
        not (is_brief or all(choices))
        or gain - fitted.release_cost * _fewest_releases(choices) < fitted.min_release_gain
    ):
        return None
    likeness = _likeness(groups, list({span[2] for movable in choices for span in movable}), first, second)
    leaving: set[int] = set()
    for movable in choices:
        if not movable or any(member in leaving for _, _, member in movable):
            continue
        hold, (start, end, member) = min(
            (likeness[span[2]] + _linked(groups, span[2], first, second, leaving), span) for span in movable
        )
        spare_frames[groups.labels[member]] -= end - start + 1
        gain -= fitted.release_cost * (1 + max(hold, 0))
        if gain < fitted.min_release_gain or min(spare_frames.values()) < 0:
            return None
        leaving.add(member)
    return leaving


def _fewest_releases(choices: list[list[Span]]) -> int:
    """Count clashes that have no member in common. Each of them needs a release of its own."""
    taken: set[int] = set()
    count = 0
    for movable in choices:
        members = [member for _, _, member in movable]
        if members and taken.isdisjoint(members):
            taken.update(members)
            count += 1
    return count


def _likeness(groups: Groups, members: list[int], first: int, second: int) -> dict[int, float]:
    """Return the log-odds, by appearance, that each member belongs with the rest of two groups."""
    appearance = groups.appearance
    own = groups.member_sums[members]
    rest = groups.sums[first] + groups.sums[second] - own
    evidence = appearance.evidence(appearance.features(own), appearance.features(rest))
    return dict(zip(members, evidence.tolist(), strict=True))


def _linked(groups: Groups, member: int, first: int, second: int, leaving: set[int]) -> float:
    """Return the log-odds, by its links, that a member belongs with two groups rather than with those who leave."""
    return sum(
        -strength if other in leaving else strength
        for other, strength in groups.links[member].items()
        if groups.labels[other] in (first, second)
    )


def exchange_parts(groups: Groups, first: int, second: int) -> bool:
    """Swap parts of two groups for as long as that fits better, and tell whether any moved.

    A tracklet cannot change sides alone if it shares frames with the other group. So a part is a Kempe chain: all the
    members that must change sides together.
    """
    members = groups.contents(first) + groups.contents(second)
    parts = _parts(groups, members, first, second)
    count = max(parts.values()) + 1
    if count < 2:
        return False
    sides = {member: int(groups.labels[member] == second) for member in members}
    sums = np.zeros((count, 2, groups.sums.shape[1]), np.float32)
    for member in members:
        sums[parts[member], sides[member]] += groups.member_sums[member]
    is_swapped = _best_swaps(groups.appearance, sums)
    moving = [member for member in members if is_swapped[parts[member]]]
    return bool(moving) and groups.swap(first, second, moving)


def _best_swaps(appearance: Appearance, sums: Array) -> Array:
    """Tell for each part whether to swap it. `sums` has each part's two sides."""
    is_swapped = np.zeros(len(sums), bool)
    for _ in range(_MAX_EXCHANGE_ROUNDS):
        own = appearance.features(sums)
        rest = sums.sum(axis=0) - sums
        staying = appearance.evidence(own, appearance.features(rest))
        swapping = appearance.evidence(own, appearance.features(rest[:, ::-1]))
        gains = (swapping - staying).sum(axis=1)
        # Each gain assumes that the others stay, so only a few move at once.
        best = np.argsort(-gains)[: min(int((gains > _MIN_EXCHANGE_GAIN).sum()), len(sums) // 4 + 1)]
        if not len(best):
            break
        sums[best] = sums[best, ::-1]
        is_swapped[best] ^= True
    return is_swapped


def _parts(groups: Groups, members: list[int], first: int, second: int) -> dict[int, int]:
    """Number the sets of members that must move together, as they share frames or are firmly linked."""
    tied = {
        member: [
            other
            for other, strength in groups.links[member].items()
            if strength > groups.appearance.parameters.firm_link and groups.labels[other] == groups.labels[member]
        ]
        for member in members
    }
    for (_, _, one), (_, _, other) in groups.clashes(first, second):
        tied[one].append(other)
        tied[other].append(one)
    parts: dict[int, int] = {}
    count = 0
    for start in members:
        if start not in parts:
            waiting = [start]
            while waiting:
                member = waiting.pop()
                parts[member] = count
                waiting += [other for other in tied[member] if other not in parts]
            count += 1
    return parts
