"""`reidrt.evaluate`: how well a model finds people in a labelled folder."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from reidrt.arrays import Embeddings
from reidrt.datasets import NOBODY, Dataset, read_dataset
from reidrt.errors import InputError, check_choice, warn
from reidrt.files import user_path
from reidrt.model import ReIDModel
from reidrt.retrieval.distance import METRICS
from reidrt.retrieval.metrics import Histogram, score

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how many of how many are done."""

_CMC_RANKS = 50
_STEP = 256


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
        nobody = f" {labelled.distractor_queries} show person 0, which marks a distractor." * bool(
            labelled.distractor_queries
        )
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
