"""One of a camera's files: what its header says, and its digest. Both are remembered until the file changes."""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reidrt import cache
from reidrt.errors import InputError, without_remedy
from reidrt.files import digest, stamp_of
from reidrt.footage.container import has_times, open_container, survey, video_streams

_PLAYLISTS = ("hls", "dash", "concat", "imf")


@dataclass(frozen=True)
class Segment:
    """A video file."""

    path: Path
    title: str  # What messages call it.
    start: float | None = None  # In seconds after the earliest footage's start. None if it just follows the one before.
    # `seconds` and `frames`: by its header, which may be a little off.
    seconds: float = 0.0
    frames: int = 0
    streams: int = 1  # How many videos it holds.
    fault: str | None = None  # Why it cannot be opened.


def open_segment(path: Path, title: str, frame_rate: float | None) -> Segment:
    stamp = stamp_of(path)
    try:
        header = _recalled(path, stamp) or _remembered(path, stamp, _read_header(path))
    except InputError as error:
        return Segment(path, title, fault=without_remedy(error))
    if header["format"] in _PLAYLISTS:
        raise InputError(f"{path} is a playlist, and no video. Pass the folder of the files that it lists.")
    if not header["has_times"] and frame_rate is None:
        raise InputError(f"The frames of {path} have no times. Give its frames per second with --frame-rate.")
    seconds = header["frames"] / frame_rate if frame_rate else header["seconds"]
    return Segment(path, title, None, seconds, header["frames"], header["streams"])


def digest_of(path: Path, stamp: tuple[int, ...]) -> str:
    """Return the SHA-256 of a file that had this stamp. If it has grown since, that is of the part which it had."""
    facts = _recalled(path, stamp) or _read_header(path)
    if "digest" not in facts:
        facts = _remembered(path, stamp, facts | {"digest": digest(path, stamp[0])})
    return str(facts["digest"])


def _read_header(path: Path) -> dict[str, Any]:
    with open_container(path) as container:
        streams = video_streams(container)
        stream = streams[0]
        rate = float(stream.guessed_rate or 25)
        header = {"format": container.format.name, "has_times": has_times(container), "streams": len(streams)}
        seconds = float((stream.duration or 0) * (stream.time_base or 0)) or (container.duration or 0) / 1e6
        frames = stream.frames if 0 < stream.frames < 2 * seconds * rate else round(seconds * rate)
    if not (frames and header["has_times"]) and header["format"] not in _PLAYLISTS:
        frames = survey(path).frames
        seconds = frames / rate
    return header | {"seconds": seconds, "frames": frames}


def _key(path: Path, stamp: tuple[int, ...] | None) -> cache.Key:
    return "file", os.path.realpath(path), stamp


def _recalled(path: Path, stamp: tuple[int, ...] | None) -> dict[str, Any]:
    return next((dict(json.loads(record)) for record in cache.stored(_key(path, stamp))), {})


def _remembered(path: Path, stamp: tuple[int, ...] | None, facts: dict[str, Any]) -> dict[str, Any]:
    """Keep facts about a file, unless it has changed or a change could still go unnoticed, within one tick."""
    if stamp and stamp == stamp_of(path):
        changed_at = stamp[2]
        tick = 2e7 if changed_at % 10**9 else 2e9  # Some file systems count whole seconds.
        if abs(time.time_ns() - changed_at) > tick:
            with suppress(OSError):
                cache.store(_key(path, stamp), json.dumps(facts).encode())
    return facts
