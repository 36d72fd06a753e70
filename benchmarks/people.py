"""`find_people` from the videos alone, with its detections not cached. It needs what benchmarks.linking needs.

python -m benchmarks.people DATA [--every-frame] [--detector FILE]
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import reidrt
from benchmarks.linking import clip_files, score, show
from reidrt.video import detections

SCENES = ["pets09"], ["kitti-17"], ["tud-campus"], ["mot17-11"], ["eth-sunnyday"], ["terrace-0", "terrace-1"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every-frame", action="store_true")
    parser.add_argument("--detector")
    options = parser.parse_args()
    if options.every_frame:
        detections.MAX_INTERVAL = 1e-3
    model = reidrt.ReIDModel("omz_0288")
    show("", ["video, s", "run, s", "true", "found", "IDF1", "HOTA"])
    for clips in SCENES:
        videos, truth, _ = zip(*(clip_files(options.data, clip) for clip in clips), strict=True)
        with tempfile.TemporaryDirectory() as os.environ["REIDRT_CACHE_DIR"]:
            start = time.perf_counter()
            result = reidrt.find_people(dict(zip(clips, videos, strict=True)), model=model, detector=options.detector)
            seconds = time.perf_counter() - start
        rows = list(result.tracks.values())
        length = sum(float(times[-1]) for times in result.times.values())
        people = len(np.unique(np.concatenate([labels[:, 1] for labels in truth])))
        scores = score(rows, truth, [own[:, 1] for own in rows])
        show(" and ".join(clips), [length, seconds, people, len(result.people), *scores])


if __name__ == "__main__":
    main()
