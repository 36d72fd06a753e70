"""Ultralytics' exports. They take letterboxed RGB in 0..1, and their metadata names the classes.

The output is either (4 + classes, anchors) with centres and sizes, or (boxes, 6) with corners, score and class.
Masks and key points follow those values, and are ignored.
"""

import ast
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.detection.family import Family, Run, Size, nms
from reidrt.errors import InputError, ModelError, listing
from reidrt.images import PRESETS

_TASKS = ("detect", "segment", "pose")
_PADDING = 114
_MAX_OVERLAP = 0.6

_PEOPLE = {"person", "people", "pedestrian", "human"}
_VEHICLES = {"bicycle", "bike", "car", "van", "truck", "bus", "train", "motorcycle", "motor", "tricycle", "vehicle"}
_NOT_PEOPLE = _VEHICLES | {"dog", "cat", "bird", "animal", "bag", "backpack", "suitcase", "head", "face", "helmet"}
_STOCK_CLASSES = 20  # A model with so many is a general one, whose other classes are things.


class Ultralytics(Family):
    preprocess = PRESETS["unit"]
    sure_score = 0.45

    def __init__(self, name: str, notes: Mapping[str, str], classes: Sequence[str] | None) -> None:
        task = notes.get("task", _TASKS[0])
        # Older exports do not name their head. Their description goes on with the path of the training data.
        is_detr = "DETR" in notes.get("head", notes.get("description", "").partition(" trained on")[0]).upper()
        if task not in _TASKS or is_detr:
            what = "an RT-DETR" if is_detr else f"for the task '{task}'"
            raise ModelError(f"Cannot read the detector {name}: it is {what}. Use a YOLO for {', '.join(_TASKS)}.")
        names = {int(number): str(title) for number, title in ast.literal_eval(notes["names"]).items()}
        self._people = _people_among(names, classes, name)
        self.classes = tuple(names[number] for number in self._people)
        height, width = ast.literal_eval(notes["imgsz"])
        self.size = height, width
        self._gives_boxes = notes.get("end2end") == "True" or "'nms': True" in notes.get("args", "")
        self._tells_layout = "end2end" in notes

    def find(self, frame: Pixels, pixel_aspect: float, run: Run) -> Array:
        shown_size = frame.shape[0], frame.shape[1] * pixel_aspect
        scale = min(self.size[0] / shown_size[0], self.size[1] / shown_size[1])
        height, width = (max(1, round(side * scale)) for side in shown_size)
        top = (self.size[0] - height) // 2
        left = (self.size[1] - width) // 2
        image = np.full((*self.size, 3), _PADDING, np.uint8)
        image[top : top + height, left : left + width] = cv2.resize(frame, (width, height))
        found = nms(run(image), _MAX_OVERLAP)
        found[:, :4] = (found[:, :4] - [left, top, left, top]) / np.tile([scale * pixel_aspect, scale], 2)
        return found

    def decode(self, outputs: list[Array], size: Size, min_score: float) -> Array:
        output = outputs[0]
        # Before `end2end` was noted, only YOLOv10 gave boxes unasked, with six values each.
        if self._gives_boxes or (not self._tells_layout and output.shape[1] == 6):
            return np.asarray(output[np.isin(output[:, 5], self._people) & ~(output[:, 4] < min_score), :5])
        scores = output[4:][self._people].max(axis=0)
        kept = ~(scores < min_score)
        centres, sizes = np.split(output[:4, kept].T, 2, axis=1)
        return np.column_stack([centres - sizes / 2, centres + sizes / 2, scores[kept]])


def _people_among(names: Mapping[int, str], wanted: Sequence[str] | None, detector: str) -> list[int]:
    """Return the numbers of the classes that are people. Where the names do not tell, ask."""
    titles = {number: title.casefold() for number, title in names.items()}
    if wanted is not None:
        if unknown := [one for one in wanted if one.casefold() not in (*titles.values(), *map(str, titles))]:
            raise InputError(
                f"The detector {detector} has no class {unknown[0]!r}, only {listing(names.values(), 20)}. "
                "Correct --person-class (classes=)."
            )
        return [number for number, title in titles.items() if {title, str(number)} & set(map(str.casefold, wanted))]
    people = [number for number, title in titles.items() if title in _PEOPLE]
    doubtful = set(titles.values()) - _PEOPLE - _NOT_PEOPLE
    if people and (len(names) >= _STOCK_CLASSES or not doubtful):
        return people
    if len(names) == 1 and doubtful:
        return list(names)
    if not doubtful:
        raise ModelError(f"The detector {detector} has no class 'person', only {listing(names.values())}. Use another.")
    raise InputError(
        f"The detector {detector} has the classes {listing(names.values(), 20)}. "
        "Say which are people, with --person-class once for each (classes=[...] in open_detector)."
    )
