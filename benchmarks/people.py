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


class Measures(logging.Handler):
    """Keeps the worst camera's measures of trust, which `find_people` logs."""

    def emit(self, record):
        self.worst = [f"{max(own[name] for own in record.args.values()):.2f}" for name in LIMITS]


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

    def run(videos):
        with tempfile.TemporaryDirectory() as os.environ["REIDRT_CACHE_DIR"]:
            start = time.perf_counter()
            result = reidrt.find_people(videos, model=model, detector=detector)
        length = sum(float(times[-1]) for times in result.times.values())
        return result, [length, time.perf_counter() - start, *measures.worst, len(result.people)]

    show("", ["video, s", "run, s", *LIMITS, "found", "true", "IDF1", "HOTA"])
    for clips in SCENES:
        videos, truth, _ = zip(*(clip_files(options.data, clip) for clip in clips), strict=True)
        result, cells = run(dict(zip(clips, videos, strict=True)))
        rows = list(result.tracks.values())
        people = len(np.unique(np.concatenate([labels[:, 1] for labels in truth])))
        show(" and ".join(clips), [*cells, people, *score(rows, truth, [own[:, 1] for own in rows])])
    for video in options.videos:
        show(video.stem, run(video)[1])


if __name__ == "__main__":
    main()
