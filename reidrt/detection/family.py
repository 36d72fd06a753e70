"""What a family of detectors implements: its pixels and its decoding. docs/development.md shows how to add one.

Detections are (N, 5) arrays of left, top, right, bottom and score.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeAlias

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels, as_numbers
from reidrt.errors import ModelError
from reidrt.images import Preprocess

Size: TypeAlias = tuple[int, int]  # Height and width.

Run: TypeAlias = Callable[[Pixels], Array]
"""Runs the network on a BGR image at that image's own size, and returns what `Family.decode` makes of the outputs."""

MIN_SCORE = 0.2  # Boxes with a lower score are of no use even to keep a track going.

_MIN_PIXELS = 4


class Family(ABC):
    preprocess: Preprocess  # The colour order and the scaling.
    sure_score: float  # The score from which its boxes are mostly people.
    size: Size  # The input size for a usual frame.
    classes: tuple[str, ...] = ("person",)  # The classes that count as people.

    @abstractmethod
    def find(self, frame: Pixels, pixel_aspect: float, run: Run) -> Array:
        """Return a frame's detections, in its pixels. `pixel_aspect` is a pixel's width over its height."""

    @abstractmethod
    def decode(self, outputs: list[Array], size: Size, min_score: float) -> Array:
        """Return one image's candidates for people, before NMS, with corners in the pixels of an input of this size."""


def nms(detections: Array, max_overlap: float) -> Array:
    """Apply non-maximum suppression."""
    boxes = np.hstack([detections[:, :2], detections[:, 2:4] - detections[:, :2]])
    kept = cv2.dnn.NMSBoxes(boxes.tolist(), detections[:, 4].tolist(), 0, max_overlap)
    return np.asarray(detections[np.array(kept, int)])


def checked_boxes(found: object, frame_shape: tuple[int, ...], name: str) -> Array:
    """Return what a detector gave, cut to the frame and without boxes that hold next to nothing."""
    given = as_numbers(found, f"what the detector {name} returned")
    if given.size and not (given.ndim == 2 and given.shape[1] >= 5):
        raise ModelError(f"The detector {name} returned shape {given.shape}. Give (N, 5): xyxy corners and a score.")
    detections = given[:, :5].astype(np.float64) if given.size else np.empty((0, 5))
    if not np.isfinite(detections).all() or (np.abs(detections[:, 4] - 0.5) > 0.501).any():
        raise ModelError(f"The detector {name} gives boxes that are not finite, or scores outside 0..1. Use another.")
    if len(detections) and 0 < detections[:, :4].max() <= 1.5 < min(frame_shape[:2]):
        raise ModelError(f"The detector {name} gives boxes in fractions of the frame. Scale them to pixels.")
    height, width = frame_shape[:2]
    detections[:, :4] = detections[:, :4].clip(0, [width, height, width, height])
    return np.asarray(detections[(detections[:, 2:4] - detections[:, :2] >= _MIN_PIXELS).all(axis=1)])
