"""A video, read by position."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from reidrt.arrays import Pixels
from reidrt.datasets.avi import frames_before_damage
from reidrt.datasets.detections import Detections
from reidrt.errors import InputError, warn

_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
_MAX_STEP_FRAMES = 1.75  # Containers round their times.


class Video:
    """Frames by position, from 0, upright. It never seeks, which is off by some frames in many formats.

    Args:
        trusts_count: Take the frames as they decode, even where their times show that some are lost.
    """

    def __init__(self, path: Path, trusts_count: bool = False) -> None:
        self.path = path
        self._trusts_count = trusts_count
        self._capture: cv2.VideoCapture | None = None
        self._next = 0
        self._last_ms = 0.0

    def __reduce__(self) -> tuple[type[Video], tuple[Path, bool]]:
        return Video, (self.path.absolute(), self._trusts_count)

    def files(self) -> list[Path]:
        return [self.path]

    def name(self, position: int) -> str:
        return self.path.name

    def frame_rate(self) -> float | None:
        rate = self._opened().get(cv2.CAP_PROP_FPS)
        return rate if 0 < rate < 1000 else None

    def check(self, detections: Detections) -> tuple[int, int] | None:
        """Refuse detections past the end, and return the frames' size.

        A container's count is an estimate, so a low one is tested by decoding.
        """
        capture = self._opened()
        size = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        if degrees := _rotation(capture):
            warn(f"{self.path} is stored on its side or head. It is turned by {degrees} degrees, as players show it.")
        last = int(detections.frames.max(initial=0)) - detections.first_frame
        intact = None if self._trusts_count else frames_before_damage(self.path)
        if intact is not None and last >= intact:
            raise self._lost_frames(intact)
        if last >= max(0, capture.get(cv2.CAP_PROP_FRAME_COUNT)):
            self.frame(last)
        self.close()
        return size[::-1] if degrees % 180 else size

    def frame(self, position: int) -> Pixels:
        if self._capture is None or position < self._next:
            self._capture = self._opened()
            self._next = 0
        capture = self._capture
        while self._next <= position and capture.grab():
            self._check_time(capture)
            self._next += 1
        found, pixels = capture.retrieve() if self._next > position else (False, None)
        if not found:
            raise InputError(
                f"The detections go past the end of {self.path}: they need {position + 1} frames, and it has "
                f"{min(self._next, position)}. Check that they belong to this video, and that it is whole."
            )
        degrees = _rotation(capture)
        return np.asarray(cv2.rotate(np.asarray(pixels), _TURNS[degrees]) if degrees else pixels)

    def close(self) -> None:
        self._capture = None

    def _check_time(self, capture: cv2.VideoCapture) -> None:
        """Notice frames that a decoder has skipped. An uneven frame rate leaps too, but then no frame is missing."""
        now_ms = capture.get(cv2.CAP_PROP_POS_MSEC)
        step_frames = (now_ms - self._last_ms) * capture.get(cv2.CAP_PROP_FPS) / 1000
        self._last_ms = now_ms
        if self._trusts_count or not self._next or step_frames < _MAX_STEP_FRAMES:
            return
        counter = self._opened()
        decoded = sum(1 for _ in iter(counter.grab, False))
        if decoded < capture.get(cv2.CAP_PROP_FRAME_COUNT):
            raise self._lost_frames(self._next)
        self._trusts_count = True

    def _lost_frames(self, intact: int) -> InputError:
        return InputError(
            f"{self.path} has lost frames after its first {intact}, so later boxes would meet the wrong frames. Use a "
            "whole copy. If the detector read this very file, or its frame rate is only uneven, pass --count-frames."
        )

    def _opened(self) -> cv2.VideoCapture:
        name = str(self.path.absolute())  # So that FFmpeg cannot take it for an address.
        if name != name.encode(errors="replace").decode():  # OpenCV would crash on it.
            raise InputError(f"Cannot open {self.path} as a video, because its path is not valid UTF-8. Rename it.")
        capture = cv2.VideoCapture(name)
        if not capture.isOpened():
            raise InputError(f"Cannot open {self.path} as a video. It is damaged, or in a format that OpenCV lacks.")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)  # Its versions differ in whether they turn a frame.
        return capture


def _rotation(capture: cv2.VideoCapture) -> int:
    degrees = int(capture.get(cv2.CAP_PROP_ORIENTATION_META)) % 360
    return degrees if degrees in _TURNS else 0
