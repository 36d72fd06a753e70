"""A camera's frames with people's boxes and ids drawn on them, and a video of those as H.264 that browsers play."""

import bisect
import colorsys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.errors import InputError
from reidrt.files import stamp_of
from reidrt.footage import Video
from reidrt.video.result import CameraResult, PeopleResult
from reidrt.video.timeline import Part, corners_of

_TICKS_PER_SECOND = 90_000
_GOLDEN_TURN = 0.618034  # Steps of it keep neighbouring ids' hues apart.
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_GREY = 110, 110, 110

# A blur reaches this share of a box's size past it, and this long before and after the person has a box.
_BLUR_MARGIN = 0.15
_BLUR_SECONDS = 0.5
_BLURRED_SIZE = 3, 5


def color_of(person: int) -> tuple[int, int, int]:
    """Return the RGB colour that stands for a person, in the report and in the videos."""
    red, green, blue = colorsys.hsv_to_rgb(person * _GOLDEN_TURN % 1, 0.85, 0.72)
    return round(255 * red), round(255 * green), round(255 * blue)


def rows_at(rows: Array, first: int, last: int | None = None) -> Array:
    """Return the rows of one position, or of several, from rows that are sorted by frame."""
    return rows[bisect.bisect(rows[:, 0], first) : bisect.bisect(rows[:, 0], (first if last is None else last) + 1)]


def frames_at(
    camera: CameraResult, part: Part, positions: Iterable[int], threads: int = 0
) -> Iterator[tuple[int, Pixels]]:
    """Yield some of a segment's frames at the camera's size, with the excluded blurred.

    It stops once the file is no longer the one that was read, unless that has only grown.
    """
    with closing(Video(part.path, skips_damage=True, threads=threads)) as video, suppress(InputError):
        video.key_frames = list(map(tuple, part.key_frames.tolist()))
        for position in positions:
            video.seek_towards(position - part.offset)
            frame = video.as_bgr(video.decoded(position - part.offset))
            stamp = stamp_of(part.path)
            if stamp != part.stamp and not (part.is_growing and stamp and part.stamp and stamp[0] > part.stamp[0]):
                return
            if frame.shape[:2] != camera.timeline.size:
                frame = np.asarray(cv2.resize(frame, camera.timeline.size[::-1]))
            yield position, _blurred(frame, camera, position)


def _blurred(frame: Pixels, camera: CameraResult, position: int) -> Pixels:
    times = camera.timeline.times
    first, last = np.searchsorted(times, [times[position] - _BLUR_SECONDS, times[position] + _BLUR_SECONDS]).tolist()
    rows = rows_at(camera.excluded, first, last)
    if not len(rows):
        return frame
    blurred = frame.copy()
    # The nearest in time come last, so that each of their boxes is blurred by itself.
    for row in rows[np.argsort(-np.abs(rows[:, 0] - 1 - position), kind="stable")]:
        corners = corners_of(row[None])[0] + _BLUR_MARGIN * np.hstack([-row[4:6], row[4:6]])
        left, top, right, bottom = corners.round().clip(0).astype(int)
        if (patch := frame[top:bottom, left:right]).size:
            small = cv2.resize(patch, _BLURRED_SIZE, interpolation=cv2.INTER_AREA)
            blurred[top:bottom, left:right] = cv2.resize(small, patch.shape[1::-1])
    return blurred


def draw_boxes(
    frame: Pixels, camera: CameraResult, position: int, names: Mapping[int, str], *, with_left_out: bool = False
) -> None:
    """Draw on a frame of any size."""
    scale = np.tile(np.divide(frame.shape[1::-1], camera.timeline.size[::-1]), 2)
    if with_left_out:
        for label, corners in ("left out", corners_of(rows_at(camera.left_out, position))), ("fixed", camera.fixtures):
            for box in corners * scale:
                _draw_box(frame, box, label, _GREY)
    rows = rows_at(camera.counted, position)
    for person, box in zip(rows[:, 1].astype(int).tolist(), corners_of(rows) * scale, strict=True):
        _draw_box(frame, box, f"{person}{names.get(person, '')}", color_of(person)[::-1])


def draw_video(result: PeopleResult, camera: CameraResult, target: Path, progress: Callable[[int, int], None]) -> None:
    """Write an MP4 file without sound. Its frames keep their times, but for the gaps in the recording."""
    import av

    timeline = camera.timeline
    count = len(timeline.times) - 1
    _, starts, ends = timeline.spans.T
    skipped = starts - np.append(0, np.cumsum(ends - starts)[:-1])
    times = timeline.times[:-1] - skipped[timeline.span_at(np.arange(count))]
    # OpenCV's font has ASCII alone.
    named = ((person.id, person.name) for person in result.people if person.name)
    names = {person: f" {name}" for person, name in named if name.isascii() and name.isprintable()}
    height, width = timeline.size
    with target.open("w+b") as file, av.open(file, "w", "mp4") as container:
        rate = Fraction(count / (ends - starts).sum()).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "23"})
        stream.codec_context.height = height + height % 2  # The pixel format needs even sides.
        stream.codec_context.width = width + width % 2
        stream.codec_context.pix_fmt = "yuv420p"
        stream.codec_context.sample_aspect_ratio = timeline.pixel_aspect
        stream.codec_context.time_base = Fraction(1, _TICKS_PER_SECOND)
        for part in timeline.parts:
            frames = frames_at(camera, part, part.positions)
            for position in part.positions:
                # A file that is gone or has changed is black, so that the later frames keep their numbers.
                _, pixels = next(frames, None) or (position, np.zeros((height, width, 3), np.uint8))
                pixels = np.pad(pixels, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
                draw_boxes(pixels[:height, :width], camera, position, names)
                frame = av.VideoFrame.from_ndarray(pixels, "bgr24")
                frame.pts = round(times[position] * _TICKS_PER_SECOND)
                container.mux(stream.encode(frame))
                progress(position + 1, count)
        container.mux(stream.encode())


def _draw_box(pixels: Pixels, corners: Array, label: str, color: tuple[int, ...]) -> None:
    left, top, right, bottom = corners.round().astype(int).tolist()
    scale = max(0.45, len(pixels) / 1000)
    thickness = max(1, round(2 * scale))
    cv2.rectangle(pixels, (left, top), (right, bottom), color, thickness + 1)
    (text_width, text_height), below = cv2.getTextSize(label, _FONT, scale, thickness)
    bottom = max(top, text_height + 2 * below)
    cv2.rectangle(pixels, (left, bottom - text_height - 2 * below), (left + text_width + 6, bottom), color, cv2.FILLED)
    cv2.putText(pixels, label, (left + 3, bottom - below), _FONT, scale, (255, 255, 255), thickness, cv2.LINE_AA)
