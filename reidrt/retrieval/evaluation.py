"""`reidrt.evaluate`: how well a model finds people in a labelled folder."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from reidrt.arrays import Array, Embeddings, Mask
from reidrt.datasets import NOBODY, Dataset, read_dataset
from reidrt.errors import InputError, check_choice, warn
from reidrt.files import user_path
from reidrt.model import ReIDModel
from reidrt.retrieval.distance import METRICS, distances

_BLOCK_CELLS = 1 << 23
_BINS = 400

Progress: TypeAlias = Callable[[int, int], None]  # Is told how many of how many are done.

_CMC_RANKS = 50
_STEP = 256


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


@dataclass(frozen=True, kw_only=True)
class EvaluationReport:
    """Scores are in percent.

    Attributes:
        layout: "market" where file names give people and cameras, as in Market-1501, DukeMTMC, VeRi-776 and
            CUHK03-NP; "msmt17"; "folders" for one folder per person; or "cameras" where folders name the cameras.
        people, cameras: How many there are. `cameras` is None where the layout does not tell.
        queries: How many were scored. `skipped` more had no true match in the gallery.
        cmc: The share of queries with a true match among their first 1, 2, ... 50.
    """

    rank1: float
    rank5: float
    rank10: float
    map: float
    model: str
    layout: str
    metric: str
    normalized: bool
    queries: int
    skipped: int
    gallery: int
    embedding_seconds: float
    scoring_seconds: float
    cmc: tuple[float, ...] = field(repr=False)
    histogram: Histogram = field(repr=False)
    people: int = 0
    cameras: int | None = None


def evaluate(
    model: ReIDModel | str | os.PathLike[str],
    dataset: str | os.PathLike[str],
    *,
    metric: str = "cosine",
    normalize: bool = True,
    progress: Progress | None = None,
) -> EvaluationReport:
    """Score a model by rank-1, 5, 10 and mAP under the Market-1501 protocol.

    >>> evaluate(model, "Market-1501-v15.09.15").map

    Args:
        dataset: One of the field's data sets as it unpacks, or one folder per person, or one folder per camera.
        metric: "cosine" or "euclidean".
        normalize: False compares the raw features, as published Euclidean scores do.
        progress: Is called now and then with the number of images done, and their total.
    """
    check_choice("metric", metric, METRICS)
    labelled = read_dataset(user_path(dataset))
    _check_matches(labelled, dataset)
    with opened(model) as embedder:
        start = time.perf_counter()
        rows = embed_all(embedder, labelled.paths, normalize, progress)
    embedded = time.perf_counter()
    scores = score(rows, labelled, metric)
    asked = len(labelled.queries) + labelled.distractor_queries
    if skipped := asked - len(scores.first_ranks):
        distractors = labelled.distractor_queries
        nobody = f" {distractors} show person 0, which marks a distractor." if distractors else ""
        warn(f"{skipped} of the {asked} queries have no true match in the gallery, and are not scored.{nobody}")
    cmc = tuple(100 * float(np.mean(scores.first_ranks <= rank)) for rank in range(1, _CMC_RANKS + 1))
    return EvaluationReport(
        rank1=cmc[0],
        rank5=cmc[4],
        rank10=cmc[9],
        map=100 * float(scores.precisions.mean()),
        model=embedder.info.source,
        layout=labelled.layout,
        metric=metric,
        normalized=normalize,
        queries=len(scores.first_ranks),
        skipped=skipped,
        gallery=len(labelled.gallery),
        embedding_seconds=embedded - start,
        scoring_seconds=time.perf_counter() - embedded,
        cmc=cmc,
        people=len(set(labelled.people.tolist()) - {NOBODY}),
        cameras=None if labelled.layout == "folders" else len(set(labelled.cameras.tolist())),
        histogram=scores.histogram,
    )


@contextmanager
def opened(model: ReIDModel | str | os.PathLike[str]) -> Iterator[ReIDModel]:
    """Load a model for the length of a block. One that was given loaded stays open."""
    if isinstance(model, ReIDModel):
        yield model
    else:
        with ReIDModel(model) as loaded:
            yield loaded


def embed_all(model: ReIDModel, paths: Sequence[Path], normalize: bool, progress: Progress | None) -> Embeddings:
    """Embed image files. An unreadable one is an error here, since leaving it out would change the score."""
    rows = np.empty((len(paths), model.embedding_dim), np.float32)
    for start in range(0, len(paths), _STEP):
        if progress:
            progress(start, len(paths))
        rows[start : start + _STEP] = model.embed(paths[start : start + _STEP], normalize=normalize)
    if progress:
        progress(len(paths), len(paths))
    return rows


def _check_matches(dataset: Dataset, name: object) -> None:
    cameras: dict[int, set[int]] = {}
    for index in dataset.gallery:
        cameras.setdefault(dataset.people[index], set()).add(dataset.cameras[index])
    if not any(cameras.get(dataset.people[index], set()) - {dataset.cameras[index]} for index in dataset.queries):
        needed = "from another camera" if dataset.layout != "folders" else "to match"
        raise InputError(f"No query in {name} has a second picture of its person {needed}. Add some.")
