"""A video file's container: opening it, and finding lost frames from its packets alone."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError, reason

if TYPE_CHECKING:
    from av import Packet
    from av.container import InputContainer

# These containers pack their frames tightly, and their readers skip a damaged stretch without an error.
_TIGHT_FORMATS = ("avi", "flv", "matroska,webm")
_MAX_TIGHT_OVERHEAD_BYTES = 128
_MAX_OVERHEAD_BYTES = 2048
_AVI_CHUNK_BYTES = 8
_MAX_STEP_FRAMES = 1.75  # Containers round their times.
_MAX_REORDERED_FRAMES = 8
_NO_TIMESTAMPS = 0x80  # AVFMT_NOTIMESTAMPS
_UNKNOWN_AVI_FRAMES = 1 << 30  # What FFmpeg writes into a pipe.

# `skipped` is the most unread bytes before one of the packets, of any stream, since the frame before.
_FRAME = np.dtype([("stamp", "i8"), ("is_key", "?"), ("is_corrupt", "?"), ("skipped", "i8")])


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    import av

    # Neither the name nor a playlist inside the file may lead FFmpeg to an address.
    settings: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
    if int(av.__version__.partition(".")[0]) < 19:  # These raise on a title that is no UTF-8, unless told not to.
        settings["metadata_errors"] = "ignore"
    try:
        container = av.open(f"file:{path.absolute()}", "r", **settings)
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"Cannot open {path} as a video: {getattr(error, 'strerror', None) or reason(error)}. Check the file."
        ) from error
    with container:
        if not container.streams.video or container.format.name == "tty":  # FFmpeg can show a text file as a video.
            raise InputError(f"Cannot open {path} as a video: it holds none. Pass a video or a folder of frames.")
        yield container


def packets_of(container: InputContainer) -> Iterator[Packet[Any] | None]:
    """Yield the packets of all streams for as long as the file can be read, and then None."""
    import av

    # IndexError is PyAV's answer to a stream that first appears in mid-file.
    with suppress(av.FFmpegError, IndexError):
        yield from (packet for packet in container.demux() if packet.size)
    yield None


def has_times(container: InputContainer) -> bool:
    """Tell whether frames have times. A raw stream's are made up by the decoder."""
    return not (container.format.flags & _NO_TIMESTAMPS or container.format.name.endswith(("_pipe", "image2")))


def missing_seconds(path: Path) -> float:
    """Return how much earlier a file ends than it says, as after a copy that was cut short. 0 if it does not say."""
    with open_container(path) as container:
        if not (has_times(container) and container.duration):
            return 0
        stream = container.streams.video[0]
        if container.format.name == "avi":  # FFmpeg shortens its duration by the share of the bytes that is missing.
            stated_end = float(stream.frames * (stream.time_base or 0)) if stream.frames < _UNKNOWN_AVI_FRAMES else 0
        elif container.format.name == "matroska,webm":  # Its duration counts from 0, wherever it starts.
            stated_end = container.duration / 1e6
        else:
            stated_end = ((container.start_time or 0) + container.duration) / 1e6
        ends = (
            ((packet.pts or packet.dts or 0) + (packet.duration or 0)) * float(packet.time_base or 0)
            for packet in filter(None, packets_of(container))
        )
        return max(stated_end - max(ends, default=0), 0)


def survey(path: Path) -> tuple[int, int | None]:
    """Count the frames without decoding them. Where some are lost, also return how many come before that.

    Frames are lost where the file is damaged and their times leave a gap. Either alone is harmless.
    """
    with open_container(path) as container:
        name = container.format.name
        declared_frames = container.streams.video[0].frames
        frames = np.fromiter(_frames(container), _FRAME)
    times, positions = np.unique(frames["stamp"], return_index=True)
    if len(times) < 3:
        return len(frames), None
    steps = np.diff(times)
    gaps = positions[1:][steps > _MAX_STEP_FRAMES * np.median(steps)]
    if name == "avi":
        # It has no times. A gap is filled with empty frames, and lost frames show only in the header's count.
        fillers = _AVI_CHUNK_BYTES * np.diff(frames["stamp"], prepend=0)
        is_short = declared_frames > times[-1] + np.median(steps)
        losses = np.flatnonzero(is_short & (frames["skipped"] > fillers + _MAX_TIGHT_OVERHEAD_BYTES))
    elif name in _TIGHT_FORMATS:
        losses = _near(np.flatnonzero(frames["is_corrupt"] | (frames["skipped"] > _MAX_TIGHT_OVERHEAD_BYTES)), gaps)
    else:
        # Transport streams that were joined look corrupt too, but go on at once with a key frame.
        is_splice = frames["is_key"][gaps] & (frames["skipped"][gaps] <= _MAX_OVERHEAD_BYTES)
        losses = _near(np.flatnonzero(frames["is_corrupt"]), gaps[~is_splice])
    return len(frames), int(losses[0]) if len(losses) else None


def _frames(container: InputContainer) -> Iterator[tuple[int, bool, bool, int]]:
    """Yield a `_FRAME` for each packet of the video that is shown."""
    stream = container.streams.video[0]
    read_to = 0
    skipped = 0
    is_corrupt = False
    for packet in filter(None, packets_of(container)):
        position = packet.pos or 0
        skipped = max(skipped, position - read_to if read_to else 0)
        is_corrupt |= packet.is_corrupt
        # A transport stream spends 4 of each 188 bytes on headers.
        stored_bytes = packet.size * 188 // 184 if container.format.name == "mpegts" else packet.size
        read_to = max(read_to, position + stored_bytes)
        if packet.stream is stream and not packet.is_discard:
            stamp = packet.dts if container.format.name == "avi" or packet.pts is None else packet.pts
            yield stamp or 0, packet.is_keyframe, is_corrupt, skipped
            skipped = 0
            is_corrupt = False


def _near(positions: Array, others: Array) -> Array:
    return positions[np.isin(positions, others[:, None] + np.arange(-_MAX_REORDERED_FRAMES, _MAX_REORDERED_FRAMES + 1))]
