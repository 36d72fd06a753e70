"""The videos that were given: their names, lengths and clock times."""

from __future__ import annotations

import datetime
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import TypeAlias

from reidrt.datasets import is_image
from reidrt.errors import InputError, warn
from reidrt.files import user_path
from reidrt.footage import Video, require_recording
from reidrt.footage.container import missing_seconds, survey

PathLike: TypeAlias = str | os.PathLike[str]
Videos: TypeAlias = PathLike | Sequence[PathLike] | Mapping[str, PathLike]
Start: TypeAlias = str | datetime.datetime | datetime.time

_ANY_DAY = datetime.date(2000, 1, 1)
_HALF_DAY_SECONDS = 12 * 3600
_MIN_MISSING_SECONDS = 2.0  # Not every container says how long its last frame is shown.


@dataclass(frozen=True)
class Camera:
    """One video.

    Attributes:
        start: In seconds after the earliest video's start.
        frames: Counted without decoding.
        pixel_aspect: A pixel's width over its height. Many recorders store a picture at half its width or height.
        losses: What damage has cost, each as the rest of a sentence that begins with the file's name.
    """

    name: str
    path: Path
    start: float
    frames: int
    pixel_aspect: Fraction
    losses: tuple[str, ...] = ()

    def with_loss(self, loss: str) -> Camera:
        """Warn of a loss, and keep it for the report."""
        warn(f"{self.path} {loss}")
        return replace(self, losses=(*self.losses, loss))


@dataclass(frozen=True)
class Clock:
    """The clock time at which the earliest video starts, if that was given."""

    start: datetime.datetime | None = None
    has_date: bool = False

    def text(self, seconds: float, *, precise: bool = False) -> str:
        """Write a time in the footage as a clock time, or else as hours, minutes and seconds into it."""
        if self.start is None:
            whole = int(seconds + 1e-6)
            return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
        moment = self.start + datetime.timedelta(seconds=seconds)
        timespec = "milliseconds" if precise else "seconds"
        return moment.isoformat(" ", timespec) if self.has_date else moment.timetz().isoformat(timespec)


def open_cameras(
    videos: Videos, starts: Start | Sequence[Start] | None, frame_rate: float | None
) -> tuple[list[Camera], Clock]:
    """Check that each file is a video with times, and name it."""
    paths = named_paths(videos)
    offsets, clock = _read_starts([starts] if isinstance(starts, Start) else starts, len(paths))
    cameras = [
        _open_camera(name, path, offset, frame_rate)
        for (name, path), offset in zip(paths.items(), offsets, strict=True)
    ]
    if len({os.path.realpath(path) for path in paths.values()}) < len(paths):
        raise InputError("One video is named twice. Give each camera's video once.")
    return cameras, clock


def named_paths(videos: Videos) -> dict[str, Path]:
    """Name each video after its file. Files that share a name get their place in the list added."""
    if isinstance(videos, Mapping):
        named = {str(name): user_path(path) for name, path in videos.items()}
    else:
        paths = [user_path(path) for path in ([videos] if isinstance(videos, (str, os.PathLike)) else videos)]
        stems = Counter(path.stem.casefold() for path in paths)
        names = [path.stem for path in paths]
        if max(stems.values(), default=1) > 1:
            names = [f"{name}-{number}" for number, name in enumerate(names, 1)]
        named = dict(zip(names, paths, strict=True))
    if not named:
        raise InputError("No video was given. Pass a video's path, or a list of them.")
    return named


def _open_camera(name: str, path: Path, start: float, frame_rate: float | None) -> Camera:
    require_recording(path)
    if path.is_dir() or is_image(path.name):
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'a picture'}, and no video. Pass a video file.")
    video = Video(path, skips_damage=True)
    has_times = video.has_times()
    pixel_aspect = video.pixel_aspect()
    video.close()
    if not has_times and frame_rate is None:
        raise InputError(f"The frames of {path} have no times. Give its frames per second with --frame-rate.")
    count, intact = survey(path)
    camera = Camera(name, path, start, count, pixel_aspect)
    if intact is not None:
        return camera.with_loss(
            f"is damaged and has lost frames after its first {intact}. Later times may be too early."
        )
    if (missing := missing_seconds(path)) > _MIN_MISSING_SECONDS:
        return camera.with_loss(f"is cut short or damaged: at least its last {missing:.0f} seconds cannot be read.")
    return camera


def _read_starts(starts: Sequence[Start] | None, count: int) -> tuple[list[float], Clock]:
    """Return each video's start in seconds after the earliest, and the clock. Without starts they start together."""
    if not starts:
        return [0.0] * count, Clock()
    if len(starts) != count:
        raise InputError(
            f"There are {count} videos and {len(starts)} start times. Give --start once for each, in order."
        )
    given = [_parsed(start) if isinstance(start, str) else start for start in starts]
    kinds = {(isinstance(one, datetime.datetime), one.tzinfo is None) for one in given}
    if len(kinds) > 1:
        raise InputError("The start times are not alike. Give all with a date or none, and the same for a time zone.")
    moments = [one if isinstance(one, datetime.datetime) else datetime.datetime.combine(_ANY_DAY, one) for one in given]
    clock = Clock(min(moments), isinstance(given[0], datetime.datetime))
    offsets = [(moment - min(moments)).total_seconds() for moment in moments]
    if not clock.has_date and max(offsets) > _HALF_DAY_SECONDS:
        raise InputError("The start times are over 12 hours apart, so midnight may lie between them. Add their dates.")
    return offsets, clock


def _parsed(text: str) -> datetime.datetime | datetime.time:
    written = text.strip().replace("Z", "+00:00")
    try:
        if "-" in written[:5]:
            return datetime.datetime.fromisoformat(written)
        hours, minutes = written.split(":", 1)
        return datetime.time.fromisoformat(f"{hours:0>2}:{minutes}")
    except ValueError:
        raise InputError(f"Cannot read the start time {text!r}. Write 09:30, 09:30:15 or '2026-03-01 09:30'.") from None
