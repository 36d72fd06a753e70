"""CMC and mean average precision under the Market-1501 protocol."""

from dataclasses import dataclass

import numpy as np

from reidrt.arrays import Array, Embeddings, Mask
from reidrt.datasets import Dataset
from reidrt.retrieval.distance import distances

_BLOCK_CELLS = 1 << 23
_BINS = 400


@dataclass(frozen=True)
class Histogram:
    """How many pairs of the same person, and of different people, lie between each two neighbouring edges."""

    edges: tuple[float, ...]
    same: tuple[int, ...]
    different: tuple[int, ...]


@dataclass(frozen=True)
class Scores:
    """One value for each query that has a true match: that match's best rank, from 1, and the average precision."""

    first_ranks: Array
    precisions: Array
    histogram: Histogram


def score(rows: Embeddings, dataset: Dataset, metric: str) -> Scores:
    """Rank the gallery for each query. A person's own pictures from the query's camera do not count."""
    gallery, people, cameras = (values[dataset.gallery] for values in (rows, dataset.people, dataset.cameras))
    farthest = 2.0 if metric == "cosine" else 2 * float(np.linalg.norm(rows, axis=1).max())
    edges = np.linspace(0, farthest, _BINS + 1, dtype=np.float32)
    below = np.zeros((2, _BINS + 1), np.int64)
    first_ranks = []
    precisions = []
    step = max(1, _BLOCK_CELLS // max(1, len(gallery)))
    for start in range(0, len(dataset.queries), step):
        queries = dataset.queries[start : start + step]
        for query, row in zip(queries, distances(rows[queries], gallery, metric=metric), strict=True):
            own = people == dataset.people[query]
            right = own & (cameras != dataset.cameras[query])
            if not right.any():
                continue
            same = np.sort(row[right])
            different = np.sort(row[~own])
            ranks = _ranks(same, different, row, right, right | ~own)
            first_ranks.append(ranks[0])
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
            for counts, values in zip(below, (same, different), strict=True):
                counts += np.append(np.searchsorted(values, edges[:-1]), len(values))
    histogram = Histogram(tuple(edges.tolist()), *(tuple(counts) for counts in np.diff(below).tolist()))
    return Scores(np.array(first_ranks), np.array(precisions), histogram)


def _ranks(same: Array, different: Array, row: Array, right: Mask, counted: Mask) -> Array:
    """Return where the true matches stand. Ties go by the gallery's order, which takes the slower stable sort."""
    wrong_before = np.searchsorted(different, same)
    if np.array_equal(wrong_before, np.searchsorted(different, same, side="right")):
        return np.asarray(wrong_before + np.arange(1, len(same) + 1))
    return np.flatnonzero(right[counted][np.argsort(row[counted], kind="stable")]) + 1
