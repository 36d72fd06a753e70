"""boxmot's StrongSORT on PETS 2009, scored by TrackEval: the default threshold, the calibrated one, and StreamEmbedder.

    benchmarks/peer_env.sh .venv-peer
    .venv-peer/bin/python benchmarks/tracking.py DATA

docs/trackers.md has the method and the results.
"""

import argparse
import itertools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from boxmot import StrongSort
from contender import load
from trackeval.metrics import Identity

import reidrt
from reidrt.images.boxes import overlaps

CHECKPOINTS = "msmt17", "market1501"
VIEWS = "as filmed", "mirrored", "half rate"
INTERVALS, USUAL = (2, 3, 4, 8, 16), 4


class Clip(NamedTuple):
    """For each frame: its pixels, its detections (xyxy, score, class) and its labelled people (xyxy, id)."""

    frames: list
    detections: list
    truth: list


def read_clip(data, view, backwards):
    capture, frames = cv2.VideoCapture(str(data / "pets09/vtest.avi")), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[:, ::-1].copy() if view == "mirrored" else frame)
    found, truth = (np.loadtxt(data / f"pets09/{name}.txt", delimiter=",") for name in ("det", "gt"))
    truth = truth[truth[:, 6] != 0]
    for rows in (found, truth):
        if view == "mirrored":
            rows[:, 2] = frames[0].shape[1] - rows[:, 2] - rows[:, 4]
        rows[:, 4:6] += rows[:, 2:4]
    found[:, 7] = 0
    order = range(0, len(frames), 2 if view == "half rate" else 1)[:: -1 if backwards else 1]
    return Clip(
        [frames[index] for index in order],
        [found[found[:, 0] == index + 1, 2:8].astype(np.float32) for index in order],
        [truth[truth[:, 0] == index + 1][:, [2, 3, 4, 5, 1]] for index in order],
    )


def idf1(clip, embedder, **settings):
    tracker = StrongSort(reid_model=embedder, **settings)
    tracks = [
        np.asarray(tracker.update(*pair)).reshape(-1, 8) for pair in zip(clip.detections, clip.frames, strict=True)
    ]
    sequence = {"similarity_scores": [overlaps(a[:, :4], b[:, :4]) for a, b in zip(clip.truth, tracks, strict=True)]}
    for side, frames in (("gt", clip.truth), ("tracker", tracks)):
        ids = np.unique(np.concatenate(frames)[:, 4])
        sequence[f"{side}_ids"] = [np.searchsorted(ids, rows[:, 4]) for rows in frames]
        sequence[f"num_{side}_ids"], sequence[f"num_{side}_dets"] = len(ids), sum(map(len, frames))
    return 100 * Identity({"PRINT_CONFIG": False}).eval_sequence(sequence)["IDF1"]


def calibrated(model, clip):
    """From this very playing of the clip, with no labels."""
    rows = [
        (number, -1, x1, y1, x2 - x1, y2 - y1)
        for number, boxes in enumerate(clip.detections, 1)
        for x1, y1, x2, y2, *_ in boxes
    ]
    with tempfile.TemporaryDirectory() as folder:
        for number, frame in enumerate(clip.frames, 1):
            cv2.imwrite(f"{folder}/{number}.bmp", frame)
        return reidrt.calibrate(model, folder, boxes=rows).threshold


def measure(data, view, checkpoint, backwards):
    """For each set-up, its IDF1 and the share of the boxes that the network ran on."""
    cv2.setNumThreads(1)
    clip = read_clip(data, view, backwards)
    model = reidrt.ReIDModel(data / f"checkpoints/osnet_x0_25_{checkpoint}.pt", threads=1)
    threshold = calibrated(model, clip)
    found = {"default": (idf1(clip, model), 1), "calibrated": (idf1(clip, model, max_cos_dist=threshold), 1)}
    for interval in INTERVALS if view == VIEWS[0] else [USUAL]:
        stream = reidrt.StreamEmbedder(model, interval=interval)
        found[f"interval={interval}"] = idf1(clip, stream, max_cos_dist=threshold), stream.computed / stream.requested
    scores = ", ".join(f"{name} {score:.1f}" for name, (score, _) in found.items())
    print(f"{view}, {checkpoint}, {'back' if backwards else 'for'}wards, threshold {threshold}: {scores}", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the test data folder: see docs/development.md")
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    plays = list(itertools.product([options.data], VIEWS, CHECKPOINTS, (False, True)))
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        peer = pool.submit(boxmots_own, options.data)
        results = list(pool.map(measure, *zip(*plays, strict=True)))
    means = {
        view: {name: np.mean([found[name] for found in results[4 * n : 4 * n + 4]], axis=0) for name in results[4 * n]}
        for n, view in enumerate(VIEWS)
    }
    print(f"\n| IDF1 (share of boxes embedded) | {' | '.join(VIEWS)} |\n|---|---|---|---|")
    for name in results[0]:
        cells = ("{:.1f} ({:.0%})".format(*means[view][name]) if name in means[view] else "" for view in VIEWS)
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\nDefault settings: {results[0]['default'][0]:.1f} with reidrt, {peer.result():.1f} with boxmot's own")


def boxmots_own(data):
    own = load("boxmot", data / "checkpoints/osnet_x0_25_msmt17.pt", "default").__self__
    return idf1(read_clip(data, VIEWS[0], False), own)


if __name__ == "__main__":
    main()
