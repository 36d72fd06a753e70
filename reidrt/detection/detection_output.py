"""Other IRs that end in a DetectionOutput. They take BGR pixels in 0..255, stretched to their own size."""

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.detection.family import Family, Run, Size
from reidrt.images import PRESETS


class DetectionOutput(Family):
    preprocess = PRESETS["openvino-zoo"]
    sure_score = 0.6

    def __init__(self, size: Size) -> None:
        self.size = size

    def find(self, frame: Pixels, pixel_aspect: float, run: Run) -> Array:
        found = run(np.asarray(cv2.resize(frame, self.size[::-1])))
        found[:, :4] *= np.tile(np.divide(frame.shape[1::-1], self.size[::-1]), 2)
        return found

    def decode(self, outputs: list[Array], size: Size, min_score: float) -> Array:
        entries = outputs[0].reshape(-1, 7)
        entries = entries[np.cumsum(entries[:, 0] < 0) == 0]  # An image number of -1 ends the list.
        entries = entries[~(entries[:, 2] < min_score)]
        return np.column_stack([entries[:, 3:] * np.tile(size[::-1], 2), entries[:, 2]])
