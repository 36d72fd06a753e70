"""Measuring which preprocessing a model wants, by how well each one separates people."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.images import PRESETS, Adjustment, Crop, Preprocess
from reidrt.loading.reid import embed_under_each, in_both_color_orders
from reidrt.model import ReIDModel
from reidrt.parity import MIN_SAME_PREPROCESSING_COSINE, cosines, unit_vectors
from reidrt.retrieval.evaluation import Progress

MAX_CROPS = 400

# `tao` is left out: it is too near to `torchreid` for any footage to tell them apart.
_SCALINGS = ("torchreid", "unit", "signed", "fastreid")
# The best must lead by this share of its separation, and in this share of the samples of people.
_MIN_MARGIN = 0.05
_MIN_WINS = 0.9
_RESAMPLES = 200
_MIN_SEPARATION = 1.0

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreprocessScore:
    """`separation` is d': the gap between the two kinds of pairs' mean distances, in standard deviations."""

    preprocess: Preprocess
    separation: float


class Sample(NamedTuple):
    """Crops, (N, 2) positions of pairs among them, and for each crop who it is or which chain it belongs to."""

    crops: Sequence[Crop]
    same: Array
    different: Array
    people: Array


class Ranking(NamedTuple):
    """`margin` is the best's lead over the next, as a share of its own separation.

    Colour orders often tie where scalings do not, so the lead over any other scaling is judged by itself.
    """

    scores: tuple[PreprocessScore, ...] = ()
    margin: float | None = None
    best: Preprocess | None = None
    best_scaling: Preprocess | None = None
    scaling_margin: float | None = None


def rank_preprocessing(model: ReIDModel, sample: Sample, progress: Progress | None) -> Ranking:
    """Embed the sample under each plausible preprocessing. None is best on a near tie, or if all separate badly."""
    current = model.info.preprocess
    is_like_torchreid = Adjustment(color="rgb").applied_to(current).scales_like(PRESETS["tao"])
    kinds = in_both_color_orders(current, _SCALINGS[is_like_torchreid:])
    _log.info("Trying %d kinds of preprocessing, each on %d crops", len(kinds), len(sample.crops))
    found: dict[Preprocess, Array] = {}
    for preprocessing, embeddings in embed_under_each(model.loaded.serving, kinds, sample.crops, model.info.threads):
        if progress:
            progress((kinds.index(preprocessing) + 1) * len(sample.crops), len(kinds) * len(sample.crops))
        # A network that normalises each crop for itself gives the same embeddings under several.
        if all(cosines(embeddings, other).mean() < MIN_SAME_PREPROCESSING_COSINE for other in found.values()):
            found[preprocessing] = unit_vectors(embeddings)
    weights = _resampled_weights(sample.people)
    separations = {kind: _separations(embeddings, sample, weights) for kind, embeddings in found.items()}
    ranked = sorted(separations, key=lambda preprocessing: -separations[preprocessing][0])
    scores = tuple(PreprocessScore(preprocessing, float(separations[preprocessing][0])) for preprocessing in ranked)
    if len(scores) < 2 or scores[0].separation <= 0:
        return Ranking(scores)

    def lead_over(rival: Preprocess) -> tuple[float, bool]:
        margin = 1 - float(separations[rival][0]) / scores[0].separation
        wins = float(np.mean(separations[ranked[0]] > separations[rival]))
        return margin, margin >= _MIN_MARGIN and wins >= _MIN_WINS and scores[0].separation >= _MIN_SEPARATION

    margin, is_clear = lead_over(ranked[1])
    as_rgb = Adjustment(color="rgb").applied_to
    other_scaling = next((kind for kind in ranked if as_rgb(kind) != as_rgb(ranked[0])), ranked[1])
    scaling_margin, scaling_is_clear = lead_over(other_scaling)
    best = ranked[0]
    return Ranking(scores, margin, best if is_clear else None, best if scaling_is_clear else None, scaling_margin)


def _resampled_weights(people: Array) -> Array:
    """Count each crop once, and then in each resample as often as its person is drawn."""
    names, members = np.unique(people, return_inverse=True)
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    return np.vstack([np.ones(len(names)), drawn])[:, members]


def _separations(embeddings: Array, sample: Sample, weights: Array) -> Array:
    """Compute d' under each row of weights."""
    distances = 1 - embeddings @ embeddings.T
    moments = []
    for first, second in (sample.same.T, sample.different.T):
        values = distances[first, second]
        shares = weights[:, first] / weights[:, first].sum(axis=1, keepdims=True).clip(1e-12)
        mean = shares @ values
        moments.append((mean, (shares @ values**2 - mean**2).clip(1e-18)))
    (same_mean, same_variance), (different_mean, different_variance) = moments
    return np.asarray((different_mean - same_mean) / np.sqrt((same_variance + different_variance) / 2))
