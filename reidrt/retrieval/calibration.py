"""`reidrt.calibrate`: which distance means "the same person", for one model on one user's cameras."""

import numbers
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Array, Mask
from reidrt.datasets import NOBODY, is_image, read_dataset
from reidrt.errors import InputError, warn
from reidrt.files import user_path
from reidrt.footage import Footage, open_footage
from reidrt.images import BoxOptions, Crop, Preprocess, Scene, read_image
from reidrt.model import ReIDModel
from reidrt.retrieval.embedding import embed_footage
from reidrt.retrieval.evaluation import Histogram, Progress, embed_all, opened
from reidrt.retrieval.pairs import SHORTEST_GAP, Pairs, find_pairs
from reidrt.retrieval.preprocessing import MAX_CROPS, PreprocessScore, Ranking, Sample, rank_preprocessing
from reidrt.tables import Detections, TableOptions, as_detections

_MIN_PAIRS = 30
_MIN_PEOPLE = 2
_MAX_IMAGES = 3000
_MAX_PER_PERSON = 30
_SAMPLE_PER_PERSON = 8
_FRAMES_AT_ONCE = 32
_POOR = 0.2  # The mean of the two error rates.


@dataclass(frozen=True, kw_only=True)
class CalibrationReport:
    """Thresholds are cosine distances: a pair at or below one counts as the same person. Rates are from 0 to 1.

    Attributes:
        threshold: Where the sum of the two error rates is least.
        false_match_rate: The share of pairs of different people that it accepts.
        false_non_match_rate: The share of pairs of one person that it rejects.
        strict_threshold: The largest that keeps to `strict_false_match_rate`. None if there are too few pairs to tell.
        labelled: False where the pairs were found from the boxes' positions.
        best_preprocess: With `find_preprocess`, the one that separates people best. None where it cannot tell.
        preprocess_margin: Its lead over the next, as a share of its own separation.
        best_scaling, scaling_margin: The same among scalings, whatever the colour order, which is harder to tell.
        preprocess_scores: Every preprocessing that was tried, the best first.
    """

    threshold: float
    false_match_rate: float
    false_non_match_rate: float
    strict_threshold: float | None
    strict_false_match_rate: float
    strict_false_non_match_rate: float | None
    same_pairs: int
    different_pairs: int
    labelled: bool
    model: str
    histogram: Histogram = field(repr=False)
    best_preprocess: Preprocess | None = None
    preprocess_margin: float | None = None
    preprocess_scores: tuple[PreprocessScore, ...] = field(default=(), repr=False)
    best_scaling: Preprocess | None = None
    scaling_margin: float | None = None


class _Measured(NamedTuple):
    """The distances of both kinds of pairs, and what reads a sample of their crops."""

    same: Array
    different: Array
    sample: Callable[[], Sample]


def calibrate(
    model: ReIDModel | str | os.PathLike[str],
    source: str | os.PathLike[str],
    *,
    boxes: str | os.PathLike[str] | ArrayLike | None = None,
    false_match_rate: float = 0.01,
    progress: Progress | None = None,
    find_preprocess: bool = False,
    box_format: str | None = None,
    first_frame: int | None = None,
    count_frames: bool = False,
) -> CalibrationReport:
    """Find the threshold from footage with no labels, or from labelled crops.

    >>> StrongSort(reid_model=model, max_cos_dist=calibrate(model, "hall.mp4", boxes="det.txt").threshold)

    Args:
        source: With `boxes`, a video or a folder of frames. Without, a folder as `evaluate` takes it.
        boxes: A MOTChallenge detection file, or its rows as an array. Ids in it are not looked at.
        false_match_rate: What `strict_threshold` keeps to.
        progress: Is called now and then with the number of crops embedded, and their total.
        find_preprocess: Also try the usual colour orders and scalings. The threshold stays that of the model as it is.
        box_format, first_frame, count_frames: How to read `boxes`, as the flags of those names say.
    """
    if not isinstance(false_match_rate, numbers.Real) or not 0 < false_match_rate < 1:
        raise InputError(f"false_match_rate must lie between 0 and 1, such as 0.01, not {false_match_rate!r}.")
    path = user_path(source)
    with opened(model) as embedder:
        if boxes is None:
            same, different, sample = _from_labels(embedder, path, progress)
        else:
            detections = as_detections(boxes, TableOptions(box_format, first_frame, count_frames))
            same, different, sample = _from_footage(embedder, path, detections, progress)
        ranking = rank_preprocessing(embedder, sample(), progress) if find_preprocess else Ranking()
    same = np.sort(same)
    different = np.sort(different)

    def rates(cut: ArrayLike) -> tuple[Array, Array]:
        accepted = [np.searchsorted(values, cut, side="right") / len(values) for values in (different, same)]
        return np.asarray(accepted[0]), np.asarray(1 - accepted[1])

    cuts = np.arange(2001) / 1000
    false_matches, misses = rates(cuts)
    # Near its least, the sum is flat and noisy. The middle of that stretch moves less from sample to sample.
    errors = false_matches + misses
    threshold = round(float(np.median(cuts[errors <= 1.1 * errors.min()])), 3)
    if errors.min() / 2 > _POOR:
        warn(
            f"{embedder.info.source} hardly tells these people apart: even the best threshold is wrong on "
            f"{errors.min() / 2:.0%} of the pairs. Check the preprocessing and the boxes, or use another model."
        )
    allowed = cuts[false_matches <= false_match_rate]
    strict = float(allowed[-1]) if len(allowed) and false_match_rate * len(different) >= 3 else None
    edges = np.linspace(0, 2, 401)
    return CalibrationReport(
        threshold=threshold,
        false_match_rate=float(rates(threshold)[0]),
        false_non_match_rate=float(rates(threshold)[1]),
        strict_threshold=strict,
        strict_false_match_rate=float(false_match_rate),
        strict_false_non_match_rate=None if strict is None else float(rates(strict)[1]),
        same_pairs=len(same),
        different_pairs=len(different),
        labelled=boxes is None,
        model=embedder.info.source,
        best_preprocess=ranking.best,
        preprocess_margin=ranking.margin,
        preprocess_scores=ranking.scores,
        best_scaling=ranking.best_scaling,
        scaling_margin=ranking.scaling_margin,
        histogram=Histogram(
            tuple(edges.tolist()), *(tuple(np.histogram(d, edges)[0].tolist()) for d in (same, different))
        ),
    )


def _from_footage(model: ReIDModel, path: Path, detections: Detections, progress: Progress | None) -> _Measured:
    """Measure the distances of same and different pairs that the boxes' positions show."""
    footage = open_footage(path, detections)
    pairs = find_pairs(detections)
    remedy = (
        f"It needs several people in view at once, each on their own for more than {SHORTEST_GAP} frames. "
        "Use longer footage, or labelled folders."
    )
    _require(len(pairs.same), len(pairs.different), pairs.people, remedy)
    needed = np.zeros(len(detections.frames), bool)
    needed[pairs.same] = needed[pairs.different] = True
    frames = [(position, rows[needed[rows]]) for position, rows in detections.by_frame() if needed[rows].any()]
    results = []
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        some = frames[start : start + _FRAMES_AT_ONCE]
        results.append(embed_footage(model, footage, [(position, detections.boxes[rows]) for position, rows in some]))
        if progress:
            progress(sum(len(found.embeddings) for found in results), int(needed.sum()))
        for problem in results[-1].problems:
            warn(f"{problem}. It is left out.")
    rows = np.concatenate([found.embeddings for found in results])
    valid = np.concatenate([found.valid for found in results])
    place = np.zeros(len(needed), int)
    place[np.concatenate([wanted for _, wanted in frames])] = np.arange(len(rows))
    cosines = rows @ rows.T
    kept = [places[valid[places].all(axis=1)] for places in (place[pairs.same], place[pairs.different])]
    remedy = "Most boxes lie outside the frame. Check that they belong to it."
    _require(len(kept[0]), len(kept[1]), pairs.people, remedy)
    same, different = ((1 - cosines[first, second]).clip(0, 2) for first, second in (places.T for places in kept))
    usable = np.zeros(len(needed), bool)
    usable[needed] = valid[place[needed]]
    return _Measured(same, different, partial(_footage_sample, footage, detections, pairs, usable))


def _footage_sample(footage: Footage, detections: Detections, pairs: Pairs, usable: Mask) -> Sample:
    """Cut the crops of a few pairs of frames that lie far enough apart to hold both kinds of pairs."""
    chosen = np.zeros(len(usable), bool)
    for frames in np.random.default_rng(0).permutation(np.unique(detections.frames[pairs.same], axis=0)):
        if chosen.sum() < MAX_CROPS:
            chosen |= np.isin(detections.frames, frames) & usable
    crops: dict[int, Crop] = {}
    for position, rows in detections.by_frame():
        if (rows := rows[chosen[rows]]).size:
            scene = Scene(footage.frame(position), detections.boxes[rows], BoxOptions())
            crops |= {row: Crop(scene.crop(n).pixels.copy(), "bgr") for n, row in enumerate(rows.tolist())}
    place = np.cumsum(chosen) - 1
    same, different = (place[found[chosen[found].all(axis=1)]] for found in (pairs.same, pairs.different))
    return Sample([crops[row] for row in sorted(crops)], same, different, pairs.chains[chosen])


def _from_labels(model: ReIDModel, path: Path, progress: Progress | None) -> _Measured:
    """Measure the distances of same and different pairs among labelled crops."""
    if path.is_file() and not is_image(path.name):
        raise InputError(f"{path} is no folder of labelled crops. For a video, give detections as `boxes` (--boxes).")
    dataset = read_dataset(path)
    random = np.random.default_rng(0)
    picks = list[int]()
    for person in random.permutation(np.setdiff1d(dataset.people, [NOBODY])):
        if len(picks) < _MAX_IMAGES:
            picks += random.permutation(np.flatnonzero(dataset.people == person))[:_MAX_PER_PERSON].tolist()
    people = dataset.people[picks]
    cameras = dataset.cameras[picks]
    alike = people[:, None] == people
    # Across cameras where there are several, since that is the case which needs a threshold.
    across = np.triu(alike & (cameras[:, None] != cameras), 1)
    same = across if across.any() else np.triu(alike, 1)
    different = np.triu(~alike, 1)
    repeated = len(set(people[same.any(axis=1)]))
    _require(int(same.sum()), int(different.sum()), repeated, "Add more pictures of each person.")
    rows = embed_all(model, [dataset.paths[index] for index in picks], True, progress)
    found = (1 - rows @ rows.T).clip(0, 2)

    def sample() -> Sample:
        ranks = np.tril(alike, -1).sum(axis=1)  # A few pictures each of many people.
        few = np.flatnonzero(ranks < max(_SAMPLE_PER_PERSON, MAX_CROPS // len(set(people.tolist()))))[:MAX_CROPS]
        crops = [Crop(read_image(dataset.paths[picks[index]]), "bgr") for index in few]
        return Sample(crops, np.argwhere(same[few][:, few]), np.argwhere(different[few][:, few]), people[few])

    return _Measured(found[same], found[different], sample)


def _require(same: int, different: int, people: int, remedy: str) -> None:
    if min(same, different) < _MIN_PAIRS or people < _MIN_PEOPLE:
        raise InputError(
            f"Too few pairs for a threshold: {same} of the same person, from {people} people, and {different} of "
            f"different people. The least is {_MIN_PAIRS} of each kind, from {_MIN_PEOPLE} people. {remedy}"
        )
