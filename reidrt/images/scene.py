"""A frame with its boxes, checked and ready to be cut."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reidrt.errors import InputError, check_choice, listing, warn
from reidrt.images.boxes import BOX_FORMATS, as_boxes, locate
from reidrt.images.crops import Crop
from reidrt.images.frames import COLORS, as_pixels


@dataclass(frozen=True)
class BoxOptions:
    box_format: str = "xyxy"
    color: str = "bgr"
    on_invalid: str = "warn"

    def __post_init__(self) -> None:
        check_choice("box_format", self.box_format, BOX_FORMATS)
        check_choice("color", self.color, COLORS)
        check_choice("on_invalid", self.on_invalid, ("warn", "raise", "ignore"))


class Scene:
    """`number` is the frame's place among several, for messages."""

    def __init__(self, frame: object, boxes: object, options: BoxOptions, number: int | None = None) -> None:
        self._where = "" if number is None else f" of frame {number}"
        self._color = options.color
        self.pixels = as_pixels(frame, "The frame" if number is None else f"Frame {number}")
        height, width = self.pixels.shape[:2]
        try:
            self.boxes = as_boxes(boxes)
            corners, self.valid = locate(self.boxes, options.box_format, height, width)
        except InputError as error:
            raise (error if number is None else InputError(f"Frame {number}: {error}")) from None
        self._corners: list[list[int]] = corners.tolist()
        if options.on_invalid != "ignore" and not self.valid.all():
            # No coordinates in the text: Python remembers every distinct warning for good.
            problem = (
                f"Box {listing(np.flatnonzero(~self.valid))}{self._where} is invalid: read as "
                f"'{options.box_format}', it is empty, inverted, non-finite or outside the {width} x {height} frame."
            )
            if options.on_invalid == "raise":
                raise InputError(f"{problem} Check `box_format`, or filter such boxes out.")
            warn(
                f"{problem} Its row matches nobody. Check `box_format`; return_valid=True marks such rows, and "
                "on_invalid='ignore' accepts them quietly."
            )

    def crop(self, index: int) -> Crop:
        left, top, right, bottom = self._corners[index]
        return Crop(self.pixels[top:bottom, left:right], self._color)

    def label(self, index: int) -> str:
        return f"box {index}{self._where}"


def scenes_of(frames: Iterable[object], boxes_per_frame: Iterable[object], options: BoxOptions) -> list[Scene]:
    try:
        frames, boxes_per_frame = iter(frames), iter(boxes_per_frame)
    except TypeError as error:
        raise InputError(f"Expected a list of frames and a list of box arrays: {error}.") from None
    frames, boxes_per_frame = list(frames), list(boxes_per_frame)
    if len(frames) != len(boxes_per_frame):
        raise InputError(
            f"There are {len(frames)} frames and {len(boxes_per_frame)} sets of boxes. "
            "Pass one set a frame, empty where nobody is in view."
        )
    return [Scene(*pair, options, number) for number, pair in enumerate(zip(frames, boxes_per_frame, strict=True))]
