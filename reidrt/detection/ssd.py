"""Open Model Zoo's SSDs, cut at their heads. They take BGR pixels in 0..255, at any size.

A frame is seen in nearly its own proportions. A small network sees it again at a larger size where it finds small
people. A larger size alone would miss those who are close to the camera.
"""

import json
import math

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.detection.family import Family, Run, Size, nms
from reidrt.images import PRESETS

_SIDE_STEP = 32
_ASPECT_POWER = 0.75  # They were trained on frames that were squeezed to a square, so some squeezing stays.
_MAX_ASPECT = 4
_USUAL_ASPECT = 16 / 9

_SMALL_NETWORK_SIDE = 256
_SMALL_PERSON = 0.2  # Of the frame's height.
_SMALL_PERSON_SCORE = 0.3
_ZOOM = 1.5
_MAX_ZOOMED_PERSON = 0.35


class Ssd(Family):
    preprocess = PRESETS["openvino-zoo"]

    def __init__(self, note: str) -> None:
        self._decoding = json.loads(note)
        self._side = math.sqrt(math.prod(self._decoding["size"]))
        self._is_small = self._side <= _SMALL_NETWORK_SIDE
        self.sure_score = 0.6 if self._is_small else 0.4
        self.size = self._size_for(_USUAL_ASPECT)

    def find(self, frame: Pixels, pixel_aspect: float, run: Run) -> Array:
        height, width = frame.shape[:2]
        aspect = pixel_aspect * width / height
        found = self._found_at(frame, self._size_for(aspect), run)
        is_small = (_heights(found) < _SMALL_PERSON * height) & (found[:, 4] >= _SMALL_PERSON_SCORE)
        if not (self._is_small and is_small.any() and height >= _ZOOM * self._side):
            return found
        zoomed = self._found_at(frame, self._size_for(aspect, _ZOOM), run)
        both = np.vstack([found, zoomed[_heights(zoomed) < _MAX_ZOOMED_PERSON * height]])
        return nms(both, self._decoding["max_overlap"])

    def decode(self, outputs: list[Array], size: Size, min_score: float) -> Array:
        levels = self._decoding["priors"]
        person = self._decoding["person"]
        found = []
        for priors, box_map, score_map in zip(levels, outputs, outputs[len(levels) :], strict=False):
            # The softmax of two classes is a sigmoid of their difference.
            scores = 0.5 + 0.5 * np.tanh((score_map[person::2] - score_map[1 - person :: 2]) / 2)
            kind, y, x = np.nonzero(~(scores < min_score))
            offsets = box_map.reshape(-1, 4, *box_map.shape[1:])[kind, :, y, x] * priors["variance"]
            prior_sizes = np.column_stack([priors["width"], priors["height"]])[kind]
            centres = (np.column_stack([x, y]) + priors["offset"]) * priors["step"] + offsets[:, :2] * prior_sizes
            halves = np.exp(offsets[:, 2:]) * prior_sizes / 2
            found.append(np.column_stack([centres - halves, centres + halves, scores[kind, y, x]]))
        return np.vstack(found)

    def _size_for(self, aspect: float, zoom: float = 1) -> Size:
        """Return an input size. A small network keeps its height, and a larger one its area."""
        ratio = float(np.clip(aspect, 1 / _MAX_ASPECT, _MAX_ASPECT)) ** _ASPECT_POWER
        height = zoom * self._side / (1 if self._is_small else math.sqrt(ratio))
        return round(height / _SIDE_STEP) * _SIDE_STEP, round(height * ratio / _SIDE_STEP) * _SIDE_STEP

    def _found_at(self, frame: Pixels, size: Size, run: Run) -> Array:
        found = nms(run(np.asarray(cv2.resize(frame, size[::-1]))), self._decoding["max_overlap"])
        found[:, :4] *= np.tile(np.divide(frame.shape[1::-1], size[::-1]), 2)
        return found


def _heights(detections: Array) -> Array:
    return np.asarray(detections[:, 3] - detections[:, 1])


class DetectionOutput(Family):
    """Any other IR that ends in a DetectionOutput. It takes frames that are stretched to its own size."""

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
