"""The rows of a job, and the parts that it is cut into. A part is the unit of work, of retrying and of resuming."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.datasets import images_at, is_image
from reidrt.errors import InputError
from reidrt.footage import Footage, open_footage
from reidrt.model import ReIDModel
from reidrt.retrieval import Embedded, embed_footage
from reidrt.tables import Detections, TableOptions, as_detections

PART_ROWS = 512


class Part(NamedTuple):
    """`places` are its rows in the output. `items` are file names, or frame positions with their boxes."""

    number: int
    places: Array
    items: list[Any]

    def __str__(self) -> str:
        return f"the part that holds rows {self.places.min()} to {self.places.max()}"


class Reader(NamedTuple):
    """What a worker needs besides a model and a part. Without footage, the items are crops below `root`."""

    root: Path
    footage: Footage | None

    def embed(self, model: ReIDModel, items: list[Any]) -> Embedded:
        if self.footage:
            return embed_footage(model, self.footage, items)
        rows, problems = model.embed_files([self.root / name for name in items])
        return Embedded(rows, ~np.isin(np.arange(len(items)), list(problems)), list(problems.values()))


class CropPlan:
    """A row an image, in the order of their names."""

    def __init__(self, source: Path) -> None:
        root, paths = images_at(source)
        self._names = [path.relative_to(root).as_posix() for path in paths]
        self.count = len(paths)
        self.reader = Reader(root.absolute(), None)
        self.key = _key(paths, os.fsencode("\0".join(self._names)))

    def parts(self) -> Iterator[Part]:
        for number, start in enumerate(range(0, self.count, PART_ROWS)):
            names = self._names[start : start + PART_ROWS]
            yield Part(number, np.arange(start, start + len(names)), names)

    def columns(self, rows: slice) -> dict[str, Any]:
        count = len(names := self._names[rows])
        unknown = np.full((count, 5), np.nan)
        return {"source": names, "frame": np.full(count, -1), "box": unknown[:, :4], "score": unknown[:, 4]}


class FootagePlan:
    """A row a detection, in the file's order, whatever order the frames are in."""

    def __init__(self, source: Path, detections: Detections) -> None:
        self.detections = detections
        self._footage = open_footage(source, detections)
        self._first = detections.first_frame
        self.count = len(detections.frames)
        self.reader = Reader(source.absolute(), self._footage)
        rows = detections.frames.tobytes() + detections.boxes.tobytes()
        self.key = _key(self._footage.files(), rows + repr((self._first, detections.options)).encode())

    def parts(self) -> Iterator[Part]:
        group: list[tuple[int, Array]] = []
        number = count = done = 0
        for position, rows in self.detections.by_frame():
            group.append((position, rows))
            count += len(rows)
            if count >= PART_ROWS or done + count == self.count:
                items = [(position, self.detections.boxes[rows]) for position, rows in group]
                yield Part(number, np.concatenate([rows for _, rows in group]), items)
                done += count
                number += 1
                count = 0
                group = []

    def columns(self, rows: slice) -> dict[str, Any]:
        found = self.detections
        frames = self.detections.frames[rows]
        names = [self._footage.name(frame - self._first) for frame in frames.tolist()]
        return {"source": names, "frame": frames, "box": found.boxes[rows], "score": found.scores[rows]}


Plan = CropPlan | FootagePlan


def make_plan(source: Path, boxes: Path | None, reading: TableOptions | None = None) -> Plan:
    if boxes is not None:
        return FootagePlan(source, as_detections(boxes, reading))
    if os.path.isfile(source) and not is_image(source.name):  # noqa: PTH113
        raise InputError(f"{source} is neither a folder nor an image. For a video, give its detections with --boxes.")
    return CropPlan(source)


def _key(files: Iterable[Path], content: bytes) -> str:
    """Hash what identifies the input, so that a resumed run cannot mix two.

    A copy can have another file's name, size and time of modification, but not its time of creation or change.
    """
    state = hashlib.sha256(content + bytes([PART_ROWS.bit_length()]))
    for path in files:
        with suppress(OSError, RuntimeError):  # It is reported when its turn comes.
            status = path.stat()
            state.update(os.fsencode(f"{path.resolve()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"))
    return state.hexdigest()
