"""Cameras and their segments, on one line of time."""

import datetime
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from reidrt.errors import InputError, listing
from reidrt.footage.clock import NO_DAY, Clock, Start, read_start, seconds_between
from reidrt.footage.grouping import File, Videos, check_order, group_files
from reidrt.footage.segments import Segment

_HALF_DAY_SECONDS = 12 * 3600
_NAME_RESOLUTION = 0.999  # Names give whole seconds.


@dataclass(frozen=True)
class Camera:
    name: str
    segments: tuple[Segment, ...]


class Cameras(NamedTuple):
    """All the footage. `notes` say what was understood or assumed of its times."""

    cameras: list[Camera]
    clock: Clock
    notes: list[str]


def start_after(segment: Segment, previous_end: float | None) -> float:
    """Return when a segment starts. One whose name puts it within a second of the last one's end follows at once."""
    if previous_end is None:
        return segment.start or 0.0
    is_next = segment.start is None or abs(segment.start - previous_end) < _NAME_RESOLUTION
    return previous_end if is_next else segment.start or 0.0


def open_cameras(videos: Videos, start: Start | Sequence[Start] | None, frame_rate: float | None) -> Cameras:
    """Group videos into cameras, and give each its time. Nothing is decoded."""
    starts = list(map(read_start, [start] if isinstance(start, Start) else start or []))
    groups = group_files(videos, frame_rate, len(starts))
    if starts and len(starts) != len(groups):
        raise InputError(
            f"There are {len(groups)} cameras and {len(starts)} start times. "
            f"Give --start once for each, in this order: {listing(groups, 20)}."
        )
    for name, files in groups.items():
        if all(file.segment.fault for file in files):
            raise InputError(f"{files[0].segment.fault}. Check the file.")
        if not (starts or _is_timed(files)):
            check_order(name, files)
    untimed = (name for name, files in groups.items() if len(files) > 1 and not _is_timed(files))
    assumption = "so each is taken to start as the one before ends"
    notes = [f"The names of {name}'s files give no times, {assumption}." for name in untimed]
    starts = starts or _named_starts(groups, notes)
    if len({(moment.date() == NO_DAY, moment.tzinfo is None) for moment in starts}) > 1:
        raise InputError("The start times are not alike. Give --start with a date or none, and so for a time zone.")
    clock = Clock(min(starts, key=lambda moment: seconds_between(starts[0], moment), default=None))
    offsets = [seconds_between(clock.start, moment) for moment in starts if clock.start] or [0.0] * len(groups)
    if not clock.has_date and max(offsets) > _HALF_DAY_SECONDS:
        raise InputError("The start times are over 12 hours apart, so midnight may lie between them. Add their dates.")
    cameras = [Camera(name, _segments(groups[name], offset)) for name, offset in zip(groups, offsets, strict=True)]
    return Cameras(cameras, clock, notes)


def summary_of(camera: Camera, clock: Clock) -> str:
    """Say from when to when a camera recorded, by its files' names and headers."""
    first = camera.segments[0].start or 0.0
    end = first
    gaps = []
    overlaps = 0
    for segment in camera.segments:
        start = start_after(segment, end)
        if start > end:
            gaps.append(f"{clock.text(end)} to {clock.text(start)}")
        overlaps += start < end
        end = max(end, start + segment.seconds)
    count = len(camera.segments)
    text = f"Camera {camera.name}: {count} file{'s' * (count > 1)}, {clock.text(first)} to {clock.text(end)}."
    if gaps:
        text += f" No footage from {listing(gaps, 5)}."
    return text + f" {overlaps} of them start before the last has ended, and that time counts once." * bool(overlaps)


def _is_timed(files: list[File]) -> bool:
    return all(file.name.start for file in files)


def _named_starts(groups: dict[str, list[File]], notes: list[str]) -> list[datetime.datetime]:
    """Return when the names say that each camera starts, or nothing if they start together."""
    starts = [start for files in groups.values() if _is_timed(files) and (start := files[0].name.start)]
    in_utc = {files[0].name.is_utc for files in groups.values()}
    if len(starts) == len(groups) and len(in_utc) == 1:
        notes += ["Times are in UTC, as Frigate names its files."] * in_utc.pop()
        return starts
    if any(len(files) > 1 and _is_timed(files) for files in groups.values()):
        raise InputError(
            "The names do not put all cameras on one clock: some give no time, or one in UTC. "
            f"Give --start once for each, in this order: {listing(groups, 20)}."
        )
    notes += ["The videos are taken to start together. --start gives each one's time."] * (len(groups) > 1)
    return []


def _segments(files: list[File], offset: float) -> tuple[Segment, ...]:
    """Place a camera's files, the first at `offset`."""
    moments = [file.name.start for file in files if file.name.start]
    if len(moments) < len(files):
        return replace(files[0].segment, start=offset), *(file.segment for file in files[1:])
    steps = itertools.starmap(seconds_between, itertools.pairwise(moments))
    if moments[0].date() == NO_DAY and max(steps, default=0) > _HALF_DAY_SECONDS:
        raise InputError(
            f"Midnight may lie among {listing((file.segment.title for file in files), 3)}, whose names have no date. "
            "Put them into folders named by their dates, such as 2026-03-01."
        )
    starts = (offset + seconds_between(moments[0], moment) for moment in moments)
    return tuple(replace(file.segment, start=start) for file, start in zip(files, starts, strict=True))
