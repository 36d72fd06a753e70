"""One contender of race.py, in a process of its own. It runs in reidrt's environment or in boxmot's.

contender.py serve LIBRARY MODEL BACKEND DATA   load, then time a workload for each line on standard input
contender.py first LIBRARY MODEL BACKEND DATA   load, embed one crowd frame, report peak memory and exit
contender.py export ARGUMENTS...                boxmot's own export command
"""

import json
import os
import sys
import time
from pathlib import Path


def stop_boxmot_installing():
    from boxmot.utils.checks import RequirementsChecker

    RequirementsChecker._run_install = lambda *args, **kwargs: None


def load(library, model, backend):
    """Either library's `get_features`, with default settings."""
    if library == "reidrt":
        import reidrt

        options = {"default": {}, "fp32": {"precision": "fp32"}}.get(backend, {"backend": backend})
        return reidrt.ReIDModel(model, **options).get_features
    stop_boxmot_installing()
    from boxmot.reid.core.runtime import ReID

    return ReID(Path(model)).model.get_features


def detections(path, frame):
    """One frame's corner boxes from a MOTChallenge file."""
    import numpy as np

    rows = np.loadtxt(path, delimiter=",", dtype=np.float32)
    boxes = rows[rows[:, 0] == frame, 2:6]
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def crowd_frame(data, number):
    import cv2

    return detections(data / "mot17-04/det.txt", number), cv2.imread(str(data / f"mot17-04/img1/{number:06}.jpg"))


def workloads(data):
    """For each workload, a list of (boxes, frame)."""
    import cv2

    video, street = cv2.VideoCapture(str(data / "pets09/vtest.avi")), []
    for index in range(795):
        _, frame = video.read()
        if index % 20 == 0:
            street.append((detections(data / "pets09/det.txt", index + 1), frame))
    return {
        "crowd": [crowd_frame(data, number) for number in range(1, 9)],
        "two crowds": [crowd_frame(data, number) for number in (1, 2)],
        "street": street,
        "one": [(boxes[:1], frame) for boxes, frame in street],
    }


def serve(get_features, data, reply):
    work = workloads(data)
    reply(get_features(*work["crowd"][0]).tolist())
    for line in sys.stdin:
        frames = work[line.strip()]
        get_features(*frames[-1])  # Untimed: the other contenders have had the caches since the last turn.
        start = time.perf_counter()
        for boxes, frame in frames:
            get_features(boxes, frame)
        reply(1000 * (time.perf_counter() - start) / sum(len(boxes) for boxes, _ in frames))


def peak_mib():
    """Not getrusage, whose figure starts from the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main():
    mode, *arguments = sys.argv[1:]
    if mode == "export":
        from importlib.metadata import entry_points

        stop_boxmot_installing()
        sys.argv = ["boxmot", "export", *arguments]
        return entry_points(group="console_scripts")["boxmot"].load()()
    # Replies keep standard output to themselves, whatever the libraries print.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def reply(value):
        print(json.dumps(value), file=replies, flush=True)

    *model, data = arguments
    get_features = load(*model)
    if mode == "serve":
        return serve(get_features, Path(data), reply)
    get_features(*crowd_frame(Path(data), 1))
    return reply(peak_mib())


if __name__ == "__main__":
    main()
