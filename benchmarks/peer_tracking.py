"""Tracks the people in a video as a peer's user would, and writes MOTChallenge rows. It runs in the peers' environment.

peer_tracking.py ultralytics|boxmot VIDEO DATA OUT STRIDE

Both detect with YOLO26n, on every STRIDE-th frame. Ultralytics tracks with its default tracker, and boxmot with
BoT-SORT and OSNet x0.25 in ONNX Runtime. Run it without a network: both try to install packages.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from contender import stop_boxmot_installing
from ultralytics import YOLO


def by_ultralytics(yolo, settings):
    for result in yolo.track(**settings):
        boxes = result.boxes
        yield np.c_[boxes.xyxy.numpy(), boxes.id.numpy()] if boxes.is_track else []


def by_boxmot(yolo, settings):
    stop_boxmot_installing()
    from boxmot import BotSort
    from boxmot.reid.core.runtime import ReID

    tracker = BotSort(reid_model=ReID(Path("osnet_x0_25_msmt17.onnx")).model)
    for result in yolo.predict(conf=0.1, **settings):
        yield np.asarray(tracker.update(result.boxes.data.numpy(), result.orig_img))[:, :5]


def main(library, video, data, out, stride):
    # torchvision's compiled operators do not load beside another build of PyTorch. YOLO26 needs none of them.
    try:
        import torchvision  # noqa: F401
    except RuntimeError:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    yolo = YOLO(Path(data, "detectors/yolo26n_int8.onnx"), task="detect")
    settings = {"source": video, "stream": True, "classes": [0], "vid_stride": int(stride), "verbose": False}
    rows = []
    for number, tracks in enumerate(globals()[f"by_{library}"](yolo, settings), 1):
        rows += [(number * int(stride), own[4], *own[:2], *(own[2:4] - own[:2])) for own in tracks]
    np.savetxt(out, np.reshape(rows, (-1, 6)), delimiter=",")


if __name__ == "__main__":
    main(*sys.argv[1:])
