"""Each model's accuracy and time, as in the table of docs/models.md. It needs what benchmarks.linking needs.

python -m benchmarks.models DATA MARKET MODEL...
"""

import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

import reidrt
from benchmarks.contender import crowd_frame
from benchmarks.linking import CLIPS, clip_files, corners, score, show
from reidrt.footage import Video
from reidrt.images import overlaps

TERRACE_STRIDE = 50
MAX_OVERLAP = 0.1


def terrace_crops(model, data, camera):
    """Embed the labelled boxes of every 50th frame that overlap no other. Return their embeddings and their people."""
    path, truth, _ = clip_files(data, f"terrace-{camera}")
    video = Video(path)
    embeddings = []
    people = []
    for number in np.unique(truth[truth[:, 0] % TERRACE_STRIDE == 0, 0]):
        rows = truth[truth[:, 0] == number]
        rows = rows[(overlaps(corners(rows), corners(rows)) > MAX_OVERLAP).sum(axis=1) == 1]
        found, valid = model.embed_boxes(
            video.frame(int(number) - 1), corners(rows), on_invalid="ignore", return_valid=True
        )
        embeddings.append(found[valid])
        people.append(rows[valid, 1])
    return np.concatenate(embeddings), np.concatenate(people)


def across_cameras(model, data):
    """Return the mAP of one terrace camera's crops as queries among the other's."""
    (queries, wanted), (gallery, people) = (terrace_crops(model, data, camera) for camera in (0, 1))
    hits = people[reidrt.distances(queries, gallery).argsort(axis=1)] == wanted[:, None]
    precisions = hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)
    return 100 * float(np.mean([own[found].mean() for own, found in zip(precisions, hits, strict=True) if found.any()]))


def mean_idf1(model, data):
    per_clip = []
    for clip in CLIPS:
        video, truth, trackers = clip_files(data, clip)
        scores = [score([rows], [truth], [reidrt.link(model, video, rows).ids])[0] for rows in trackers.values()]
        per_clip.append(np.mean(scores))
    return float(np.mean(per_clip))


def milliseconds_per_crop(models, data):
    """Time the models in turns, on a crowded frame."""
    boxes, frame = crowd_frame(data, 1)
    times = [[] for _ in models]
    for _ in range(21):
        for model, own in zip(models, times, strict=True):
            start = time.perf_counter()
            model.embed_boxes(frame, boxes)
            own.append(1000 * (time.perf_counter() - start) / len(boxes))
    return [median(own) for own in times]


def main(data, market, *names):
    models = [reidrt.ReIDModel(name) for name in names]
    show("", ["Market rank-1", "Market mAP", "terrace mAP", "link IDF1", "ms per crop"])
    for name, model, milliseconds in zip(names, models, milliseconds_per_crop(models, data), strict=True):
        report = reidrt.evaluate(model, market)
        show(name, [report.rank1, report.map, across_cameras(model, data), mean_idf1(model, data), milliseconds])


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
