"""What every detector gives."""

from __future__ import annotations

from abc import ABC, abstractmethod

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.errors import ModelError, as_model_error
from reidrt.files import HashedFiles

MIN_SCORE = 0.2
"""Boxes with a lower score are of no use even to keep a track going."""

_MIN_PIXELS = 4


class Detector(ABC):
    """Finds people in BGR frames. Several threads may call it at once."""

    files: HashedFiles
    sure_score: float
    """The score from which its boxes are mostly people."""

    @abstractmethod
    def find(self, frame: Pixels, pixel_aspect: float) -> Array:
        """Return rows of (left, top, right, bottom, score), in pixels, with scores of at least MIN_SCORE.

        `pixel_aspect` is a pixel's width over its height, as a player shows it.
        """

    def __call__(self, frame: Pixels, pixel_aspect: float = 1.0) -> Array:
        """Return what `find` gives, cut to the frame and without boxes that hold next to nothing."""
        with as_model_error(f"The detector {self.files.name} failed", "Use another."):
            rows = self.find(frame, pixel_aspect).astype(np.float64)
        if not np.isfinite(rows).all() or (rows[:, 4] > 1.001).any():
            raise ModelError(f"The detector {self.files.name} gives boxes or scores that cannot be. Use another.")
        height, width = frame.shape[:2]
        rows[:, :4] = rows[:, :4].clip(0, [width, height, width, height])
        return np.asarray(rows[(rows[:, 2:4] - rows[:, :2] >= _MIN_PIXELS).all(axis=1)])


def suppressed(rows: Array, max_overlap: float) -> Array:
    """Apply non-maximum suppression."""
    boxes = np.hstack([rows[:, :2], rows[:, 2:4] - rows[:, :2]])
    return np.asarray(rows[np.array(cv2.dnn.NMSBoxes(boxes.tolist(), rows[:, 4].tolist(), 0, max_overlap), int)])
