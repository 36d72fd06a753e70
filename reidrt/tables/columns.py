"""Which columns of a detections file hold what. A header is used whole, or refused."""

from __future__ import annotations

import re
from typing import NamedTuple

from reidrt.errors import InputError, listing
from reidrt.tables.table import SEPARATORS, Table, is_pandas_header, split

EXPECTED = "Each row must be: frame, id, left, top, width, height, and optionally a score and more."

_NAMES = {
    "frame": r"frame(id|no|nr|num|number|index|idx)?",
    "id": r"(track|tracker|tracking|object|obj|person|target)?id(entity)?|track",
    "score": r"(detection|det)?(score|conf|confidence)",
}
# Where a table has several ids, the first of these that it has is the track's. A plain "id" is then a row's key.
_TRACK_NAMES = (r"track(er|ing)?(id)?", r"(object|obj|target)id", r"personid|identity", r"id")
# A column of one of the first two names is a class. One of the third is, if some of its rows say "person".
_CLASS_NAMES = (r"(class|category|cls)name", r"(class|category|cls)(id|idx|index)?", r"label|name|type|objecttype")
# The names of a box's four columns, most telling first. MOTChallenge's own header ends in world coordinates, x and y.
_BOXES = (
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", ("left|x1|xmin|l", "top|y1|ymin|t", "right|x2|xmax|r", "bottom|y2|ymax|b")),
    ("ltwh", ("left|x1|x0|xmin|l", "top|y1|y0|ymin|t", "width|w", "height|h")),
    ("cxcywh", ("cx|xc|xcent(er|re)|cent(er|re)x", "cy|yc|ycent(er|re)|cent(er|re)y", "width|w", "height|h")),
    ("xyxy", ("x", "y", "x2", "y2")),
    (None, ("x", "y", "width|w", "height|h")),
)
_KNOWN = re.compile("|".join([*_NAMES.values(), *(name for _, names in _BOXES for name in names)]))
_BY_POSITION = "or pass --box-format (ltwh, xyxy or cxcywh) if its columns are frame, id and then the box"


class Columns(NamedTuple):
    """Positions of columns. `labels` may hold classes. Without a header, only the rows can show what else does."""

    box_format: str
    frame: int = 0
    id: int | None = 1
    box: tuple[int, ...] = (2, 3, 4, 5)
    score: int | None = 6
    classes: int | None = None
    labels: int | None = None
    names: tuple[str, ...] = ()  # The header's names, in lower case and without punctuation.

    @property
    def has_header(self) -> bool:
        return bool(self.names)

    def unused(self) -> list[int]:
        """List the named columns that have no known meaning."""
        used = {self.frame, self.id, *self.box, self.score, self.classes}
        return [index for index in range(len(self.names)) if index not in used]

    def with_track(self, name: str, path: object) -> Columns:
        """Take the column of this name for the track."""
        if not self.has_header:
            raise InputError(f"No header names the columns of {path}. Leave --track-column out, or add a header.")
        if self.names.count(_plain(name)) != 1:
            raise InputError(
                f"{path} has no one column called {name!r}, only {listing(self.names, 20)}. Correct --track-column."
            )
        return self._replace(id=self.names.index(_plain(name)))


def find_columns(table: Table, box_format: str | None, path: object, *, seeks_track: bool = True) -> Columns:
    """Find the columns by name where there is a header, and else by MOTChallenge's order."""
    in_order = Columns(box_format or "ltwh")
    names = _header(table)
    if names is None:
        return in_order
    if is_pandas_header(names):
        return in_order if names[0] else Columns(in_order.box_format, 1, 2, (3, 4, 5, 6), 7)

    def refusal(fault: str, remedy: str) -> InputError:
        return InputError(f"The header of {path} {fault}. {remedy}. {EXPECTED}")

    def position(pattern: str) -> int | None:
        found = [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]
        if len(found) > 1:
            raise refusal(f"has both '{names[found[0]]}' and '{names[found[1]]}'", "Rename the one that is not meant")
        return found[0] if found else None

    frame = position(_NAMES["frame"])
    track_names = _TRACK_NAMES if seeks_track else ()
    track = next((found for pattern in track_names if (found := position(pattern)) is not None), None)
    score, class_names, class_ids, labels = (
        next((index for index, name in enumerate(names) if re.fullmatch(pattern, name)), None)
        for pattern in (_NAMES["score"], *_CLASS_NAMES)
    )
    complete = (box for box in _BOXES if all(any(re.fullmatch(p, name) for name in names) for p in box[1]))
    stated, patterns = next(complete, (None, ()))
    box = tuple(position(pattern) or 0 for pattern in patterns)
    if not box:
        if frame or track == 0:
            raise refusal("is not in MOTChallenge's order, and names no box", "Name them left, top, width and height")
        if not box_format:
            raise refusal("does not say how its boxes are given", f"Name them left, top, width, height, {_BY_POSITION}")
        return in_order
    if stated and box_format not in (None, stated):
        raise refusal(f"names {stated} boxes, and not {box_format}", "Leave --box-format out")
    is_in_order = (track == 1 or not seeks_track) and box == in_order.box
    if frame is None and not (is_in_order and re.fullmatch(r"f|fn|fid|(image|img)(id|no|index|idx)?", names[0])):
        raise refusal("names no frame column", "Call it 'frame'")
    # One name too few is what a table with row names has, whose columns are then all shifted.
    if len(names) != table.width and not (is_in_order and len(names) < table.width - 1):
        raise refusal(f"has {len(names)} columns, and its rows have {table.width}", "Give each column one name")
    if not (found_format := stated or box_format):
        raise InputError(
            f"The header of {path} does not say whether x and y are a box's top left corner, or its centre as in "
            "Ultralytics' xywh. Pass --box-format ltwh for the corner, or --box-format cxcywh for the centre."
        )
    classes = class_ids if class_names is None else class_names
    return Columns(found_format, frame or 0, track, box, score, classes, labels, tuple(names))


def has_header(table: Table) -> bool:
    return _header(table) is not None


def _plain(name: str) -> str:
    return re.sub(r"^(bbox|box|bb)", "", re.sub(r"[\W_]", "", name.lower()))


def _header(table: Table) -> list[str] | None:
    """Return the names in the line above the data that is most like a header, if any is."""
    best = None
    most = 0
    for line in table.above:
        for separator in dict.fromkeys(table.separator + SEPARATORS):
            fields = split(line.lstrip("#").strip(" "), separator)
            if is_pandas_header(fields):
                return fields
            names = list(map(_plain, fields))
            known = sum(bool(_KNOWN.fullmatch(name)) for name in names)
            has_enough_names = sum(map(bool, names)) >= table.width - 1 > 0
            has_a_name_each = separator == table.separator and has_enough_names and line[0] != "#"
            likeness = known + has_a_name_each if known >= 3 or has_a_name_each else 0
            if likeness > most:
                best = names
                most = likeness
    if best is not None and len(best) != table.width:  # Either may end in a separator.
        while best and not best[-1]:
            best.pop()
    return best
