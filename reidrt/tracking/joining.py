"""Joining pieces into people: the nearest two groups first, by appearance and motion, and never two that conflict."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.checks import mean_cosine
from reidrt.model import ReIDModel
from reidrt.tracking.pieces import Pieces, Relations
from reidrt.tracking.settings import Settings

# Long footage is joined a stretch at a time first, which keeps time and memory in proportion to its length.
_FIRST_WINDOW = 500
_LATER_WINDOW = 4000
_PEOPLE_TO_FIGURES = 0.7
_MIN_PAIRS = 3
_MAX_PAIRS = 20_000


class Looks(NamedTuple):
    """For each piece or group, the sum of its crops' embeddings and their number."""

    sums: Array
    counts: Array

    def grouped(self, labels: Array) -> Looks:
        sums = np.zeros((labels.max(initial=-1) + 1, self.sums.shape[1]), np.float32)
        np.add.at(sums, labels, self.sums)
        return Looks(sums, np.bincount(labels, self.counts))


class Rules(NamedTuple):
    """What joining goes by, besides looks.

    Attributes:
        first, last: Each piece's times.
        conflicts: (N, 2) pairs that are not one person.
        following: (N, 2) pairs whose distance is lowered by their `bonuses`.
        unit: The distance of strangers. Bonuses and the threshold are in that unit.
        max_gap: The longest time for which a person may be out of sight.
        gap_cost: What is added to the distance of two groups that lie far apart in time, which is `memory` and more.
        cameras: Where there are several, each piece's camera. A camera has had its say on its own people, so no two
            of them join.
    """

    first: Array
    last: Array
    conflicts: Array
    following: Array
    bonuses: Array
    unit: float
    threshold: float
    doubt: float = 0.0
    max_gap: float = np.inf
    gap_cost: float = 0.0
    memory: float = 1.0
    cameras: Array | None = None


def directions(sums: Array) -> Array:
    return np.asarray(sums / np.linalg.norm(sums, axis=-1, keepdims=True).clip(1e-12))


def stranger_distance(looks: Looks, strangers: Array, settings: Settings) -> float | None:
    """Return a distance that few pairs of different people fall below, if there are enough such pairs."""
    pairs = strangers[(looks.counts[strangers] > 0).all(axis=1)]
    if len(pairs) < _MIN_PAIRS:
        return None
    first, second = (directions(looks.sums[side]) for side in pairs[:: -(-len(pairs) // _MAX_PAIRS)].T)
    return max(float(np.percentile(1 - np.einsum("ij,ij->i", first, second), settings.percentile)), 1e-6)


def figures_distance(model: ReIDModel) -> float:
    """Estimate the distance of strangers from the drawn figures, for footage that shows too few people at once."""
    return max(_PEOPLE_TO_FIGURES * (1 - mean_cosine(model.loaded.fingerprint().rows)), 1e-6)


def join_pieces(
    pieces: Pieces, looks: Looks, relations: Relations, settings: Settings, fallback: float, max_gap: int | None
) -> Array:
    """Give each piece of one camera a person. `fallback` stands in for the distance of strangers."""
    rules = Rules(
        pieces.first,
        pieces.last,
        np.vstack([relations.together, relations.too_far]),
        relations.following,
        relations.bonuses,
        unit=stranger_distance(looks, relations.together, settings) or fallback,
        threshold=settings.threshold,
        doubt=settings.doubt,
        max_gap=np.inf if max_gap is None else max_gap // pieces.step + 1,
        gap_cost=settings.gap_cost,
        memory=settings.memory_frames,
    )
    return join(looks, rules)


def join(looks: Looks, rules: Rules) -> Array:
    """Give each piece a person, numbered from 0 in order of appearance."""
    labels = _in_order_of_appearance(np.arange(len(looks.counts)), rules.first)
    if not len(labels):
        return labels
    for window, shift in ((_FIRST_WINDOW, 0), (_LATER_WINDOW, 0), (_LATER_WINDOW, _LATER_WINDOW // 2)):
        count = int(labels.max(initial=-1)) + 1
        groups = looks.grouped(labels)
        group_rules = _for_groups(rules, labels, count)
        roots = np.arange(count)
        for start in range(-shift, count, window):
            part = slice(max(start, 0), start + window)
            roots[part] = part.start + _join_window(groups, group_rules, part)
        labels = _in_order_of_appearance(roots[labels], rules.first)
        if count <= window:
            break
    return labels


def _in_order_of_appearance(labels: Array, first: Array) -> Array:
    by_time = labels[np.argsort(first, kind="stable")]
    names, appearances = np.unique(by_time, return_index=True)
    return np.asarray(np.argsort(np.argsort(appearances))[np.searchsorted(names, labels)])


def _for_groups(rules: Rules, labels: Array, count: int) -> Rules:
    first = np.full(count, np.inf)
    last = np.full(count, -np.inf)
    np.minimum.at(first, labels, rules.first)
    np.maximum.at(last, labels, rules.last)
    pairs = {"conflicts": labels[rules.conflicts], "following": labels[rules.following]}
    if rules.cameras is not None:
        pairs["cameras"] = np.zeros((count, rules.cameras.max() + 1), bool)  # For a group, a mask of its cameras.
        pairs["cameras"][labels, rules.cameras] = True
    return rules._replace(first=first, last=last, **pairs)  # type: ignore[arg-type]


def _pair_matrix(pairs: Array, values: Array | float, part: slice, size: int) -> Array:
    """Spread the pairs that lie inside a window over a symmetric matrix, with the largest value for each."""
    pairs = pairs - part.start
    inside = ((pairs >= 0) & (pairs < size)).all(axis=1)
    matrix = np.zeros((size, size), np.float32)
    for first, second in (pairs[inside].T, pairs[inside].T[::-1]):
        np.maximum.at(matrix, (first, second), np.broadcast_to(values, len(pairs))[inside])
    return matrix


def _join_window(looks: Looks, rules: Rules, part: slice) -> Array:
    """Join the groups of one window. Returns, for each, the position of the one that took it in."""
    sums, counts, first, last = (values[part].copy() for values in (*looks, rules.first, rules.last))
    size = len(counts)
    means = directions(sums)
    conflicts = (_pair_matrix(rules.conflicts, 1, part, size) > 0) | np.eye(size, dtype=bool)
    bonuses = _pair_matrix(rules.following, rules.bonuses, part, size)
    cameras = np.zeros((size, 0), bool) if rules.cameras is None else rules.cameras[part].copy()
    roots = np.arange(size)
    is_gone = np.zeros(size, bool)

    def costs_of(group: int, cosines: Array) -> Array:
        fewest = np.minimum(counts, counts[group])
        distances = np.where(fewest > 0, (1 - cosines) / rules.unit, 1)  # With no crop, it is anyone.
        costs = distances - bonuses[group] * (1 + rules.doubt / fewest.clip(0.5))
        gaps = np.maximum(first - last[group], first[group] - last)
        costs += rules.gap_cost * gaps.clip(0) / (gaps.clip(0) + rules.memory)
        is_barred = conflicts[group] | is_gone | (gaps > rules.max_gap)
        is_barred |= (cameras & cameras[group]).any(axis=1)
        return np.where(is_barred, np.inf, costs)

    costs = means @ means.T
    for group in range(size):
        costs[group] = costs_of(group, costs[group])
    least = costs.min(axis=1)
    while least[kept := int(least.argmin())] < rules.threshold:
        taken = int(costs[kept].argmin())
        roots[roots == taken] = kept
        is_gone[taken] = True
        sums[kept] += sums[taken]
        counts[kept] += counts[taken]
        cameras[kept] |= cameras[taken]
        first[kept] = min(first[kept], first[taken])
        last[kept] = max(last[kept], last[taken])
        means[kept] = directions(sums[kept])
        conflicts[kept] = conflicts[:, kept] = conflicts[kept] | conflicts[taken]
        bonuses[kept] = bonuses[:, kept] = np.maximum(bonuses[kept], bonuses[taken])
        stale = np.flatnonzero((least < rules.threshold) & (np.minimum(costs[kept], costs[taken]) == least))
        costs[taken] = costs[:, taken] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept, means @ means[kept])
        least = np.minimum(least, costs[kept])
        changed = [kept, taken, *stale]
        least[changed] = costs[changed].min(axis=1)
    return roots
