"""A video or a folder of frames, held against its detections."""

import os
from pathlib import Path

import numpy as np

from reidrt.datasets.folders import is_image
from reidrt.errors import InputError, warn
from reidrt.files import user_path
from reidrt.footage.fit import check_column_order, check_fit
from reidrt.footage.frame_folder import FrameFolder
from reidrt.footage.video import Video
from reidrt.tables.detections import Detections

Footage = Video | FrameFolder

# Boxes do overhang a frame, but seldom by a fifth of it.
_FAR_PAST = 1.2
_MAX_SHARE_FAR_PAST = 0.1


def require_recording(path: Path) -> None:
    if not os.path.exists(user_path(path)):  # noqa: PTH110  Path.exists raises for a name that is too long.
        raise InputError(f"{path} does not exist. Check the path.")


def open_footage(path: Path, detections: Detections) -> Footage:
    """Open footage, and refuse detections or tracks that cannot be from it."""
    require_recording(path)
    is_checked = detections.options.check_fit and (detections.ids >= 0).any()
    if is_checked:
        check_column_order(detections)
    is_folder = path.is_dir() or is_image(path.name)
    footage = FrameFolder(path, detections) if is_folder else Video(path, detections.options.count_frames)
    length, size = footage.check(detections)
    if size is None or not len(detections.boxes):
        return footage
    frame = f"the {size[1]} x {size[0]} frames of {path}"
    corner = np.array(size[::-1])
    inside = np.asarray((detections.boxes[:, 2:].clip(0, corner) > detections.boxes[:, :2].clip(0, corner)).all(1))
    if is_checked:
        check_fit(footage, detections, length, size)
    if not inside.any() or (is_checked and inside.mean() < 0.5):
        raise InputError(
            f"{int((~inside).sum())} of the {len(inside)} boxes in {detections.name} lie wholly outside {frame}. "
            "Check that they were found on these."
        )
    far_past = int((detections.boxes[:, 2:] > _FAR_PAST * corner).any(axis=1).sum())
    if far_past > _MAX_SHARE_FAR_PAST * len(detections.boxes):
        warn(
            f"{far_past} of the {len(detections.boxes)} boxes run far past {frame}. If they are corners, pass "
            "--box-format xyxy. Otherwise check that they were found on frames of this size."
        )
    return footage
