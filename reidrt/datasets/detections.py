"""MOTChallenge detection files, as programs, people and spreadsheets write them."""

from __future__ import annotations

import codecs
import csv
import io
import os
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array, as_numbers
from reidrt.errors import InputError, reason, warn
from reidrt.files import user_path
from reidrt.images import check_units

_EXPECTED = "Each row must be: frame, id, left, top, width, height, and optionally a score and more."
_DECIMAL_COMMAS = "With decimal commas, separate the columns with semicolons."
_LAST_FRAME = 2**31 - 1
_LONGEST_LINE = 1 << 16
_MAX_TITLE_LINES = 100
_NUMBER = re.compile(r"[+-]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]+)?|nan|inf(inity)?)", re.IGNORECASE)
_COLUMN_NAMES = {
    "frame": ("frame", "frameid", "frameno", "framenumber", "frameindex", "frameidx"),
    "left": ("left", "x", "x1", "xmin", "l"),
    "top": ("top", "y", "y1", "ymin", "t"),
    "width": ("width", "w"),
    "height": ("height", "h"),
    "right": ("right", "x2", "xmax"),
    "bottom": ("bottom", "y2", "ymax"),
    "centre": ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex"),
    "score": ("score", "conf", "confidence"),
}


@dataclass(frozen=True)
class Detections:
    """In the file's order. `boxes` are corners in pixels, and a missing score is NaN."""

    frames: Array
    boxes: Array
    scores: Array

    @property
    def first_frame(self) -> int:
        """The number of the footage's first frame."""
        return min(1, int(self.frames.min()))

    def by_frame(self) -> Iterator[tuple[int, Array]]:
        """Yield each frame that has boxes, counted from 0, and the rows that belong to it."""
        order = np.argsort(self.frames, kind="stable")
        first = self.first_frame
        starts = np.flatnonzero(np.diff(self.frames[order], prepend=-1))
        for start, stop in zip(starts, np.append(starts[1:], len(order)), strict=True):
            yield int(self.frames[order[start]]) - first, order[start:stop]


class _Columns(NamedTuple):
    frame: int = 0
    box: tuple[int, ...] = (2, 3, 4, 5)
    score: int | None = 6
    corners: bool = False


def read_detections(path: Path) -> Detections:
    try:
        with path.open("rb") as probe:
            wide = probe.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            reader = io.TextIOWrapper(probe, "utf-16" if wide else "utf-8-sig", errors="replace")
            values, corners = _parse(iter(lambda: reader.readline(_LONGEST_LINE), ""), path)
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read the detections {path}: {reason(error)}. Check the file.") from error
    return _checked(values, corners, path)


def as_detections(given: Any) -> Detections:
    """Read detections from a file, or take them from its rows."""
    if isinstance(given, (str, os.PathLike)):
        return read_detections(user_path(given))
    rows = as_numbers(given, "the detections").astype(np.float64)
    if (
        rows.ndim != 2
        or rows.shape[1] < 6
        or not len(rows)
        or not np.array_equal(rows[:, 0], np.rint(rows[:, 0].clip(0, _LAST_FRAME)))
    ):
        raise InputError(f"The detections, of shape {rows.shape}, are no MOTChallenge rows. {_EXPECTED}")
    return _checked(np.column_stack([rows[:, [0, 2, 3, 4, 5]], np.full(len(rows), np.nan)]), False, "the detections")


def _checked(values: Array, corners: bool, path: object) -> Detections:
    """Turn parsed rows into detections with corner boxes, unless their units are wrong."""
    boxes = values[:, 1:5]
    try:
        check_units(boxes[np.isfinite(boxes).all(axis=1)], "ltwh")
    except InputError:
        raise InputError(
            f"The boxes in {path} look like fractions of the frame (0..1). Scale them to pixels."
        ) from None
    if not corners:
        with np.errstate(all="ignore"):
            boxes[:, 2:] += boxes[:, :2]
    found = Detections(values[:, 0].astype(np.int64), boxes, values[:, 5])
    if found.first_frame == 0:
        warn(f"There is a frame 0 in {path}, so frames are taken to count from 0. MOTChallenge counts from 1.")
    return found


def _parse(lines: Iterable[str], path: Path) -> tuple[Array, bool]:
    """Return rows of frame, four box values and score, and whether those are corners."""
    numbered = ((number, line.strip()) for number, line in enumerate(lines, 1))
    filled = ((number, line) for number, line in numbered if line.strip(',;|\t "\x1a'))
    above: list[str] = []
    for first in filled:
        if separator := _separator(first[1]):
            break
        if re.match(r"[0-9.]+[,;|\t ]+-?[0-9.]+[,;|\t ]+-?[0-9]", first[1]) or len(above) == _MAX_TITLE_LINES:
            raise InputError(f"{path}, line {first[0]} is no detection: {first[1][:60]!r}. {_EXPECTED}")
        above.append(first[1])
    else:
        raise InputError(f"{path} holds no detections. {_EXPECTED}")
    count = len(_split(first[1], separator))
    if not above and count > 10 and re.fullmatch(r"[-0-9, ]+", first[1]) and separator == ",":
        raise InputError(f"{path}, line {first[0]} has {count} columns, all whole numbers. {_DECIMAL_COMMAS}")
    columns = _columns(_split(above[-1].lstrip("#"), separator) if above else [], path)
    values = array("d")
    for number, line in chain([first], filled):
        if line.startswith("#") or line in above:
            continue
        fields = _split(line, separator)
        where = f"{path}, line {number}"
        if len(fields) != count or count <= max(columns.frame, *columns.box):
            hint = f" {_DECIMAL_COMMAS}" if len(fields) > 6 and separator == "," else ""
            expected = f", where line {first[0]} has {count}" if len(fields) != count else ""
            raise InputError(f"{where} has {len(fields)} columns{expected}. {_EXPECTED}{hint}")
        frame, *box = (_number(fields[column], where) for column in (columns.frame, *columns.box))
        if not (0 <= frame <= _LAST_FRAME and frame.is_integer()):
            raise InputError(f"{where}: {fields[columns.frame][:40]!r} is no frame number. {_EXPECTED}")
        score = fields[columns.score] if columns.score is not None and columns.score < count else ""
        values.extend([frame, *box, _number(score, where) if _NUMBER.fullmatch(score) else np.nan])
    if not values:
        raise InputError(f"{path} holds no detections. {_EXPECTED}")
    return np.frombuffer(values).reshape(-1, 6), columns.corners


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\N{MINUS SIGN}", "-")
    if separator == " ":
        return line.split()
    fields = (
        next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if '"' in line else line.split(separator)
    )
    return [field.strip() for field in fields]


def _separator(line: str) -> str:
    """Find the separator, if this is a row of numbers. Commas come last, since they may be decimal marks."""
    for separator in ";\t| ,":
        if sum(bool(_NUMBER.fullmatch(field)) for field in _split(line, separator) if field[-1:] != ",") >= 5:
            return "" if line.startswith("#") else separator
    return ""


def _columns(header: list[str], path: Path) -> _Columns:
    """Find the columns by name where a header names them, else by MOTChallenge's order."""
    names = [re.sub(r"^(bbox|box|bb)", "", re.sub(r"[^a-z0-9]", "", name.lower())) for name in header]
    # Aliases are in order of trust: MOTChallenge's own header ends in world coordinates called x and y.
    found = {
        role: names.index(alias) for role, aliases in _COLUMN_NAMES.items() for alias in aliases[::-1] if alias in names
    }
    if "centre" in found:
        raise InputError(f"The header of {path} says that its boxes are given by their centres. {_EXPECTED}")
    for far in (("width", "height"), ("right", "bottom")):
        if {"left", "top", *far} <= set(found):
            box = tuple(found[role] for role in ("left", "top", *far))
            if "frame" not in found and 0 in (*box, found.get("score")):
                raise InputError(f"The header of {path} names no frame column. {_EXPECTED}")
            return _Columns(found.get("frame", 0), box, found.get("score"), "right" in far)
    if found.get("frame"):
        raise InputError(f"The header of {path} is not in MOTChallenge's order, and names no box. {_EXPECTED}")
    return _Columns()


def _number(field: str, where: str) -> float:
    if not _NUMBER.fullmatch(field):
        raise InputError(f"{where}: {field[:40]!r} is not a plain number. Write it like 1234.5.")
    return float(field.replace(",", "."))
