"""Boxes in any declared format, turned into whole pixels inside the frame."""

import numpy as np

from reidrt.arrays import Array, Mask, as_numbers
from reidrt.errors import InputError

BOX_FORMATS = ("xyxy", "ltwh", "cxcywh", "xyxyn", "cxcywha")
MAX_BOXES = 100_000
MAX_COMPARED = 2000  # The most boxes of one frame to compare pair by pair.

# Detectors let boxes overhang the frame, so fractions of it run somewhat past 0..1.
_FRACTION_RANGE = (-0.5, 1.5)
_MAX_COORDINATE = 1e30  # Sums of these cannot overflow.
_MIN_OVERLAP = 0.3
_MAX_RIVAL = 0.2


def as_boxes(boxes: object, box_format: str = "xyxy") -> Array:
    """Return (N, 4) float64 coordinates, or (N, 5) with an angle. Further columns, such as scores, are dropped."""
    width = 5 if box_format == "cxcywha" else 4
    if not isinstance(boxes, np.ndarray) and hasattr(boxes, "xyxy"):  # supervision's Detections, Ultralytics' Boxes.
        if box_format != "xyxy":
            raise InputError(f"{type(boxes).__name__} holds corners, not '{box_format}'. Leave `box_format` out.")
        boxes = boxes.xyxy
    if boxes is None:
        raise InputError("The boxes are None. Pass an (N, 4) array, or an empty list when nobody is in view.")
    array = as_numbers(boxes, "the boxes")
    if array.shape[:1] == (0,):
        return np.empty((0, width))
    # A flat list is one box with perhaps a score, class and id; eight numbers could as well be two boxes.
    if array.ndim == 1 and width <= array.size < 8:
        array = array[None]
    if array.ndim != 2 or array.shape[1] < width:
        raise InputError(f"The boxes have shape {array.shape}. Pass (N, {width}) or wider, one box per row.")
    if len(array) > MAX_BOXES:
        raise InputError(f"There are {len(array):,} boxes, above the limit of {MAX_BOXES:,} per frame. Filter them.")
    return array[:, :width].astype(np.float64)


def locate(boxes: Array, box_format: str, height: int, width: int) -> tuple[Array, Mask]:
    """Return integer corners clipped to the frame, end exclusive, and which boxes hold a pixel.

    It makes few NumPy calls. A network has just emptied the caches, so each takes tens of microseconds.
    """
    largest = np.abs(boxes).max(initial=0)
    if largest <= _MAX_COORDINATE:  # NaN fails this too.
        if box_format == "xyxyn" or largest <= _FRACTION_RANGE[1]:
            check_units(boxes, box_format)
    else:
        finite = np.asarray(np.isfinite(boxes).all(axis=1))
        check_units(boxes[finite], box_format)
        boxes = np.where(finite[:, None], boxes, 0).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
    size = np.array([width, height, width, height], np.float64)
    first = boxes[:, :2]
    second = boxes[:, 2:]
    if box_format == "ltwh":
        boxes = np.hstack([first, first + second])
    elif box_format == "cxcywh":
        boxes = np.hstack([first - second / 2, first + second / 2])
    elif box_format == "xyxyn":
        boxes = boxes * size
    inside = np.minimum(np.maximum(boxes, 0), size)
    # Rounding in float32, half to even, is boxmot's rule. It also absorbs the error of the sums above.
    corners = np.rint(inside.astype(np.float32)).astype(np.int64)
    return corners, (corners[:, 2] > corners[:, 0]) & (corners[:, 3] > corners[:, 1])


def check_units(boxes: Array, box_format: str) -> None:
    """Refuse fractions given as pixels and the reverse: both would embed the wrong region."""
    if not boxes.size:
        return
    low, high = _FRACTION_RANGE
    if box_format == "xyxyn":
        small = ((boxes >= low) & (boxes <= high)).all(axis=1)
        if not small.any() and boxes.max() > 2 * high:
            raise InputError(
                f"box_format='xyxyn' takes fractions of the frame, but the boxes reach {boxes.max():g}. "
                "For pixels use box_format='xyxy'."
            )
    elif boxes.max() <= high and boxes.min() >= low and (boxes != np.rint(boxes)).any():
        raise InputError(
            "Every box lies within the frame's first pixel, so these look like fractions of the frame (0..1). "
            "Pass corners with box_format='xyxyn', or scale the boxes to pixels."
        )


def overlaps(a: Array, b: Array) -> Array:
    """Return (N, M) intersection over union of corner boxes."""
    sides = np.minimum(a[:, None, 2:], b[None, :, 2:]) - np.maximum(a[:, None, :2], b[None, :, :2])
    shared = sides.clip(0).prod(axis=2)
    areas = [(boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1) for boxes in (a, b)]
    return np.asarray(shared / (areas[0][:, None] + areas[1] - shared).clip(1e-9))


def continuations(before: Array, after: Array) -> tuple[Array, Array]:
    """Pair the boxes of two frames that overlap well, and have no rival."""
    shared = overlaps(before, after)
    near = shared > _MAX_RIVAL
    old, new = np.nonzero((shared > _MIN_OVERLAP) & (near.sum(0) == 1) & (near.sum(1, keepdims=True) == 1))
    return old, new
