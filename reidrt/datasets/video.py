"""A video's frames and their times, by position."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reidrt.arrays import Pixels
from reidrt.datasets.detections import Detections
from reidrt.errors import InputError, reason, warn

if TYPE_CHECKING:
    from av import Packet, VideoFrame
    from av.container import InputContainer

# These containers pack their frames tightly, and their readers skip a damaged stretch without an error.
_TIGHT_FORMATS = ("avi", "flv", "matroska,webm")
_MAX_BYTES_BETWEEN_PACKETS = 128
_AVI_CHUNK_BYTES = 8
_MAX_STEP_FRAMES = 1.75  # Containers round their times.
_MAX_REORDERED_FRAMES = 8
_NO_TIMESTAMPS = 0x80  # AVFMT_NOTIMESTAMPS


class Video:
    """Frames by position, from 0, numbered and turned as a script that reads them with OpenCV gets them.

    It decodes with PyAV, since some releases of OpenCV return interlaced frames unfilled, and none tells a frame's own
    time reliably. It never seeks, which is off by some frames in many formats.

    Args:
        trusts_count: Take the frames as they decode, even where some are lost.
    """

    def __init__(self, path: Path, trusts_count: bool = False) -> None:
        from av.video.reformatter import VideoReformatter

        self.path = path
        self._trusts_count = trusts_count
        self._decoder: Iterator[tuple[VideoFrame, float]] | None = None
        self._position = -1
        self._current: VideoFrame | None = None
        self._time = 0.0
        self._step = 0.0
        self._stored_size = (0, 0)
        self._degrees = 0
        self._converter = VideoReformatter()

    def __reduce__(self) -> tuple[type[Video], tuple[Path, bool]]:
        return Video, (self.path.absolute(), self._trusts_count)

    def files(self) -> list[Path]:
        return [self.path]

    def name(self, position: int) -> str:
        return self.path.name

    def has_times(self) -> bool:
        """Tell whether frames have times. A raw stream's are made up by the decoder."""
        with _opened(self.path) as container:
            is_raw = container.format.flags & _NO_TIMESTAMPS
            return not (is_raw or container.format.name.endswith(("_pipe", "image2")))

    def check(self, detections: Detections) -> tuple[int, tuple[int, int] | None]:
        """Refuse detections on frames that are not there, and return the number of frames and their (height, width)."""
        last = int(detections.frames.max(initial=0)) - detections.first_frame
        length, intact = _survey(self.path)
        if intact is not None and last >= intact and not self._trusts_count:
            raise _lost_frames(self.path, intact)
        size = self.frame(0).shape[:2]
        if _is_mirrored(self._decoded(0)):
            turn = f"turned by {self._degrees} degrees and " if self._degrees else ""
            warn(f"{self.path} is flagged as mirrored. Its frames are {turn}not mirrored, as OpenCV reads them.")
        elif self._degrees:
            warn(f"{self.path} is stored on its side or head. It is turned by {self._degrees} degrees, as OpenCV does.")
        if last >= length:
            self._decoded(last)  # A packet can hold several frames.
        self.close()
        return max(length, last + 1), size

    def frame(self, position: int) -> Pixels:
        frame = self._decoded(position)
        width, height = self._stored_size  # A stream can change its size.
        pixels = self._converter.reformat(frame, width, height, "bgr24", interpolation="BICUBIC").to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, -self._degrees // 90), np.uint8)

    def time(self, position: int) -> float:
        """Return the seconds from the first frame to this one. Past the end, the last frame's rate goes on."""
        self._advance_to(position)
        return self._time + (position - self._position) * self._step

    def close(self) -> None:
        self._decoder = None
        self._current = None

    def _decoded(self, position: int) -> VideoFrame:
        self._advance_to(position)
        if self._current is None:
            raise InputError(f"No frame of {self.path} can be decoded. It is damaged, or its codec is not supported.")
        if self._position < position:
            raise InputError(
                f"The detections go past the end of {self.path}: they need {position + 1} frames, and it has "
                f"{self._position + 1}. Check that they belong to this video, and that it is whole."
            )
        return self._current

    def _advance_to(self, position: int) -> None:
        if self._decoder is None or position < self._position:
            self._decoder = _timed_frames(self.path, self._trusts_count)
            self._position = -1
            self._time = 0.0
        while self._position < position and (decoded := next(self._decoder, None)):
            self._current, self._step = decoded
            self._position += 1
            if self._position:
                self._time += self._step
            else:
                self._stored_size = self._current.width, self._current.height
                self._degrees = -self._current.rotation % 360 if self._current.rotation % 90 == 0 else 0


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    import av

    try:
        # Neither the name nor a playlist inside the file may lead FFmpeg to an address.
        options = {"protocol_whitelist": "file"}
        container = av.open(f"file:{path.absolute()}", container_options=options, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"Cannot open {path} as a video: {getattr(error, 'strerror', None) or reason(error)}. Check the file."
        ) from error
    with container:
        if not container.streams.video or container.format.name == "tty":  # FFmpeg can show a text file as a video.
            raise InputError(f"Cannot open {path} as a video: it holds none. Pass a video or a folder of frames.")
        yield container


def _timed_frames(path: Path, trusts_count: bool) -> Iterator[tuple[VideoFrame, float]]:
    """Yield each frame with the seconds since the one before. Where a time is missing or goes back, the rate holds."""
    import av

    with _opened(path) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        step = float(1 / (stream.guessed_rate or 25))
        previous = None
        count = 0
        for packet in _packets(container):
            try:
                frames = stream.decode(packet) if packet is None or packet.stream is stream else []
            except av.FFmpegError as error:
                if count and packet and not trusts_count:  # A stream may well begin with frames that need earlier ones.
                    raise _lost_frames(path, count) from error
                continue
            for frame in frames:
                stamp = (
                    frame.dts if container.format.name == "avi" else frame.pts
                )  # AVI has only the order of decoding.
                if stamp is not None and previous is not None and stamp > previous:
                    step = float((stamp - previous) * (stream.time_base or 0))
                previous = stamp
                count += 1
                yield frame, step


def _packets(container: InputContainer) -> Iterator[Packet[Any] | None]:
    """Yield the packets of all streams for as long as the file can be read, and then None."""
    import av

    # IndexError is PyAV's answer to a stream that first appears in mid-file.
    with suppress(av.FFmpegError, IndexError):
        yield from (packet for packet in container.demux() if packet.size)
    yield None


def _survey(path: Path) -> tuple[int, int | None]:
    """Count the frames without decoding them. Where some are lost, also return how many come before that.

    Frames are lost where the file is damaged and their times leave a gap. Either alone is harmless.
    """
    with _opened(path) as container:
        stream = container.streams.video[0]
        is_avi = container.format.name == "avi"
        is_tight = container.format.name in _TIGHT_FORMATS
        declared_frames = stream.frames
        stamps = array("q")
        damages = []
        read_to = 0
        for packet in filter(None, _packets(container)):
            is_frame = packet.stream is stream and not packet.is_discard
            stamp = (packet.dts if is_avi or packet.pts is None else packet.pts) or 0
            # AVI has no times. For a gap it holds empty frames, which the reader passes over.
            filler = _AVI_CHUNK_BYTES * (stamp - stamps[-1]) if is_avi and is_frame and stamps else 0
            skipped = (packet.pos or 0) - read_to - filler if read_to else 0
            if packet.is_corrupt or (is_tight and skipped > _MAX_BYTES_BETWEEN_PACKETS):
                damages.append(len(stamps))
            read_to = max(read_to, (packet.pos or 0) + packet.size)
            if is_frame:
                stamps.append(stamp)
    count = len(stamps)
    if not damages or count < 3:
        return count, None
    steps = np.diff(np.sort(stamps))
    if is_avi:  # Lost frames leave no gap there, but the header has counted them.
        return count, damages[0] if declared_frames > stamps[-1] + np.median(steps) else None
    gaps = np.flatnonzero(steps > _MAX_STEP_FRAMES * np.median(steps))
    near_a_gap = (damage for damage in damages if (np.abs(gaps - damage) <= _MAX_REORDERED_FRAMES).any())
    return count, next(near_a_gap, None)


def _is_mirrored(frame: VideoFrame) -> bool:
    side_data: Any = frame.side_data
    matrix = side_data.get("DISPLAYMATRIX")
    return matrix is not None and bool(np.linalg.det(np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2]) < 0)


def _lost_frames(path: Path, intact: int) -> InputError:
    return InputError(
        f"{path} is damaged and has lost frames after its first {intact}, so later boxes could meet the wrong frames. "
        "Use a whole copy. If the detector read this very file, pass --count-frames."
    )
