"""A copy of a video with each person's box and id drawn on it, as H.264 that browsers play."""

from __future__ import annotations

import colorsys
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.footage import Video
from reidrt.video.api import PeopleResult
from reidrt.video.cameras import Camera

_TICKS_PER_SECOND = 90_000
_GOLDEN_TURN = 0.618034  # Steps of it keep neighbouring ids' hues apart.
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def color_of(person: int) -> tuple[int, int, int]:
    """Return the RGB colour that stands for a person, in the report and in the videos."""
    red, green, blue = colorsys.hsv_to_rgb(person * _GOLDEN_TURN % 1, 0.85, 0.72)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_video(result: PeopleResult, camera: Camera, target: Path, progress: Callable[[int, int], None]) -> None:
    """Write an MP4 file. Its frames keep their times, and it has no sound."""
    import av

    rows = result.tracks[camera.name]
    times = result.times[camera.name] - camera.start
    count = len(times) - 1
    bounds = np.searchsorted(rows[:, 0], np.arange(1, count + 2))
    # OpenCV's font has ASCII alone.
    names = {
        one.id: f" {one.name}" for one in result.people if one.name and one.name.isascii() and one.name.isprintable()
    }
    with (
        closing(Video(camera.path, skips_damage=True)) as video,
        target.open("w+b") as file,
        av.open(file, "w", "mp4") as container,
    ):
        rate = Fraction(count / times[-1]).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "23"})
        height, width = video.frame(0).shape[:2]
        stream.codec_context.height = height + height % 2  # The pixel format needs even sides.
        stream.codec_context.width = width + width % 2
        stream.codec_context.pix_fmt = "yuv420p"
        stream.codec_context.sample_aspect_ratio = video.pixel_aspect()
        stream.codec_context.time_base = Fraction(1, _TICKS_PER_SECOND)
        for position in range(count):
            pixels = cv2.copyMakeBorder(video.frame(position), 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
            for row in rows[bounds[position] : bounds[position + 1]]:
                _draw_box(np.asarray(pixels), row, f"{row[1]:.0f}{names.get(int(row[1]), '')}")
            frame = av.VideoFrame.from_ndarray(np.asarray(pixels, np.uint8), "bgr24")
            frame.pts = round(times[position] * _TICKS_PER_SECOND)
            container.mux(stream.encode(frame))
            progress(position + 1, count)
        container.mux(stream.encode())


def _draw_box(pixels: Pixels, row: Array, label: str) -> None:
    left, top, width, height = (round(value) for value in row[2:6].tolist())
    color = color_of(int(row[1]))[::-1]
    scale = max(0.45, len(pixels) / 1000)
    thickness = max(1, round(2 * scale))
    cv2.rectangle(pixels, (left, top), (left + width, top + height), color, thickness + 1)
    (text_width, text_height), below = cv2.getTextSize(label, _FONT, scale, thickness)
    bottom = max(top, text_height + 2 * below)
    cv2.rectangle(pixels, (left, bottom - text_height - 2 * below), (left + text_width + 6, bottom), color, cv2.FILLED)
    cv2.putText(pixels, label, (left + 3, bottom - below), _FONT, scale, (255, 255, 255), thickness, cv2.LINE_AA)
