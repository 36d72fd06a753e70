"""A video file's container: opening it, and finding lost frames from its packets alone."""

from __future__ import annotations

from array import array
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
    from av.video.stream import VideoStream

# These containers pack their frames tightly, and their readers skip a damaged stretch without an error.
_TIGHT_FORMATS = ("avi", "flv", "matroska,webm")
_MAX_TIGHT_OVERHEAD_BYTES = 128
_MAX_OVERHEAD_BYTES = 2048
_AVI_CHUNK_BYTES = 8
_MAX_STEP_FRAMES = 1.75  # Containers round their times.
_MAX_REORDERED_FRAMES = 8
_NO_TIMESTAMPS = 0x80  # AVFMT_NOTIMESTAMPS
_COVER_PICTURE = 0x400  # AV_DISPOSITION_ATTACHED_PIC
_UNKNOWN_AVI_FRAMES = 1 << 30  # What FFmpeg writes into a pipe.


def pyav_release() -> int:
    import av

    return int(av.__version__.partition(".")[0])


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    import av

    # Neither the name nor a playlist inside the file may lead FFmpeg to an address.
    settings: dict[str, Any] = {"container_options": {"protocol_whitelist": "file"}}
    if pyav_release() < 19:  # These raise on a title that is no UTF-8, unless told not to.
        settings["metadata_errors"] = "ignore"
    try:
        container = av.open(f"file:{path.absolute()}", "r", **settings)
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"Cannot open {path} as a video: {getattr(error, 'strerror', None) or reason(error)}. Check the file."
        ) from error
    with container:
        if not video_streams(container) or container.format.name == "tty":  # FFmpeg can show a text file as a video.
            raise InputError(f"Cannot open {path} as a video: it holds none. Pass a video or a folder of frames.")
        yield container


def video_streams(container: InputContainer) -> list[VideoStream]:
    """List the videos in a file, of which the first is the one that is read. A cover picture is none."""
    return [stream for stream in container.streams.video if not stream.disposition.value & _COVER_PICTURE]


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


class PacketLog:
    """What a video's packets show without decoding: how many frames there are, and whether some are lost."""

    def __init__(self, container: InputContainer) -> None:
        stream = video_streams(container)[0]
        self._stream_index = stream.index
        self._format = container.format.name
        self._declared_frames = stream.frames
        self._declared_end = _declared_end(container, stream)
        self._frames = array("q")  # Four numbers for each.
        self._end = 0.0
        self._read_to = 0
        self._skipped = 0  # The most unread bytes before a packet, of any stream, since the last frame.
        self._is_corrupt = False

    def add(self, packet: Packet[Any]) -> None:
        """Take the next packet, of any stream."""
        position = packet.pos or 0
        self._skipped = max(self._skipped, position - self._read_to if self._read_to else 0)
        self._is_corrupt |= packet.is_corrupt
        # A transport stream spends 4 of each 188 bytes on headers.
        stored_bytes = packet.size * 188 // 184 if self._format == "mpegts" else packet.size
        self._read_to = max(self._read_to, position + stored_bytes)
        end = (packet.pts or packet.dts or 0) + (packet.duration or 0)
        self._end = max(self._end, end * float(packet.time_base or 0))
        if packet.stream_index == self._stream_index and not packet.is_discard:
            stamp = packet.dts if self._format == "avi" or packet.pts is None else packet.pts
            self._frames.extend((stamp or 0, packet.is_keyframe, self._is_corrupt, self._skipped))
            self._skipped = 0
            self._is_corrupt = False

    @property
    def frames(self) -> int:
        return len(self._frames) // 4

    @property
    def missing_seconds(self) -> float:
        """How much earlier the file ends than it says, as after a copy that was cut short. 0 if it does not say."""
        return max(self._declared_end - self._end, 0)

    def intact_frames(self) -> int | None:
        """Where frames are lost, return how many come before that.

        Frames are lost where the file is damaged and their times leave a gap. Either alone is harmless.
        """
        stamps, is_key, is_corrupt, skipped = np.reshape(self._frames, (-1, 4)).T
        times, positions = np.unique(stamps, return_index=True)
        if len(times) < 3:
            return None
        steps = np.diff(times)
        gaps = positions[1:][steps > _MAX_STEP_FRAMES * np.median(steps)]
        if self._format == "avi":
            # It has no times. A gap is filled with empty frames, and lost frames show only in the header's count.
            fillers = _AVI_CHUNK_BYTES * np.diff(stamps, prepend=0)
            is_short = self._declared_frames > times[-1] + np.median(steps)
            losses = np.flatnonzero(is_short & (skipped > fillers + _MAX_TIGHT_OVERHEAD_BYTES))
        elif self._format in _TIGHT_FORMATS:
            losses = _near(np.flatnonzero(is_corrupt | (skipped > _MAX_TIGHT_OVERHEAD_BYTES)), gaps)
        else:
            # Transport streams that were joined look corrupt too, but go on at once with a key frame.
            is_splice = (is_key[gaps] > 0) & (skipped[gaps] <= _MAX_OVERHEAD_BYTES)
            losses = _near(np.flatnonzero(is_corrupt), gaps[~is_splice])
        return int(losses[0]) if len(losses) else None


def survey(path: Path) -> PacketLog:
    """Read a video's packets without decoding them."""
    with open_container(path) as container:
        log = PacketLog(container)
        for packet in filter(None, packets_of(container)):
            log.add(packet)
    return log


def _declared_end(container: InputContainer, stream: VideoStream) -> float:
    if not (has_times(container) and container.duration):
        return 0
    if container.format.name == "avi":  # FFmpeg shortens its duration by the share of the bytes that is missing.
        return float(stream.frames * (stream.time_base or 0)) if stream.frames < _UNKNOWN_AVI_FRAMES else 0
    if container.format.name == "matroska,webm":  # Its duration counts from 0, wherever it starts.
        return container.duration / 1e6
    return ((container.start_time or 0) + container.duration) / 1e6


def _near(positions: Array, others: Array) -> Array:
    return positions[np.isin(positions, others[:, None] + np.arange(-_MAX_REORDERED_FRAMES, _MAX_REORDERED_FRAMES + 1))]
