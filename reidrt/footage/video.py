"""A video's frames and their times, by position."""

from __future__ import annotations

import bisect
import itertools
import threading
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from reidrt.arrays import Pixels
from reidrt.errors import InputError, warn
from reidrt.footage.container import (
    PacketLog,
    has_times,
    open_container,
    packets_of,
    pyav_release,
    survey,
    video_streams,
)
from reidrt.tables.detections import Detections

if TYPE_CHECKING:
    from av import VideoFrame

_DECODING_ORDER_FORMATS = ("avi", "asf")  # They store when a frame is decoded, and not when it is shown.
_FORMATS_WITH_LUMA = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray")


class Video:
    """Frames by position, from 0, numbered and turned as a script that reads them with OpenCV gets them.

    It decodes with PyAV, since some releases of OpenCV return interlaced frames unfilled, and none tells a frame's own
    time reliably. Seeking by time is off by some frames in many formats, so it seeks only to `key_frames`.

    Args:
        skips_damage: Take the frames as they decode, even where some are lost.
        quarter_turns: Turn the frames further, anticlockwise.
        threads: For decoding. With 0, FFmpeg chooses.
    """

    def __init__(self, path: Path, skips_damage: bool = False, quarter_turns: int = 0, threads: int = 0) -> None:
        self.path = path
        # The position and time stamp of each one that has been passed. A later reader may be given them.
        self.key_frames: list[tuple[int, int]] = []
        self.undecodable = 0  # With `skips_damage`, how many frames were passed over on the way to the latest one.
        self.packets: PacketLog | None = None  # The log of those that have been read.
        self._skips_damage = skips_damage
        self._quarter_turns = quarter_turns
        self._threads = threads
        self._decoder: Iterator[tuple[VideoFrame | None, float]] | None = None
        self._position = -1
        self._current: VideoFrame | None = None
        self._time = 0.0
        self._step = 0.0
        self._stored_size = (0, 0)
        self._stored_aspect = Fraction(1)
        self._degrees = 0
        self._can_seek = True
        self._converters = threading.local()

    def __reduce__(self) -> tuple[type[Video], tuple[Path, bool]]:
        return Video, (self.path.absolute(), self._skips_damage)

    def files(self) -> list[Path]:
        return [self.path]

    def name(self, position: int) -> str:
        return self.path.name

    def has_times(self) -> bool:
        with open_container(self.path) as container:
            return has_times(container)

    def pixel_aspect(self) -> Fraction:
        """Return the width over the height at which a player shows one pixel of `frame`."""
        if self._position < 0:
            self.decoded(0)
        return 1 / self._stored_aspect if self._turns % 2 else self._stored_aspect

    def check(self, detections: Detections) -> tuple[int, tuple[int, int] | None]:
        """Refuse detections on frames that are not there, and return the number of frames and their (height, width)."""
        last = int(detections.frames.max(initial=0)) - detections.first_frame
        packets = survey(self.path)
        length = packets.frames
        intact = packets.intact_frames()
        if intact is not None and last >= intact and not self._skips_damage:
            raise _lost_frames(self.path, intact)
        size = self.frame(0).shape[:2]
        if _is_mirrored(self.decoded(0)):
            turn = f"turned by {self._degrees} degrees and " if self._degrees else ""
            warn(f"{self.path} is flagged as mirrored. Its frames are {turn}not mirrored, as OpenCV reads them.")
        elif self._degrees:
            warn(f"{self.path} is stored on its side or head. It is turned by {self._degrees} degrees, as OpenCV does.")
        if last >= length:
            self.decoded(last)  # A packet can hold several frames.
        self.close()
        return max(length, last + 1), size

    def frame(self, position: int) -> Pixels:
        """Return a frame in BGR, at the size of the first. A stream can change its size."""
        return self.as_bgr(self.decoded(position), self._stored_size)

    def as_bgr(self, frame: VideoFrame, size: tuple[int, int] | None = None) -> Pixels:
        """Convert and turn one of its frames, on any thread. `size` is the stored width and height."""
        size = size or (frame.width, frame.height)
        # At its own size both filters give the same pixels, and this one ten times as fast.
        method = "BILINEAR" if size == (frame.width, frame.height) else "BICUBIC"
        return np.ascontiguousarray(np.rot90(self._converted(frame, size, "bgr24", method), self._turns), np.uint8)

    def thumbnail(self, frame: VideoFrame, size: tuple[int, int]) -> Pixels:
        """Return one of its frames turned and in grey, from 16 samples per pixel. `size` is as for `as_bgr`."""
        if frame.format.name in _FORMATS_WITH_LUMA:
            plane = frame.planes[0]
            luma = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]
        else:
            luma = self._converted(frame, (frame.width, frame.height), "gray", "BILINEAR")
        small = cv2.resize(cv2.resize(luma, (2 * size[0], 2 * size[1])), size, interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(np.rot90(small, self._turns), np.uint8)

    @property
    def _turns(self) -> int:
        return self._quarter_turns - self._degrees // 90

    def _converted(self, frame: VideoFrame, size: tuple[int, int], pixel_format: str, method: str) -> Pixels:
        from av.video.reformatter import VideoReformatter

        converter = vars(self._converters).setdefault(pixel_format, VideoReformatter())
        settings: dict[str, Any] = {"threads": 1} if pyav_release() >= 19 else {}  # More only slow it down.
        return np.asarray(converter.reformat(frame, *size, pixel_format, interpolation=method, **settings).to_ndarray())

    def time(self, position: int) -> float:
        """Return the seconds from the first frame to this one. Past the end, the last frame's rate goes on."""
        self._advance_to(position)
        return self._time + (position - self._position) * self._step

    def times(self) -> Iterator[float]:
        """Yield each frame's time, from the first frame to the last. `frame` costs no decoding for the latest one."""
        self.decoded(0)
        for position in itertools.count():
            self._advance_to(position)
            if self._position < position:
                return
            yield self._time

    def close(self) -> None:
        self._decoder = None
        self._current = None

    def decoded(self, position: int) -> VideoFrame:
        """Return a frame as the decoder gives it."""
        self._advance_to(position)
        if self._current is None:
            raise InputError(f"No frame of {self.path} can be decoded. It is damaged, or its codec is not supported.")
        if self._position < position:
            raise InputError(
                f"The detections go past the end of {self.path}: they need {position + 1} frames, and it has "
                f"{self._position + 1}. Check that they belong to this video, and that it is whole."
            )
        return self._current

    def seek_towards(self, position: int) -> None:
        """Skip ahead to the last of `key_frames` up to a position. Times are wrong from then on."""
        index = bisect.bisect(self.key_frames, position, key=lambda key: key[0])
        key_position, stamp = self.key_frames[index - 1] if index else (0, 0)
        if key_position > max(self._position, 0):
            frames = self._timed_frames(stamp)
            self._decoder = itertools.dropwhile(lambda item: item[0] is None or (item[0].pts or 0) < stamp, frames)
            self._position = key_position - 1
            self._advance_to(key_position)
            if self._position < key_position or self.decoded(key_position).pts != stamp:
                self.key_frames = []
                self.close()

    def _advance_to(self, position: int) -> None:
        if self._decoder is None or position < self._position:
            self._decoder = self._timed_frames()
            self._position = -1
            self._time = 0.0
            self.undecodable = 0
        while self._position < position and (decoded := next(self._decoder, None)):
            frame, step = decoded
            if frame is None:
                if not self._skips_damage:
                    self._decoder = None
                    raise _lost_frames(self.path, self._position + 1)
                self.undecodable += 1
                continue
            self._current, self._step = frame, step
            self._position += 1
            if self._position:
                self._time += self._step
            if self._stored_size == (0, 0):
                self._stored_size = frame.width, frame.height
                self._degrees = -frame.rotation % 360 if frame.rotation % 90 == 0 else 0
            is_new = not self.key_frames or self._position > self.key_frames[-1][0]
            if frame.key_frame and is_new and self._can_seek and frame.pts is not None:
                self.key_frames.append((self._position, frame.pts))

    def _timed_frames(self, seek_to: int | None = None) -> Iterator[tuple[VideoFrame | None, float]]:
        """Yield each frame with the seconds since the one before, and None for a frame that cannot be decoded.

        Where a time is missing or goes back, the rate holds.
        """
        import av

        with open_container(self.path) as container:
            stream = video_streams(container)[0]
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = self._threads
            if ratio := stream.sample_aspect_ratio:
                self._stored_aspect = Fraction(ratio.numerator, ratio.denominator)
            self.packets = PacketLog(container)
            has_shown_times = container.format.name not in _DECODING_ORDER_FORMATS
            if seek_to is not None:
                with suppress(av.FFmpegError):
                    container.seek(seek_to, stream=stream)
            steps = [float(1 / (stream.guessed_rate or 25))] * 2
            previous = None
            has_begun = False
            for packet in packets_of(container):
                if packet:
                    self.packets.add(packet)
                try:
                    frames = stream.decode(packet) if packet is None or packet.stream is stream else []
                except av.FFmpegError:
                    if has_begun and packet:  # A stream may well begin with frames that need earlier ones.
                        yield None, 0
                    continue
                for frame in frames:
                    stamp = frame.pts if has_shown_times else frame.dts
                    goes_on = stamp is not None and previous is not None and stamp > previous
                    if goes_on:
                        steps = [steps[-1], float(((stamp or 0) - (previous or 0)) * (stream.time_base or 0))]
                    else:
                        steps = [min(steps)] * 2  # The shorter, in case the last was a gap.
                    if not has_shown_times or (has_begun and not goes_on):  # A stamp may then be another frame's.
                        self._can_seek = False
                        self.key_frames = []
                    previous = stamp
                    has_begun = True
                    yield frame, steps[-1]


def _is_mirrored(frame: VideoFrame) -> bool:
    side_data: Any = frame.side_data
    matrix = side_data.get("DISPLAYMATRIX")
    return matrix is not None and bool(np.linalg.det(np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2]) < 0)


def _lost_frames(path: Path, intact: int) -> InputError:
    return InputError(
        f"{path} is damaged and has lost frames after its first {intact}, so later boxes could meet the wrong frames. "
        "Use a whole copy. If the detector read this very file, pass --count-frames."
    )
