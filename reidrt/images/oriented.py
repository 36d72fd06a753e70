"""Oriented boxes: centre, width, height, and an angle in radians that turns them clockwise on the screen."""

import math

import cv2
import numpy as np

from reidrt.arrays import Array, Mask, Pixels
from reidrt.errors import InputError
from reidrt.images.boxes import check_units

_LONGEST = 2048  # A longer box is cut at a smaller scale, so that a wild one cannot take all memory.


def locate(boxes: Array, height: int, width: int) -> tuple[Array, Mask]:
    """Return the part of the frame around each box, and which boxes hold a pixel."""
    finite = np.asarray(np.isfinite(boxes).all(axis=1))
    check_units(boxes[finite, :4], "cxcywh")
    x, y, w, h, angle = np.where(finite[:, None], boxes, 0).clip(-1e9, 1e9).T
    if np.abs(angle).max(initial=0) > 2 * math.pi + 1e-3:
        raise InputError(f"The angles reach {np.abs(angle).max():g}, so they look like degrees. Pass radians.")
    cos = np.cos(angle)
    sin = np.sin(angle)
    reach_x = (w * abs(cos) + h * abs(sin)) / 2
    reach_y = (w * abs(sin) + h * abs(cos)) / 2
    # Two rectangles overlap if their shadows do on the axes of both.
    off_x = width / 2 - x
    off_y = height / 2 - y
    overlaps = (
        (abs(off_x) < reach_x + width / 2 - 0.5)
        & (abs(off_y) < reach_y + height / 2 - 0.5)
        & (abs(off_x * cos + off_y * sin) < (w + width * abs(cos) + height * abs(sin)) / 2 - 0.5)
        & (abs(off_y * cos - off_x * sin) < (h + width * abs(sin) + height * abs(cos)) / 2 - 0.5)
    )
    around = np.stack([x - reach_x - 1, y - reach_y - 1, x + reach_x + 2, y + reach_y + 2], axis=1)
    return around.clip(0, [width, height] * 2).astype(np.int64), overlaps & (w > 0.5) & (h > 0.5)


def upright(pixels: Pixels, box: Array, *, tall: bool) -> Pixels:
    """Return the box's content, black beyond the frame.

    One rectangle has four descriptions, and detectors switch between them from frame to frame. All give the same
    crop here: its long side lies along the network's, and it is turned by at most a right angle.
    """
    x, y, width, height, angle = box.clip(-1e9, 1e9).tolist()
    if width > height if tall else height > width:
        width, height, angle = height, width, angle + math.pi / 2
    angle -= math.pi * math.ceil(angle / math.pi - 0.5 - 1e-6)
    step = max(1, width / _LONGEST, height / _LONGEST)
    size = max(1, round(width / step)), max(1, round(height / step))
    turn = step * np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    # OpenCV counts from the middle of the first pixel, and boxes from its corner.
    shift = np.array([x, y]) - 0.5 - turn @ (np.array(size) - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(pixels, np.column_stack([turn, shift]), size, flags=flags))
