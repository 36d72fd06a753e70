"""Giving each person in a frame a label of their own, the nearest pairs first."""

from typing import NamedTuple

import numpy as np

from reidrt.arrays import Embeddings
from reidrt.retrieval.gallery.store import Store
from reidrt.retrieval.gallery.tags import Label

_CANDIDATES = 16


class Match(NamedTuple):
    label: Label
    distance: float
    position: int


def assign(store: Store, queries: Embeddings, threshold: float, excluded: set[Label]) -> dict[int, Match]:
    """Match queries to labels. The nearest few rows of each nearly always settle it."""
    positions, distances = store.nearest(queries, _CANDIDATES)
    labels = store.tags_at(positions)["label"]
    matched: dict[int, Match] = {}
    taken = set(excluded)
    rows, columns = np.nonzero(distances <= threshold)
    for row, column in sorted(zip(rows.tolist(), columns.tolist(), strict=True), key=distances.__getitem__):
        if row not in matched and labels[row, column] not in taken:
            matched[row] = Match(labels[row, column], float(distances[row, column]), int(positions[row, column]))
            taken.add(labels[row, column])
    # A query whose candidates all went to others may have more.
    if all(row in matched or distances[row, -1] > threshold for row in range(len(queries))):
        return matched
    return _assign_among_all(store, queries, threshold, excluded)


def _assign_among_all(store: Store, queries: Embeddings, threshold: float, excluded: set[Label]) -> dict[int, Match]:
    positions, labels, distances = store.within(queries, threshold)
    matched: dict[int, Match] = {}
    while distances.size:
        row, column = divmod(int(distances.argmin()), len(labels))
        if distances[row, column] > threshold:
            break
        if labels[column] not in excluded:
            matched[row] = Match(labels[column], float(distances[row, column]), int(positions[column]))
            distances[row] = np.inf
        others = labels != labels[column : column + 1]
        positions = positions[others]
        labels = labels[others]
        distances = distances[:, others]
    return matched
