"""A video's frames and their times, by position."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from reidrt.arrays import Pixels
from reidrt.errors import InputError, warn
from reidrt.footage.container import has_times, open_container, packets_of, survey
from reidrt.tables.detections import Detections

if TYPE_CHECKING:
    from av import VideoFrame

_DECODING_ORDER_FORMATS = ("avi", "asf")  # They store when a frame is decoded, and not when it is shown.


class Video:
    """Frames by position, from 0, numbered and turned as a script that reads them with OpenCV gets them.

    It decodes with PyAV, since some releases of OpenCV return interlaced frames unfilled, and none tells a frame's own
    time reliably. It never seeks, which is off by some frames in many formats.

    Args:
        skips_damage: Take the frames as they decode, even where some are lost.

    Attributes:
        undecodable: With `skips_damage`, how many frames were passed over on the way to the latest one.
    """

    def __init__(self, path: Path, skips_damage: bool = False) -> None:
        from av.video.reformatter import VideoReformatter

        self.path = path
        self.undecodable = 0
        self._skips_damage = skips_damage
        self._decoder: Iterator[tuple[VideoFrame | None, float]] | None = None
        self._position = -1
        self._current: VideoFrame | None = None
        self._time = 0.0
        self._step = 0.0
        self._stored_size = (0, 0)
        self._degrees = 0
        self._converter = VideoReformatter()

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
        self._decoded(0)
        with open_container(self.path) as container:
            ratio = container.streams.video[0].sample_aspect_ratio
        stored = Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)
        return 1 / stored if self._degrees % 180 else stored

    def check(self, detections: Detections) -> tuple[int, tuple[int, int] | None]:
        """Refuse detections on frames that are not there, and return the number of frames and their (height, width)."""
        last = int(detections.frames.max(initial=0)) - detections.first_frame
        length, intact = survey(self.path)
        if intact is not None and last >= intact and not self._skips_damage:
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

    def times(self) -> Iterator[float]:
        """Yield each frame's time, from the first frame to the last. `frame` costs no decoding for the latest one."""
        self._decoded(0)
        for position in itertools.count():
            self._advance_to(position)
            if self._position < position:
                return
            yield self._time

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
            self._decoder = _timed_frames(self.path)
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
            else:
                self._stored_size = self._current.width, self._current.height
                self._degrees = -self._current.rotation % 360 if self._current.rotation % 90 == 0 else 0


def _timed_frames(path: Path) -> Iterator[tuple[VideoFrame | None, float]]:
    """Yield each frame with the seconds since the one before, and None for a frame that cannot be decoded.

    Where a time is missing or goes back, the rate holds.
    """
    import av

    with open_container(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        steps = [float(1 / (stream.guessed_rate or 25))] * 2
        previous = None
        has_begun = False
        for packet in packets_of(container):
            try:
                frames = stream.decode(packet) if packet is None or packet.stream is stream else []
            except av.FFmpegError:
                if has_begun and packet:  # A stream may well begin with frames that need earlier ones.
                    yield None, 0
                continue
            for frame in frames:
                stamp = frame.dts if container.format.name in _DECODING_ORDER_FORMATS else frame.pts
                if stamp is not None and previous is not None and stamp > previous:
                    steps = [steps[-1], float((stamp - previous) * (stream.time_base or 0))]
                else:
                    steps = [min(steps)] * 2  # The shorter, in case the last was a gap.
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
