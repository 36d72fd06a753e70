"""`find_people` from the videos alone, with nothing cached of them. It needs what benchmarks.linking needs.

python -m benchmarks.people DATA [--detector FILE] [VIDEO...]

Each further video has no labels. It gets only its count, and the measures that tell whether that is one.
"""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import reidrt
from benchmarks.linking import clip_files, score, show
from reidrt.video.trust import LIMITS

SCENES = ["pets09"], ["kitti-17"], ["tud-campus"], ["mot17-11"], ["eth-sunnyday"], ["terrace-0", "terrace-1"]
LINES = 1 / 3, 1 / 2, 2 / 3  # Upright, at these shares of the frame's width.
CLEARANCE = 0.1  # A label has crossed once it is this many of its heights past a line.
MAX_HIDDEN_FRAMES = 25  # A label that is away for longer starts another stretch in view.


class Measures(logging.Handler):
    """Keeps the worst camera's measures of trust, which `find_people` logs."""

    def emit(self, record):
        self.worst = [f"{max(own[name] for own in record.args.values()):.2f}" for name in LIMITS]


def labelled_crossings(labels, x):
    """Count how often the labels pass the upright line at `x`, within unbroken stretches in view."""
    labels = labels[np.lexsort((labels[:, 0], labels[:, 1]))]
    breaks = np.flatnonzero((np.diff(labels[:, 1]) != 0) | (np.diff(labels[:, 0]) > MAX_HIDDEN_FRAMES)) + 1
    count = 0
    for stretch in np.split(labels, breaks):
        beyond = stretch[:, 2] + stretch[:, 4] / 2 - x
        count += np.diff(beyond[np.abs(beyond) > CLEARANCE * stretch[:, 5]] > 0).sum()
    return int(count)


def crossing_counts(result, truth):
    """Yield the found and the labelled crossings of each line in each camera."""
    for camera, labels in zip(result.cameras, truth, strict=True):
        width = camera.timeline.size[1]
        for share in LINES:
            found = sum((one.camera, one.line) == (camera.name, str(share)) for one in result.crossings)
            yield found, labelled_crossings(labels, share * width)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("videos", type=Path, nargs="*")
    parser.add_argument("--detector")
    options = parser.parse_args()
    logger = logging.getLogger("reidrt.video.linking")
    logger.setLevel(logging.DEBUG)
    logger.addHandler(measures := Measures())
    model = reidrt.ReIDModel("omz_0288")
    detector = reidrt.open_detector(options.detector)

    def run(videos, scene=None):
        with tempfile.TemporaryDirectory() as os.environ["REIDRT_CACHE_DIR"]:
            start = time.perf_counter()
            result = reidrt.find_people(videos, model=model, detector=detector, scene=scene)
        length = sum(float(times[-1]) for times in result.times.values())
        return result, [length, time.perf_counter() - start, *measures.worst, len(result.people)]

    show("", ["video, s", "run, s", *LIMITS, "found", "true", "IDF1", "HOTA"])
    lines = {"lines": {str(share): [[share, 0], [share, 1]] for share in LINES}}
    crossings = []
    for clips in SCENES:
        videos, truth, _ = zip(*(clip_files(options.data, clip) for clip in clips), strict=True)
        result, cells = run(dict(zip(clips, videos, strict=True)), dict.fromkeys(clips, lines))
        crossings += crossing_counts(result, truth)
        rows = list(result.tracks.values())
        people = len(np.unique(np.concatenate([labels[:, 1] for labels in truth])))
        show(" and ".join(clips), [*cells, people, *score(rows, truth, [own[:, 1] for own in rows])])
    found, labelled = np.transpose(crossings)
    print(f"Crossings of {len(found)} lines: {found}, and by the labels {labelled}.")
    print(f"The differences add up to {np.abs(found - labelled).sum() / labelled.sum():.0%} of the labels' crossings.")
    for video in options.videos:
        show(video.stem, run(video)[1])


if __name__ == "__main__":
    main()
