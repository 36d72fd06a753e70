"""A frame with its boxes, checked and ready to be cut."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array, Mask, Pixels, as_numbers
from reidrt.errors import InputError, check_choice, listing, warn
from reidrt.images import oriented
from reidrt.images.boxes import BOX_FORMATS, as_boxes, locate
from reidrt.images.crops import BLANK, Crop, as_frame, kept_apart
from reidrt.images.frames import COLORS


@dataclass(frozen=True)
class BoxOptions:
    box_format: str = "xyxy"
    color: str = "bgr"
    on_invalid: str = "warn"

    def __post_init__(self) -> None:
        check_choice("box_format", self.box_format, BOX_FORMATS)
        check_choice("color", self.color, COLORS)
        check_choice("on_invalid", self.on_invalid, ("warn", "raise", "ignore"))


class Boxes(NamedTuple):
    frame: Pixels
    color: str
    corners: Array


class Scene:
    """`number` is the frame's place among several, for messages. An oriented box's `corners` are those around it."""

    def __init__(
        self,
        frame: object,
        boxes: object,
        options: BoxOptions,
        *,
        masks: object = None,
        tall: bool = True,
        number: int | None = None,
    ) -> None:
        self._where = "" if number is None else f" of frame {number}"
        self._color = options.color
        if getattr(boxes, "ndim", 0) == 3 and getattr(boxes, "dtype", None) == np.dtype(np.uint8):
            raise InputError(
                "The frame and the boxes seem to be swapped. It is embed_boxes(frame, boxes), "
                "but get_features(boxes, frame)."
            )
        self.pixels = as_frame(frame, options.color, "The frame" if number is None else f"Frame {number}")
        height, width = self.pixels.shape[:2]
        try:
            self.boxes = as_boxes(boxes, options.box_format)
            if options.box_format == "cxcywha":
                self.corners, self.valid = oriented.locate(self.boxes, height, width)
            else:
                self.corners, self.valid = locate(self.boxes, options.box_format, height, width)
            self._corners: list[list[int]] = self.corners.tolist()
            self._oriented = options.box_format == "cxcywha"
            self._tall = tall
            self._masks = None if masks is None else cut_masks(masks, self._corners, self.valid, (height, width))
        except InputError as error:
            raise (error if number is None else InputError(f"Frame {number}: {error}")) from None
        if self._masks is not None:  # Blank crops would all be one person.
            self.valid &= np.array([mask.any() for mask in self._masks], bool)
        self._is_all_valid = all(self.valid.tolist())
        if options.on_invalid != "ignore" and not self._is_all_valid:
            # No coordinates in the text: Python remembers every distinct warning for good.
            problem = (
                f"Box {listing(np.flatnonzero(~self.valid))}{self._where} is invalid: read as "
                f"'{options.box_format}', it is empty, inverted, non-finite or outside the {width} x {height} frame"
                f"{'.' if masks is None else ', or its mask is empty.'}"
            )
            if options.on_invalid == "raise":
                raise InputError(f"{problem} Check `box_format`, or filter such boxes out.")
            warn(
                f"{problem} Its embedding matches nobody. Check `box_format`; return_valid=True marks such boxes, and "
                "on_invalid='ignore' accepts them quietly."
            )

    def crop(self, index: int) -> Crop:
        left, top, right, bottom = self._corners[index]
        pixels = self.pixels[top:bottom, left:right]
        if self._masks is not None:
            pixels = np.where(self._masks[index][:, :, None], pixels, np.array(BLANK[self._color], np.uint8))
        if self._oriented:
            pixels = oriented.upright(pixels, self.boxes[index] - (left, top, 0, 0, 0), tall=self._tall)
        return Crop(pixels, self._color)

    def plain_boxes(self) -> Boxes | None:
        """Return the boxes if each crop is no more than a rectangle of the frame, whose pixels adjoin in each row."""
        is_plain = self._masks is None and not self._oriented and self._is_all_valid
        is_plain = is_plain and self.pixels.strides[0] != 0 and self.pixels.strides[1:] == (3, 1)
        is_plain = is_plain and max(self.pixels.shape) < 1 << 24  # Beyond that, a corner may be rounded outside.
        return Boxes(self.pixels, self._color, self.corners) if is_plain else None

    def label(self, index: int) -> str:
        return f"box {index}{self._where}"


def scenes_of(
    frames: Iterable[object],
    boxes_per_frame: Iterable[object],
    options: BoxOptions,
    masks: Iterable[object] | None,
    tall: bool,
) -> list[Scene]:
    """Pair frames with their boxes and masks."""
    try:
        frames = kept_apart(frames)
        boxes_per_frame = kept_apart(boxes_per_frame)
        masks = None if masks is None else kept_apart(masks)
    except TypeError as error:
        raise InputError(f"Expected a list of frames and a list of box arrays: {error}.") from None
    frames = list(frames)
    boxes_per_frame = list(boxes_per_frame)
    if len(frames) != len(boxes_per_frame):
        raise InputError(
            f"There are {len(frames)} frames and {len(boxes_per_frame)} sets of boxes. "
            "Pass one set per frame, empty where nobody is in view."
        )
    masks = [None] * len(frames) if masks is None else list(masks)
    if len(masks) != len(frames):
        raise InputError(f"There are {len(frames)} frames and {len(masks)} sets of masks. Pass one set per frame.")
    triples = enumerate(zip(frames, boxes_per_frame, masks, strict=True))
    return [Scene(frame, boxes, options, masks=own, tall=tall, number=n) for n, (frame, boxes, own) in triples]


def cut_masks(masks: Any, corners: list[list[int]], valid: Mask, frame: tuple[int, int]) -> list[Mask]:
    """Cut each mask to its box. Whole numbers count above 0, and floats above 0.5. None keeps a whole box."""
    if not isinstance(masks, (list, tuple)):
        masks = as_numbers(masks, "the masks", "buif")
        masks = masks[None] if masks.ndim == 2 and masks.size else np.atleast_1d(masks)
    if len(masks) != len(corners):
        raise InputError(f"There are {len(corners)} boxes and {len(masks)} masks. Pass one mask per box.")
    cut = []
    for index, (left, top, right, bottom) in enumerate(corners):
        if masks[index] is None or not valid[index]:
            cut.append(np.ones((1, 1), bool))
            continue
        mask = as_numbers(masks[index], f"mask {index}", "buif")
        if mask.shape == frame:
            mask = mask[top:bottom, left:right]
        elif mask.shape != (bottom - top, right - left):
            raise InputError(
                f"Mask {index} has shape {mask.shape}, which is neither the frame's {frame} nor its box's "
                f"{(bottom - top, right - left)}. Resize it to the frame; in Ultralytics, use retina_masks=True."
            )
        cut.append(mask > (0.5 if mask.dtype.kind == "f" else 0))
    return cut
