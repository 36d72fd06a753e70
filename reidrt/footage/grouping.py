"""From the paths that were given to cameras: which files belong together, and what each camera is called."""

import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from reidrt.datasets import files_below, is_image
from reidrt.errors import InputError, listing
from reidrt.files import user_path
from reidrt.footage.clock import seconds_between
from reidrt.footage.frame_folder import natural_order
from reidrt.footage.names import Name, read_name
from reidrt.footage.opening import require_recording
from reidrt.footage.segments import Segment, open_segment

PathLike: TypeAlias = str | os.PathLike[str]
Videos: TypeAlias = PathLike | Sequence[PathLike] | Mapping[str, PathLike | Sequence[PathLike]]

DRAWN_SUFFIX = ".people.mp4"  # Ends the names of the videos that `people` draws, which are no footage.

_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv"),
    *(".dav", ".asf", ".wmv", ".3gp", ".h264", ".h265", ".264", ".265", ".hevc", ".mjpeg"),
)
_OVERLAPPING_SHARE = 1 / 3  # Two cameras' files in one list would give a half.


class File(NamedTuple):
    """A video. `given` is the path by which it was named: its own, or a folder's."""

    segment: Segment
    name: Name
    given: Path

    @property
    def is_listed(self) -> bool:
        return self.given == self.segment.path


@dataclass
class Group:
    """One camera's files, in order, and the names that it could have, the best first."""

    files: list[File]
    names: list[str]


def group_files(videos: Videos, frame_rate: float | None, starts: int) -> dict[str, list[File]]:
    """Return each camera's files in order, by its name. `starts` is the number of start times that were given."""
    if isinstance(videos, Mapping):
        groups = [Group(_in_order(_files_at(paths, frame_rate)), [str(name)]) for name, paths in videos.items()]
        if crowded := next((group for group in groups if _mostly_overlap(group.files)), None):
            raise InputError(f"The files of {crowded.names[0]} overlap in time. Give each camera a name of its own.")
    else:
        files = _files_at(videos, frame_rate)
        groups = _groups_of(files)
        if len(groups) != starts == len(files) and all(file.is_listed for file in files):
            groups = [Group([file], [file.segment.path.stem]) for file in files]
    if not (groups and all(group.files for group in groups)):
        raise InputError("No video was given. Pass a video's path, a folder of them, or a list.")
    real_paths = [os.path.realpath(file.segment.path) for group in groups for file in group.files]
    if len(set(real_paths)) < len(real_paths):
        raise InputError("One video is named twice. Give each camera's video once.")
    names = [group.names[0] for group in groups] if isinstance(videos, Mapping) else _distinct_names(groups)
    return {name: group.files for name, group in zip(names, groups, strict=True)}


def _files_at(paths: PathLike | Sequence[PathLike], frame_rate: float | None) -> list[File]:
    given = [user_path(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]
    files = []
    for path in [path for path in given if not path.name.endswith(DRAWN_SUFFIX)] or given:
        require_recording(path)
        if is_image(path.name):
            raise InputError(f"{path} is a picture, and no video. Pass a video file.")
        found = [path]
        if path.is_dir():
            found = [file for file in files_below(path, _SUFFIXES) if not file.name.endswith(DRAWN_SUFFIX)]
            found.sort(key=lambda file: natural_order(file.as_posix()))
        if not found:
            raise InputError(f"{path} is a folder with no videos, such as .mp4 or .mkv files. Check the path.")
        for file in found:
            title = file.name if file == path else file.relative_to(path).as_posix()
            absolute = Path(os.path.abspath(file))  # noqa: PTH100  Links are not followed.
            files.append(File(open_segment(file, title, frame_rate), read_name(absolute), path))
    return files


def _groups_of(files: list[File]) -> list[Group]:
    """Group files by their folder and their name without the time. One that is listed and has no time stays alone."""
    groups = []
    for alike in _split(files, lambda file: file.name[1:3] if file.name.start or not file.is_listed else file):
        # A number after the time is mostly a counter, and sometimes a channel.
        by_rest = _split(alike, lambda file: file.name.rest) if _mostly_overlap(alike) else [alike]
        for own in by_rest:
            for part in ([file] for file in own) if _mostly_overlap(own) else [own]:
                folder, label = part[0].name.folder.name, part[0].name.label
                if len(part) == 1 and (part[0].is_listed or len(alike) > 1):
                    names = [part[0].segment.path.stem]
                else:
                    label = "_".join(filter(None, [label, part[0].name.rest * (len(by_rest) > 1)]))
                    names = [label or folder, folder, f"{folder}-{label}"]
                groups.append(Group(part, names))
    per_path = Counter(given for group in groups for given in {file.given for file in group.files})
    for group in groups:
        given, *others = {file.given for file in group.files}
        if not (others or group.files[0].is_listed) and per_path[given] == 1:
            group.names = [Path(os.path.abspath(given)).name]  # noqa: PTH100
    return groups


def _split(files: list[File], key: Callable[[File], object]) -> list[list[File]]:
    parts = defaultdict(list)
    for file in files:
        parts[key(file)].append(file)
    return list(map(_in_order, parts.values()))


def _in_order(files: list[File]) -> list[File]:
    """Sort files by their times, if all have one."""
    return sorted(files, key=lambda file: file.name.start or 0) if all(file.name.start for file in files) else files


def _mostly_overlap(files: list[File]) -> bool:
    """Tell whether files in order of time are too often on top of each other to be one camera's."""
    overlapping = 0
    for earlier, later in itertools.pairwise(files):
        if earlier.name.start and later.name.start:
            shared = earlier.segment.seconds - seconds_between(earlier.name.start, later.name.start)
            overlapping += shared > min(earlier.segment.seconds, later.segment.seconds) / 2 > 0
    return overlapping > _OVERLAPPING_SHARE * (len(files) - 1)


def _distinct_names(groups: list[Group]) -> list[str]:
    """Give each camera its best name that no other has. If that is not enough, each gets its place in the list."""
    names = [group.names[0] for group in groups]
    for choice in (1, 2, 3):
        counts = Counter(name.casefold() for name in names)
        if all(count == 1 for count in counts.values()):
            return [name or "camera" for name in names]
        names = [
            group.names[min(choice, len(group.names) - 1)] if counts[name.casefold()] > 1 else name
            for name, group in zip(names, groups, strict=True)
        ]
    return [f"{group.names[0]}-{number}" for number, group in enumerate(groups, 1)]


def check_order(name: str, files: list[File]) -> None:
    """Refuse a folder whose files have no times, unless their names count up."""
    titles = [file.segment.title for file in files if not file.is_listed]
    if any(file.name.is_ambiguous for file in files) and len(titles) > 1:
        fault = "have dates that could be read in two ways"
    elif len({re.sub(r"\d+", "", Path(title).stem) for title in titles}) > 1:
        fault = "have no times in their names, and could be several cameras"
    else:
        return
    raise InputError(
        f"The videos of {name} {fault}: {listing(titles, 3)}. List the files to make each a camera, or give the "
        "folder's time with --start to take them as one camera's, in the order of their names."
    )
