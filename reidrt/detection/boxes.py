"""Detections: (N, 5) arrays of left, top, right, bottom and score."""

import cv2
import numpy as np

from reidrt.arrays import Array, as_numbers
from reidrt.errors import ModelError

MIN_SCORE = 0.2
"""Boxes with a lower score are of no use even to keep a track going."""

_MIN_PIXELS = 4


def nms(detections: Array, max_overlap: float) -> Array:
    """Apply non-maximum suppression."""
    boxes = np.hstack([detections[:, :2], detections[:, 2:4] - detections[:, :2]])
    kept = cv2.dnn.NMSBoxes(boxes.tolist(), detections[:, 4].tolist(), 0, max_overlap)
    return np.asarray(detections[np.array(kept, int)])


def checked_boxes(found: object, frame_shape: tuple[int, ...], name: str) -> Array:
    """Return what a detector gave, cut to the frame and without boxes that hold next to nothing."""
    given = as_numbers(found, f"what the detector {name} returned")
    if given.size and not (given.ndim == 2 and given.shape[1] >= 5):
        raise ModelError(
            f"The detector {name} returned shape {given.shape}. Give (N, 5): left, top, right, bottom and score."
        )
    detections = given[:, :5].astype(np.float64) if given.size else np.empty((0, 5))
    if not np.isfinite(detections).all() or (np.abs(detections[:, 4] - 0.5) > 0.501).any():
        raise ModelError(f"The detector {name} gives boxes that are not finite, or scores outside 0..1. Use another.")
    if len(detections) and 0 < detections[:, :4].max() <= 1.5 < min(frame_shape[:2]):
        raise ModelError(f"The detector {name} gives boxes in fractions of the frame. Scale them to pixels.")
    height, width = frame_shape[:2]
    detections[:, :4] = detections[:, :4].clip(0, [width, height, width, height])
    return np.asarray(detections[(detections[:, 2:4] - detections[:, :2] >= _MIN_PIXELS).all(axis=1)])
