"""Ultralytics' ONNX exports. They take letterboxed RGB in 0..1, and their metadata names the classes.

The output is either (1, 4 + classes, anchors) with centres and sizes, or (1, boxes, 6) with corners, score and class.
Masks and key points follow those values, and are ignored.
"""

from __future__ import annotations

import ast
from pathlib import Path

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.errors import ModelError, listing
from reidrt.files import HashedFiles
from reidrt.video.detectors.detector import MIN_SCORE, Detector, suppressed
from reidrt.video.detectors.network import DetectorNetwork

_PEOPLE = ("person", "people", "pedestrian", "human")
_TASKS = ("detect", "segment", "pose")
_PADDING = 114
_MAX_OVERLAP = 0.6


class UltralyticsDetector(Detector):
    sure_score = 0.45

    def __init__(self, path: Path) -> None:
        import onnx

        self.files = HashedFiles.of(str(path), path)
        notes = {entry.key: entry.value for entry in onnx.load(path, "protobuf", False).metadata_props}
        self._network = DetectorNetwork(path)
        if not {"names", "imgsz"} <= notes.keys():
            outputs = ", ".join(str(output.get_partial_shape()) for output in self._network.model.outputs)
            raise ModelError(
                f"Cannot read the detector {path}: it gives {outputs}, and lacks Ultralytics' metadata. Other "
                "detectors, such as YOLOX and YOLOv5, do not record how they scale pixels and code their boxes. "
                "Use Ultralytics' export, or run it and a tracker yourself, and give the tracks to `reidrt link`."
            )
        task = notes.get("task", _TASKS[0])
        if task not in _TASKS or "DETR" in notes.get("description", "").upper():
            what = "an RT-DETR" if task in _TASKS else f"for the task '{task}'"
            raise ModelError(f"Cannot read the detector {path}: it is {what}. Use a YOLO for {', '.join(_TASKS)}.")
        if (batch := self._network.model.inputs[0].get_partial_shape()[0].min_length) > 1:
            raise ModelError(f"The detector {path} takes batches of {batch}. Export it again with batch=1.")
        names = ast.literal_eval(notes["names"])
        self._class_count = len(names)
        self._people = [number for number, name in names.items() if str(name).lower() in _PEOPLE]
        if not self._people:
            raise ModelError(f"The detector {path} has no class 'person', only {listing(names.values())}. Use another.")
        self._height, self._width = ast.literal_eval(notes["imgsz"])

    def find(self, frame: Pixels, pixel_aspect: float) -> Array:
        shown_size = frame.shape[0], frame.shape[1] * pixel_aspect
        scale = min(self._height / shown_size[0], self._width / shown_size[1])
        height, width = (max(1, round(side * scale)) for side in shown_size)
        top = (self._height - height) // 2
        left = (self._width - width) // 2
        image = np.full((self._height, self._width, 3), _PADDING, np.uint8)
        image[top : top + height, left : left + width] = cv2.resize(frame, (width, height))
        output = self._network(cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True))[0].astype(np.float32)
        rows = self._from_anchors(output) if output.shape[0] < output.shape[1] else self._from_boxes(output)
        rows[:, :4] = (rows[:, :4] - [left, top, left, top]) / np.tile([scale * pixel_aspect, scale], 2)
        return rows

    def _from_anchors(self, output: Array) -> Array:
        scores = output[4 : 4 + self._class_count][self._people].max(axis=0)
        kept = scores >= MIN_SCORE
        centres, sizes = np.split(output[:4, kept].T, 2, axis=1)
        return suppressed(np.column_stack([centres - sizes / 2, centres + sizes / 2, scores[kept]]), _MAX_OVERLAP)

    def _from_boxes(self, output: Array) -> Array:
        return suppressed(output[np.isin(output[:, 5], self._people) & (output[:, 4] >= MIN_SCORE), :5], _MAX_OVERLAP)
