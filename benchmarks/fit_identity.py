"""Fits the numbers in reidrt/identity/parameters.py, and scores the fit on scenes that it has not seen.

python -m benchmarks.fit_identity FOLDER [TRIALS]   FOLDER is what benchmarks.identity_cases has made
python -m benchmarks.fit_identity FOLDER --rules    what each rule's loss costs the present numbers

Every case is linked at TRIALS quasi-random points of RANGES. A score is a noisy step function of the numbers, so a
smooth surface is laid through those results, and SciPy's L-BFGS-B finds its peak. The points depend on no result. So
leaving a scene's scores out of the surface keeps it out of the fit, but for the ranges, which were set by hand.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import multiprocessing
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment, minimize
from scipy.stats import qmc

from benchmarks.identity_cases import load_cases
from benchmarks.linking import CLIPS, show
from reidrt.identity.appearance import Appearance
from reidrt.identity.clustering import cluster_tracklets
from reidrt.identity.clusters import is_scrap
from reidrt.identity.parameters import FITTED

RANGES = {
    "evidence_per_cosine": (23, 28),
    "neutral_cosine": (0.42, 0.46),
    "neutral_fall": (0.12, 0.24),
    "steady_cosine": (0.68, 0.8),
    "half_seconds": (0.35, 0.65),
    "large_height": (54, 74),
    "blurred_height": (13, 19),
    "blur_likeness": (0.8, 1.6),
    "spread_power": (0.9, 1.7),
    "spread_shift": (0.35, 0.75),
    "same_look_share": (0.46, 0.53),
    "plain_link": (6, 7.6),
    "overlap_link": (3.6, 5),
    "gap_link": (2.4, 4),
    "trust_weight": (6, 8.5),
    "motion_link": (3.9, 4.9),
    "motion_seconds": (0.7, 1.1),
    "motion_miss": (0.15, 0.22),
    "overruling_height": (36, 54),
    "link_cost": (0.5, 1.2),
    "candidates_weight": (0.8, 1.05),
    "rarity_weight": (1.1, 1.9),
    "release_cost": (0.2, 0.36),
    "max_released_share": (0.3, 0.5),
    "exchange_link_weight": (0.15, 0.5),
}
WITHOUT = {
    "merging by appearance": {"candidates_weight": 1e3},
    "the spread of strangers": {"spread_power": 0, "spread_shift": 0},
    "steadiness": {"steady_cosine": 1},
    "sharpness": {"blurred_height": 0},
    "the look of small crops": {"large_height": 1},
    "the likeness of blurred crops": {"blur_likeness": 0},
    "the allowance for size": {"size_share": 0},
    "trust": {"trust_weight": 0},
    "motion": {"motion_link": 0},
    "the tracker's say over small boxes": {"overruling_height": 0},
    "the rarity of returns": {"rarity_weight": 0},
    "releases": {"max_released_share": 0},
}
CLOSED_SCENES = ("pets09", "terrace", "one-by-one")  # Everyone in them is labelled, so their counts are scored too.
SCENE_WEIGHTS = {"market": 2, "one-by-one": 0.15}
KIND_WEIGHTS = {"bytetrack": 3, "strongsort": 3, "own": 2, "recoded": 2}
PASSING = "passers", "returners", "one returner"  # Each of these kinds weighs a half.
MODEL_WEIGHTS = {"omz_0288": 2, "osnet": 1}
LEAST_KEPT = 97.5  # Of perfect tracks.
RIDGE = 2.0
SHRINKAGE = 2.0  # Towards the middle of each range, in units of the noise.
CASES = []


def idf1(case, labels):
    _, groups = np.unique(labels, return_inverse=True)
    hits = np.zeros((groups.max() + 1, case.hits.shape[1]))
    np.add.at(hits, groups, case.hits)
    return 200 * hits[linear_sum_assignment(hits, maximize=True)].sum() / (case.boxes.sum() + case.true_boxes)


def outcome(job):
    """Return a case's IDF1, its tracker's own, and the error in its count."""
    case, parameters = CASES[job[0]], job[1]
    width = max(np.size(tracklet.embedding_sum) for tracklet in case.tracklets)
    labels = cluster_tracklets(case.tracklets, Appearance(case.tracklets, width, case.figure_distance, parameters), 1)
    groups = defaultdict(list)
    for tracklet, label in zip(case.tracklets, labels.tolist(), strict=True):
        groups[label].append(tracklet)
    is_counted = case.scene in CLOSED_SCENES and not case.kind.startswith(PASSING)
    miscount = is_counted * (sum(not is_scrap(group, 1) for group in groups.values()) - case.hits.any(axis=0).sum())
    return idf1(case, labels), idf1(case, [tracklet.track for tracklet in case.tracklets]), miscount


def merit(outcomes):
    """Score outcomes. What a tracker had right counts twice, since linking must do no harm."""
    linked, alone, miscount = np.moveaxis(outcomes, -1, 0)
    return linked - (np.minimum(alone, LEAST_KEPT) - linked).clip(0) - 0.5 * np.abs(miscount)


def weights_without(scene):
    weights = np.array([KIND_WEIGHTS.get(case.kind, 0.5 if case.kind.startswith(PASSING) else 1) for case in CASES])
    weights *= [MODEL_WEIGHTS[case.model] * (case.scene != scene) for case in CASES]
    totals = Counter()
    for case, weight in zip(CASES, weights, strict=True):
        totals[case.scene] += weight
    weights *= [SCENE_WEIGHTS.get(case.scene, 1) / (totals[case.scene] or 1) for case in CASES]
    return weights / weights.sum()


def parameters_at(point):
    """`point` is from -1 to 1 in each range."""
    values = (np.interp(share, (-1, 1), limits) for share, limits in zip(point, RANGES.values(), strict=True))
    return FITTED._replace(**{name: float(f"{value:.2g}") for name, value in zip(RANGES, values, strict=True)})


def peak(points, scores):
    """Fit a parabola in each number, and return the best point. A number that shows nothing stays near its middle."""

    def terms(at):
        return np.concatenate([at, at**2 - 1 / 3], axis=-1)

    design = terms(points)
    factors = np.linalg.solve(design.T @ design + RIDGE * np.eye(design.shape[1]), design.T @ (scores - scores.mean()))
    noise = (scores - scores.mean() - design @ factors).std()

    def loss(at):
        return SHRINKAGE * noise * at @ at - terms(at) @ factors

    return minimize(loss, np.zeros(len(RANGES)), bounds=[(-1, 1)] * len(RANGES), method="L-BFGS-B").x


def summarise(name, outcomes):
    def mean(model, *kinds, clips=CLIPS):
        picked = [(n, case.clip) for n, case in enumerate(CASES) if case.model == model and case.kind.startswith(kinds)]
        per_clip = [[outcomes[n, 0] for n, own in picked if own == clip] for clip in clips]
        return np.mean([np.mean(own) for own in per_clip if own])

    for model in ("omz_0288", "osnet"):
        groups = [
            ("bytetrack", "strongsort"),
            ("own", "recoded"),
            ("labels",),
            ("small labels",),
            ("passers",),
            ("returners",),
        ]
        cells = [mean(model, *kinds) for kinds in groups]
        cells += [mean(model, kind, clips=["market", "one-by-one"]) for kind in ("doorway", "crowd", "cuts")]
        show(f"{name}, {model}", [*cells, weights_without(None) @ merit(outcomes)])


def main(folder, trials="150"):
    CASES.extend(load_cases(folder))
    show(
        "", ["trackers", "own", "labels", "small labels", "passers", "returners", "doorways", "crowds", "cuts", "merit"]
    )
    with multiprocessing.get_context("fork").Pool() as pool:

        def run(parameters_of):
            return np.array(pool.map(outcome, [(n, parameters_of(case)) for n, case in enumerate(CASES)], 2))

        summarise("present", run(lambda _: FITTED))
        if trials == "--rules":
            for rule, changes in WITHOUT.items():
                summarise(f"without {rule}", run(lambda _, changes=changes: FITTED._replace(**changes)))
            return
        points = 2 * qmc.LatinHypercube(len(RANGES), seed=0).random(int(trials)) - 1
        paths = [Path(folder, f"trial {hash(parameters_at(point)):x}.npy") for point in points]
        for point, path in zip(points, paths, strict=True):
            if not path.exists():  # Delete them after a change to the core.
                np.save(path, run(lambda _, point=point: parameters_at(point)))
        merits = merit(np.array([np.load(path) for path in paths]))
        scenes = [None, *dict.fromkeys(case.scene for case in CASES)]
        fits = {scene: parameters_at(peak(points, merits @ weights_without(scene))) for scene in scenes}
        summarise("fitted", run(lambda _: fits[None]))
        summarise("left out", left_out := run(lambda case: fits[case.scene]))
    for case, (linked, alone, _) in zip(CASES, left_out, strict=True):
        if case.kind in ("bytetrack", "strongsort") or linked < min(alone, LEAST_KEPT - 0.5):
            show(f"left out: {case.clip}, {case.kind}, {case.model}", [alone, linked])
    print(fits[None])


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (2, 3) else sys.exit(__doc__)
