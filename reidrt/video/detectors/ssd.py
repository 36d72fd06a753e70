"""Open Model Zoo's person-detection-0200, and other IRs that end in a DetectionOutput of one class.

They take BGR pixels in 0..255. One whose prior boxes follow its input's size is run in the frame's proportions, and
again at a larger size where it sees small people. A larger size alone would miss those who are close to the camera.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.backends.openvino.core import weights_file
from reidrt.backends.openvino.document import read_document
from reidrt.errors import ModelError
from reidrt.files import HashedFiles, digest
from reidrt.video.detectors.detector import MIN_SCORE, Detector, suppressed
from reidrt.video.detectors.network import DetectorNetwork

_SIDE_STEP = 32
_ASPECT_POWER = 0.75  # It was trained on frames that were squeezed to a square, so some squeezing stays.
_MAX_ASPECT = 4
_SMALL_PERSON = 0.2  # Of the frame's height.
_SMALL_PERSON_SCORE = 0.3
_ZOOM = 1.5
_MAX_ZOOMED_PERSON = 0.35
_MAX_OVERLAP = 0.45


class SsdDetector(Detector):
    sure_score = 0.6

    def __init__(self, path: Path) -> None:
        read_document(path, str(path))
        weights = weights_file(path)
        self.files = HashedFiles(str(path), path, (digest(path), digest(weights)), (weights.name,))
        self._network = DetectorNetwork(path)
        self._own_size = _input_size(self._network.model, path)
        self._is_resizable = _is_resizable(self._network.model, self._own_size)

    def find(self, frame: Pixels, pixel_aspect: float) -> Array:
        if not self._is_resizable:
            return self._run(frame, *self._own_size)
        frame_height, frame_width = frame.shape[:2]
        height = self._own_size[0]
        aspect = np.clip(pixel_aspect * frame_width / frame_height, 1 / _MAX_ASPECT, _MAX_ASPECT)
        width = height * aspect**_ASPECT_POWER
        rows = self._run(frame, height, _stepped(width))
        is_small = (_heights(rows) < _SMALL_PERSON * frame_height) & (rows[:, 4] >= _SMALL_PERSON_SCORE)
        if not is_small.any() or frame_height < _ZOOM * height:
            return rows
        zoomed = self._run(frame, _stepped(_ZOOM * height), _stepped(_ZOOM * width))
        return suppressed(np.vstack([rows, zoomed[_heights(zoomed) < _MAX_ZOOMED_PERSON * frame_height]]), _MAX_OVERLAP)

    def _run(self, frame: Pixels, height: int, width: int) -> Array:
        image = cv2.resize(frame, (width, height)).transpose(2, 0, 1)[None].astype(np.float32, order="C")
        rows = self._network(image).reshape(-1, 7)
        rows = rows[np.cumsum(rows[:, 0] < 0) == 0]  # An image number of -1 ends the list.
        rows = rows[~(rows[:, 2] < MIN_SCORE)]
        return np.column_stack([rows[:, 3:] * np.tile(frame.shape[1::-1], 2), rows[:, 2]])


def _input_size(model: Any, path: Path) -> tuple[int, int]:
    """Return the input's (height, width). Refuse a network of another kind, and say what it is."""
    ends = [node for node in model.get_ops() if node.get_type_name() == "DetectionOutput"]
    shape = model.inputs[0].get_partial_shape()
    takes_image = len(model.inputs) == 1 and shape.is_static and list(shape.to_shape())[:-2] == [1, 3]
    if len(ends) != 1 or len(model.outputs) != 1 or not takes_image:
        outputs = ", ".join(str(output.get_partial_shape()) for output in model.outputs)
        raise ModelError(
            f"Cannot read the detector {path}: it takes {shape} and gives {outputs}. An IR must take one image and "
            "end in a DetectionOutput, as person-detection-0200 does. For Ultralytics' weights, use their ONNX export."
        )
    boxes, scores = (ends[0].input_value(position).get_shape()[-1] for position in (0, 1))
    if (classes := 4 * scores // boxes - 1) != 1:
        raise ModelError(
            f"The detector {path} has {classes} classes, and does not say which is people. Use one for people alone."
        )
    height, width = list(shape.to_shape())[2:]
    return height, width


def _is_resizable(model: Any, size: tuple[int, int]) -> bool:
    """Tell whether it has prior boxes at fixed steps, and a graph that follows the size of its input."""
    priors = [node for node in model.get_ops() if node.get_type_name() == "PriorBoxClustered"]
    try:
        model.clone().reshape([1, 3, size[0] + _SIDE_STEP, size[1] + 2 * _SIDE_STEP])
    except RuntimeError:
        return False
    return bool(priors) and size[0] == size[1]


def _stepped(side: float) -> int:
    return round(side / _SIDE_STEP) * _SIDE_STEP


def _heights(rows: Array) -> Array:
    return np.asarray(rows[:, 3] - rows[:, 1])
