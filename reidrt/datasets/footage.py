"""A video or a folder of frames, held against its detections."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from reidrt.datasets.detections import Detections
from reidrt.datasets.folders import is_image
from reidrt.datasets.frame_folder import FrameFolder
from reidrt.datasets.video import Video
from reidrt.errors import InputError, warn

Footage = Video | FrameFolder

# Boxes do overhang a frame, but seldom by a fifth of it.
_FAR_PAST = 1.2
_MAX_SHARE_FAR_PAST = 0.1


def open_footage(path: Path, detections: Detections) -> Footage:
    if not os.path.exists(path):  # noqa: PTH110  Path.exists raises for a name that is too long.
        raise InputError(f"{path} does not exist. Pass a video or a folder of frames.")
    is_folder = path.is_dir() or is_image(path.name)
    footage = FrameFolder(path, detections) if is_folder else Video(path, detections.reading.count_frames)
    last = int(detections.frames.max(initial=0)) - detections.first_frame
    if size := footage.check(last)[1] if isinstance(footage, Video) else footage.check(detections):
        far_past = int((detections.boxes[:, 2:] > _FAR_PAST * np.array(size[::-1])).any(axis=1).sum())
        if far_past > _MAX_SHARE_FAR_PAST * len(detections.boxes):
            warn(
                f"{far_past} of the {len(detections.boxes)} boxes run far past the {size[1]} x {size[0]} frames "
                f"of {path}. If they are corners, pass --box-format xyxy. Otherwise check that they were found on "
                "frames of this size."
            )
    return footage
