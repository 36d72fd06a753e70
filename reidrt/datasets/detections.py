"""MOTChallenge detections and tracks, from a file or from an array of its rows."""

from __future__ import annotations

import csv
import io
import os
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from reidrt.arrays import Array, as_numbers
from reidrt.datasets.columns import EXPECTED, Columns, find_columns
from reidrt.datasets.table import NUMBER, open_table
from reidrt.errors import InputError, check_choice, warn
from reidrt.files import user_path
from reidrt.images import check_units

_LAST_FRAME = 2**31 - 1
_MIN_PIXELS = 2
_KITTI_WIDTHS = (17, 18)


@dataclass(frozen=True)
class Reading:
    """What the user says of a detections file, and of how it fits its footage.

    Attributes:
        first_frame: The number by which the file calls the footage's first frame.
        count_frames: Count the frames as they come, whatever their names or times.
    """

    box_format: str | None = None
    first_frame: int | None = None
    count_frames: bool = False

    def __post_init__(self) -> None:
        if self.box_format is not None:
            check_choice("box_format", self.box_format, ("ltwh", "xyxy", "cxcywh"))
        first = self.first_frame
        if first is not None and not (isinstance(first, (int, np.integer)) and 0 <= first <= _LAST_FRAME):
            raise InputError(f"first_frame must be a frame number, such as 0 or 1, not {first!r}.")


@dataclass(frozen=True)
class Detections:
    """In the file's order. `boxes` are corners in pixels, a missing score is NaN, and a missing id -1.

    `first_frame` is the number of the footage's first frame.
    """

    frames: Array
    boxes: Array
    scores: Array
    ids: Array
    first_frame: int
    reading: Reading

    def by_frame(self) -> Iterator[tuple[int, Array]]:
        """Yield each frame that has boxes, counted from 0, and the rows that belong to it."""
        order = np.argsort(self.frames, kind="stable")
        starts = np.flatnonzero(np.diff(self.frames[order], prepend=-1))
        for start, stop in zip(starts, np.append(starts[1:], len(order)), strict=False):
            yield int(self.frames[order[start]]) - self.first_frame, order[start:stop]


def read_detections(path: Path, reading: Reading | None = None, *, as_tracks: bool = False) -> Detections:
    """Read a file. Tracks must have ids, and may be empty."""
    reading = reading or Reading()
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
        raise InputError(f"{path} is a folder, as YOLO's labels are. Join them into one file, in pixels. {EXPECTED}")
    values = array("d")
    with open_table(path, EXPECTED) as table:
        columns = find_columns(table, reading.box_format, path) if table.width else Columns("ltwh")
        for number, fields in table.rows:
            values.extend(_values(fields, columns, f"{path}, line {number}", as_tracks))
    if not values and not (as_tracks and len(table.above) < 2):
        raise InputError(f"{path} holds no detections. {EXPECTED}")
    return _checked(np.frombuffer(values).reshape(-1, 7), columns.box_format, reading, path)


def as_detections(given: Any, reading: Reading | None = None, *, as_tracks: bool = False) -> Detections:
    """Read detections from a file, or take them from its rows."""
    if isinstance(given, (str, os.PathLike)):
        return read_detections(user_path(given), reading, as_tracks=as_tracks)
    reading = reading or Reading()
    rows = as_numbers(given, "the detections").astype(np.float64)
    if as_tracks and not rows.size:
        rows = np.empty((0, 6))
    is_table = rows.ndim == 2 and rows.shape[1] >= 6 and (len(rows) or as_tracks)
    if not (is_table and np.array_equal(rows[:, 0], np.rint(rows[:, 0].clip(0, _LAST_FRAME)))):
        raise InputError(f"The detections, of shape {rows.shape}, are no MOTChallenge rows. {EXPECTED}")
    values = np.column_stack(
        [rows[:, [0, 2, 3, 4, 5]], np.full(len(rows), np.nan), rows[:, 1] if as_tracks else -np.ones(len(rows))]
    )
    return _checked(values, reading.box_format or "ltwh", reading, "the detections")


def write_with_ids(path: Path, reading: Reading, ids: Array, file: BinaryIO) -> None:
    """Write a tracks file again with other ids. Every other field, and the header, keeps its text."""
    text = io.TextIOWrapper(file, "utf-8", newline="")
    with open_table(path, EXPECTED) as table:
        text.writelines(f"{line}\n" for line in table.above)
        column = find_columns(table, reading.box_format, path).id if table.width else None
        writer = csv.writer(text, delimiter=table.separator, lineterminator="\n")
        for (_, fields), person in zip(table.rows, ids.tolist(), strict=True):
            if column is not None and person >= 0:
                fields[column] = str(person)
            writer.writerow(fields)
    text.detach()


def _values(fields: list[str], columns: Columns, where: str, needs_id: bool) -> list[float]:
    """Read one row as its frame, four box values, score and id."""
    if len(fields) <= max(columns.frame, *columns.box):
        raise InputError(f"{where} has {len(fields)} columns. {EXPECTED}")
    if len(fields) in _KITTI_WIDTHS and fields[2].isalpha() and columns.box[0] == 2:
        raise InputError(f"{where} is in KITTI's format. Put a header above it that names frame, x1, y1, x2 and y2.")
    frame, *box = (_number(fields[column], where) for column in (columns.frame, *columns.box))
    if not (0 <= frame <= _LAST_FRAME and frame.is_integer()):
        raise InputError(f"{where}: {fields[columns.frame][:40]!r} is no frame number. {EXPECTED}")
    score = fields[columns.score] if columns.score is not None and columns.score < len(fields) else ""
    track = fields[columns.id] if needs_id and columns.id is not None else ""
    return [frame, *box, _number(score, where) if NUMBER.fullmatch(score) else np.nan, _number(track or "-1", where)]


def _number(field: str, where: str) -> float:
    if not NUMBER.fullmatch(field):
        raise InputError(f"{where}: {field[:40]!r} is not a plain number. Write it like 1234.5.")
    return float(field.replace(",", "."))


def _checked(values: Array, box_format: str, reading: Reading, path: object) -> Detections:
    """Turn parsed rows into detections with corner boxes, unless they cannot be what they are taken for."""
    frames = values[:, 0].astype(np.int64)
    boxes = values[:, 1:5].copy()
    is_finite = np.isfinite(boxes).all(axis=1)
    try:
        check_units(boxes[is_finite], "ltwh")
    except InputError:
        raise InputError(
            f"The boxes in {path} look like fractions of the frame (0..1). Scale them to pixels."
        ) from None
    with np.errstate(all="ignore"):
        if box_format == "cxcywh":
            boxes[:, :2] -= boxes[:, 2:] / 2
        if box_format != "xyxy":
            boxes[:, 2:] += boxes[:, :2]
        sides = (boxes[:, 2:] - boxes[:, :2])[is_finite]
    if len(sides) and (sides.min(axis=1) < _MIN_PIXELS).all():
        raise InputError(
            f"Read as {box_format}, every box in {path} is under {_MIN_PIXELS} pixels high or wide. "
            f"Give its columns a header, or pass another --box-format. {EXPECTED}"
        )
    ids = np.where(np.isnan(values[:, 6]) | (values[:, 6] < 0), -1, values[:, 6])
    if not np.array_equal(ids, np.rint(ids.clip(max=2**53))):
        raise InputError(f"The ids in {path} are not all whole numbers. {EXPECTED}")
    return Detections(frames, boxes, values[:, 5], ids.astype(np.int64), _first_frame(frames, reading, path), reading)


def _first_frame(frames: Array, reading: Reading, path: object) -> int:
    lowest = int(frames.min(initial=_LAST_FRAME))
    if reading.first_frame is None and lowest == 0:
        warn(f"There is a frame 0 in {path}, so frames are taken to count from 0. --first-frame 0 confirms that.")
    if reading.first_frame is not None and lowest < reading.first_frame:
        raise InputError(f"There is a frame {lowest} in {path}, before --first-frame {reading.first_frame}. Lower it.")
    return min(1, lowest) if reading.first_frame is None else int(reading.first_frame)
