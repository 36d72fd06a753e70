"""A video or a folder of frames, read by position."""

from __future__ import annotations

import os
import re
from pathlib import Path

import cv2
import numpy as np

from reidrt.arrays import Pixels
from reidrt.datasets.detections import Detections
from reidrt.datasets.folders import images_at, is_image
from reidrt.errors import InputError
from reidrt.images import read_image


class Unreadable(InputError):
    """One frame's image is damaged. The others may be fine."""


class Video:
    """Frames by position, from 0. It never seeks, which is off by some frames in many formats."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._capture: cv2.VideoCapture | None = None
        self._next = 0

    def __reduce__(self) -> tuple[type[Video], tuple[Path]]:
        return Video, (self.path.absolute(),)

    def files(self) -> list[Path]:
        return [self.path]

    def name(self, position: int) -> str:
        return self.path.name

    def check(self, detections: Detections) -> None:
        """Refuse detections past the end. A container's count is an estimate, so a low one is tested by decoding."""
        last = int(detections.frames.max()) - detections.first_frame
        if last >= self._rewind().get(cv2.CAP_PROP_FRAME_COUNT):
            self.frame(last)
        self.close()

    def frame(self, position: int) -> Pixels:
        capture = self._capture if self._capture and position >= self._next else self._rewind()
        while self._next <= position and capture.grab():
            self._next += 1
        found, pixels = capture.retrieve() if self._next > position else (False, None)
        if not found:
            raise InputError(
                f"The detections go past the end of {self.path}: they need {position + 1} frames, and it has "
                f"{min(self._next, position)}. Check that they belong to this video, and that it is whole."
            )
        return np.asarray(pixels)

    def close(self) -> None:
        self._capture = None

    def _rewind(self) -> cv2.VideoCapture:
        name = str(self.path.absolute())  # So that FFmpeg cannot take it for an address.
        if name != name.encode(errors="replace").decode():  # OpenCV would crash on it.
            raise InputError(f"Cannot open {self.path} as a video, because its path is not valid UTF-8. Rename it.")
        self._capture = cv2.VideoCapture(name)
        self._next = 0
        if not self._capture.isOpened():
            raise InputError(f"Cannot open {self.path} as a video. It is damaged, or in a format that OpenCV lacks.")
        return self._capture


class FrameFolder:
    """Frames by position, from 0. Where the names are frame numbers they decide, so that a gap shifts nothing."""

    def __init__(self, path: Path, detections: Detections) -> None:
        root, images = images_at(path)
        self.path = path
        self._root = root.absolute()
        if len(folders := {image.parent for image in images}) > 1:
            raise InputError(f"{path} holds images in {len(folders)} folders. Pass the one with this video's frames.")
        names = sorted((image.relative_to(root).as_posix() for image in images), key=_natural)
        numbers = [int(found[1]) for name in names if (found := re.search(r"([0-9]{1,18})[^0-9/]*$", name))]
        first = min(1, *numbers) if numbers else 1
        named = {number - first: name for number, name in zip(numbers, names, strict=False)}
        wanted = {position for position, _ in detections.by_frame()}
        # Names that no detection refers to are something else, such as times of day.
        self._names = named if len(named) == len(names) and wanted & set(named) else dict(enumerate(names))

    def files(self) -> list[Path]:
        return [self._root / name for name in self._names.values()]

    def name(self, position: int) -> str:
        return self._names[position]

    def check(self, detections: Detections) -> None:
        for position, rows in detections.by_frame():
            if position not in self._names:
                cause = "go past the end of" if position > max(self._names) else "need a frame that is missing from"
                raise InputError(
                    f"The detections {cause} {self.path}: none of its {len(self._names)} images is frame "
                    f"{detections.frames[rows[0]]}. Check that they belong to these frames."
                )

    def frame(self, position: int) -> Pixels:
        try:
            return read_image(self._root / self._names[position])
        except InputError as error:
            raise Unreadable(*error.args) from error

    def close(self) -> None:
        """Do nothing, since it holds nothing open."""


Footage = Video | FrameFolder


def open_footage(path: Path, detections: Detections) -> Footage:
    if not os.path.exists(path):  # noqa: PTH110  Path.exists raises for a name that is too long.
        raise InputError(f"{path} does not exist. Pass a video or a folder of frames.")
    footage = FrameFolder(path, detections) if path.is_dir() or is_image(path.name) else Video(path)
    footage.check(detections)
    return footage


def _natural(name: str) -> list[object]:
    """Sorts 2.jpg before 10.jpg."""
    return [part.zfill(20) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]+)", name))]
