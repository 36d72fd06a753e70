"""Mending what greedy joins get wrong, where two groups look like one person and yet share frames.

Either they are one person, and a few stray tracklets keep them apart: `members_to_release` finds those. Or they are
two who look alike, and each group has parts of both: `exchange_parts` sorts those out.
"""

from collections import defaultdict

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.identity.groups import Groups, Span
from reidrt.identity.tracklets import Tracklet

_MIN_EXCHANGE_GAIN = 0.1
_EXCHANGE_ROUNDS = 12


def members_to_release(groups: Groups, first: int, second: int, gain: float) -> set[int] | None:
    """Return who must leave so that two groups share no frame, or None if a join of this gain is not worth that."""
    if not any(groups.clashes(first, second)):
        return set()
    fitted = groups.appearance.parameters
    if gain <= 0:
        return None
    clashes = list(groups.clashes(first, second))
    spare_frames = {group: fitted.max_released_share * groups.frames(group) for group in (first, second)}
    shared_frames = sum(min(one[1], other[1]) - max(one[0], other[0]) + 1 for one, other in clashes)
    if shared_frames > sum(spare_frames.values()):
        return None
    is_brief = shared_frames <= min(spare_frames.values())
    # What a Linker has settled cannot leave, so between two of its people a few shared frames are accepted.
    choices = [[span for span in clash if isinstance(groups.members[span[2]], Tracklet)] for clash in clashes]
    if not (is_brief or all(choices)) or gain < fitted.release_cost * _fewest_releases(choices):
        return None
    likeness = _likeness(groups, list({span[2] for movable in choices for span in movable}), first, second)
    leaving: set[int] = set()
    for movable in choices:
        if not movable or any(member in leaving for _, _, member in movable):
            continue
        spared = [span for span in movable if span[1] - span[0] < spare_frames[groups.labels[span[2]]]] or movable
        holds = (likeness[span[2]] + _linked(groups, span[2], first, second, leaving) for span in spared)
        hold, (start, end, member) = min(zip(holds, spared, strict=True))
        spare_frames[groups.labels[member]] -= end - start + 1
        gain -= fitted.release_cost * (1 + max(hold, 0))
        if min(gain, *spare_frames.values()) < 0:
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
    links = (link for link in groups.links[member].items() if groups.labels[link[0]] in (first, second))
    return sum(-strength if other in leaving else strength for other, strength in links)


def exchange_parts(groups: Groups, first: int, second: int) -> bool:
    """Swap parts of two groups for as long as that fits better, and tell whether any moved.

    A tracklet cannot change sides alone if it shares frames with the other group. So a part is a Kempe chain: all the
    members that must change sides together.
    """
    appearance = groups.appearance
    fitted = appearance.parameters
    parts = _parts(groups, first, second)
    count = max(parts.values()) + 1
    sums = np.zeros((count, 2, groups.sums.shape[1]), np.float32)
    link_changes = np.zeros(count)
    for member, part in parts.items():
        sums[part, int(groups.labels[member] == second)] += groups.member_sums[member]
        for other, strength in groups.links[member].items():
            if parts.get(other, -1) > part:
                # Only a tracker that has earned trust gives links above the plain one.
                held = strength * (1 if strength > fitted.plain_link else fitted.exchange_link_weight)
                held *= 1 if groups.labels[other] == groups.labels[member] else -1
                link_changes[[part, parts[other]]] += held, -held
    switch_costs = np.cumsum(link_changes)
    own = appearance.features(sums)
    is_swapped = np.zeros(count, bool)
    for _ in range(_EXCHANGE_ROUNDS):
        placed = np.where(is_swapped[:, None, None], sums[:, ::-1], sums)
        rest = placed.sum(axis=0) - placed
        staying, swapping = (appearance.evidence(own, appearance.features(one)) for one in (rest, rest[:, ::-1]))
        before, is_swapped = is_swapped, _viterbi((swapping - staying).sum(axis=1) - _MIN_EXCHANGE_GAIN, switch_costs)
        if np.array_equal(before, is_swapped):
            break
    moving = [member for member, part in parts.items() if is_swapped[part]]
    return bool(moving) and groups.swap(first, second, moving)


def _viterbi(gains: Array, switch_costs: Array) -> Mask:
    """Choose the parts to swap. A part's switch cost is due if only one of it and the next is swapped."""
    leads = [0.0]  # Of swapping a part over keeping it, each with the best choice before.
    for gain, cost in zip(gains.tolist(), [0.0, *switch_costs[:-1].tolist()], strict=True):
        leads.append(gain + max(leads[-1], -cost) - max(leads[-1] - cost, 0))
    path = [False]
    for lead, cost in zip(leads[:0:-1], switch_costs[::-1].tolist(), strict=True):
        path.append(lead > (-cost if path[-1] else cost))
    return np.array(path[:0:-1])


def _parts(groups: Groups, first: int, second: int) -> dict[int, int]:
    """Number, in order of time, the sets of members that are tied to each other by shared frames."""
    tied = defaultdict(list)
    for (_, _, one), (_, _, other) in groups.clashes(first, second):
        tied[one].append(other)
        tied[other].append(one)
    parts: dict[int, int] = {}
    count = 0
    for start in sorted(groups.contents[first] + groups.contents[second], key=groups.first_frames.__getitem__):
        waiting = [start] * (start not in parts)
        for member in waiting:
            parts[member] = count
            waiting += [other for other in tied.pop(member, ()) if other not in parts]
        count += bool(waiting)
    return parts
