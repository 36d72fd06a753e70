"""MOTChallenge detections and tracks, from a file or from an array of its rows."""

import csv
import io
import os
import re
import sys
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from reidrt.arrays import Array, Mask, as_numbers
from reidrt.errors import InputError, check_choice, warn
from reidrt.files import user_path
from reidrt.images import check_units
from reidrt.tables.classes import EVERY_CLASS, as_class, names_people, people_by_class, people_by_position
from reidrt.tables.columns import EXPECTED, Columns, find_columns, has_header
from reidrt.tables.table import DECIMAL_COMMAS, NUMBER, Table, parse_table, read_text
from reidrt.tables.track_ids import find_track_column, is_row_key, number_tracks, track_key_in, track_numbers_in

_LAST_FRAME = 2**31 - 1
_MIN_PIXELS = 2
_KITTI_WIDTHS = (17, 18)
_YOLO = "is in the format of YOLO's labels, which has no frame numbers"


@dataclass(frozen=True)
class TableOptions:
    """What the user says of a detections file, and of how it fits its footage."""

    box_format: str | None = None
    first_frame: int | None = None  # The number by which the file calls the footage's first frame.
    count_frames: bool = False  # Count the frames as they come, whatever their names or times.
    person_class: str | None = None  # The class of the tracks that are people, several with commas, or "all".
    check_fit: bool = True  # Whether to test that tracks follow what moves in their footage.
    track_column: str | None = None  # The name of the column that holds the track.

    def __post_init__(self) -> None:
        if self.box_format is not None:
            check_choice("box_format", self.box_format, ("ltwh", "xyxy", "cxcywh"))
        first = self.first_frame
        if first is not None and not (isinstance(first, (int, np.integer)) and 0 <= first <= _LAST_FRAME):
            raise InputError(f"first_frame must be a frame number, such as 0 or 1, not {first!r}.")


@dataclass(frozen=True)
class Detections:
    """In the file's order. `boxes` are corners in pixels, and a missing score is NaN."""

    frames: Array
    boxes: Array
    scores: Array
    # Positions in `track_names`, which are the file's own ids. -1 for a row with no id, or of another class.
    ids: Array
    first_frame: int  # The number of the footage's first frame.
    options: TableOptions
    name: str  # What messages call them.
    box_format: str
    track_names: list[int | str] = field(default_factory=list)
    others: int = 0  # How many rows have an id and are not people.
    # `text` and `track_column`: the file's content and the position of its ids, for tracks.
    text: str = field(default="", repr=False)
    track_column: int | None = None

    def by_frame(self) -> Iterator[tuple[int, Array]]:
        """Yield each frame that has boxes, counted from 0, and the rows that belong to it."""
        order = np.argsort(self.frames, kind="stable")
        starts = np.flatnonzero(np.diff(self.frames[order], prepend=-1))
        for start, stop in zip(starts, np.append(starts[1:], len(order)), strict=False):
            yield int(self.frames[order[start]]) - self.first_frame, order[start:stop]


def read_detections(path: Path, options: TableOptions | None = None, *, as_tracks: bool = False) -> Detections:
    """Read a file. Tracks have ids, are people, and may be none."""
    options = options or TableOptions()
    if os.path.isdir(path):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
        raise InputError(f"{path} is a folder, as YOLO's labels are. Join them into one file, in pixels. {EXPECTED}")
    text = read_text(path)
    table = parse_table(text, path, EXPECTED)
    if not table.width:
        lines = [line for line in table.above if not line.startswith("#")]
        if not as_tracks or (lines and not has_header(table)):
            begins = f" It begins with {lines[0][:60]!r}." if lines else ""
            raise InputError(f"{path} holds no detections.{begins} {EXPECTED}")
    columns = Columns("ltwh")
    if table.width:
        columns = find_columns(table, options.box_format, path, seeks_track=options.track_column is None)
        if options.track_column is not None:
            columns = columns.with_track(options.track_column, path)
    if not (columns.has_header or options.box_format):
        _check_decimal_commas(parse_table(text, path, EXPECTED), path)
    kind_column = _kind_column(columns, table.width) if as_tracks else None
    values = array("d")
    tracks = []
    kinds = []
    for number, fields in table.rows:
        values.extend(_values(fields, columns, f"{path}, line {number}"))
        if as_tracks:
            tracks.append("" if columns.id is None else sys.intern(fields[columns.id]))
        if kind_column is not None:
            kinds.append(sys.intern(fields[kind_column]))
    found = _checked(np.frombuffer(values).reshape(-1, 6), columns.box_format, options, str(path))
    if not as_tracks:
        return found
    ids, names = track_numbers_in(tracks, path)
    if columns.has_header and options.track_column is None and is_row_key(ids, found.frames):
        rows = [fields for _, fields in parse_table(text, path, EXPECTED).rows]
        column = find_track_column(rows, columns, found.frames, found.boxes, path)
        columns = columns._replace(id=column)
        ids, names = track_numbers_in([fields[column] for fields in rows], path)
    return replace(_with_tracks(found, ids, names, kinds, columns, table.width), text=text, track_column=columns.id)


def as_detections(given: Any, options: TableOptions | None = None, *, as_tracks: bool = False) -> Detections:
    """Read detections from a file, or take them from its rows."""
    if isinstance(given, (str, os.PathLike)):
        return read_detections(user_path(given), options, as_tracks=as_tracks)
    options = options or TableOptions()
    rows = as_numbers(given, "the detections", kinds="uifOU" if as_tracks else "uif")
    if as_tracks and not rows.size:
        rows = np.empty((0, 6))
    refusal = InputError(f"The detections, of shape {rows.shape}, are no MOTChallenge rows. {EXPECTED}")
    if not (rows.ndim == 2 and rows.shape[1] >= 6 and (len(rows) or as_tracks)):
        raise refusal
    width = rows.shape[1]
    values = np.full((len(rows), 6), np.nan)
    try:
        values[:, : width - 1] = rows[:, [0, 2, 3, 4, 5, 6][: width - 1]]
    except (TypeError, ValueError):
        raise refusal from None
    if not np.array_equal(values[:, 0], np.rint(values[:, 0].clip(0, _LAST_FRAME))):
        raise refusal
    found = _checked(values, options.box_format or "ltwh", options, "the tracks" if as_tracks else "the detections")
    if not as_tracks:
        return found
    # A list's 64-bit ids have been rounded in the array.
    tracks = [row[1] for row in given] if isinstance(given, (list, tuple)) and len(rows) else rows[:, 1].tolist()
    kinds = rows[:, 7].tolist() if width > 8 or (width == 8 and options.person_class) else []
    columns = Columns(found.box_format)
    if options.track_column is not None:
        columns = columns.with_track(options.track_column, found.name)
    return _with_tracks(found, *number_tracks(tracks, found.name), kinds, columns, width)


def is_tracks_file(path: Path) -> bool:
    """Tell whether a file begins like a table of detections or tracks, or is such a table with no rows."""
    with suppress(InputError):
        table = parse_table(read_text(path), path, EXPECTED)
        return table.width >= 6 or (not table.width and has_header(table))
    return False


def write_with_ids(tracks: Detections, ids: Array, file: BinaryIO) -> None:
    """Write a tracks file again with other ids. Every other field, and the header, keeps its text."""
    table = parse_table(tracks.text, tracks.name, EXPECTED)
    column = tracks.track_column
    text = io.TextIOWrapper(file, "utf-8", errors="surrogateescape", newline="")
    text.writelines(f"{line}\n" for line in table.above)
    writer = csv.writer(text, delimiter=table.separator, lineterminator="\n")
    for (_, fields), person in zip(table.rows, ids.tolist(), strict=True):
        # A car's own track id would pass for a person's, so it becomes -1.
        if column is not None and (person >= 0 or track_key_in(fields[column], tracks.name) is not None):
            fields[column] = str(person)
        writer.writerow(fields)
    text.detach()


def _kind_column(columns: Columns, width: int) -> int | None:
    """Return the column that may hold a row's class."""
    if columns.has_header:
        return columns.labels if columns.classes is None else columns.classes
    return after_score if (after_score := columns.box[-1] + 2) < width else None


def _with_tracks(
    found: Detections, ids: Array, names: list[int | str], kinds: list[Any], columns: Columns, width: int
) -> Detections:
    """Add the ids of the rows that are people."""
    spellings = {kind: as_class(kind) for kind in set(kinds)}
    classes = [spellings[kind] for kind in kinds]
    wanted = found.options.person_class
    is_person: Mask = np.ones(len(ids), bool)
    if not classes and len(ids) and wanted not in (None, EVERY_CLASS):
        raise InputError(f"There is no class column in {found.name}. Leave --person-class out.")
    if classes and not columns.has_header:
        is_person = people_by_position(found.scores, classes, width, ids, wanted, found.name)
    elif classes and (columns.classes is not None or wanted is not None or names_people(classes)):
        is_person = people_by_class(classes, wanted, found.name)
    others = int(((ids >= 0) & ~is_person).sum())
    return replace(found, ids=np.where(is_person, ids, -1), track_names=names, others=others)


def _values(fields: list[str], columns: Columns, where: str) -> list[float]:
    """Read one row as its frame, four box values and score."""
    if len(fields) <= 7 and not columns.has_header and _is_yolo(fields):
        raise InputError(f"{where} {_YOLO}. Write each frame's number and boxes in pixels instead. {EXPECTED}")
    if len(fields) <= max(columns.frame, *columns.box, columns.id or 0):
        raise InputError(f"{where} has {len(fields)} columns. {EXPECTED}")
    if len(fields) in _KITTI_WIDTHS and fields[2].isalpha() and columns.box[0] == 2:
        raise InputError(f"{where} is in KITTI's format. Put a header above it that names frame, x1, y1, x2 and y2.")
    frame, *box = (_number(fields[column], where) for column in (columns.frame, *columns.box))
    if not (0 <= frame <= _LAST_FRAME and frame.is_integer()):
        raise InputError(f"{where}: {fields[columns.frame][:40]!r} is no frame number. {EXPECTED}")
    score = fields[columns.score] if columns.score is not None and columns.score < len(fields) else ""
    return [frame, *box, _number(score, where) if NUMBER.fullmatch(score) else np.nan]


def _is_yolo(fields: list[str]) -> bool:
    """Tell whether a row is a class and then four fractions."""
    fraction = re.compile(r"0\.[0-9]*[1-9][0-9]*|1(\.0*)?")
    return fields[1].startswith("0.") and all(map(fraction.fullmatch, fields[1:5]))


def _number(field: str, where: str) -> float:
    if not NUMBER.fullmatch(field):
        raise InputError(f"{where}: {field[:40]!r} is not a plain number. Write it like 1234.5.")
    return float(field.replace(",", "."))


def _check_decimal_commas(table: Table, path: Path) -> None:
    """Refuse rows in which every second column after the id may be the decimals of the one before."""
    if table.separator != "," or table.width <= 10:
        return
    rows = [fields for _, fields in table.rows]
    if all(re.fullmatch(r"-?[0-9]*", one) for fields in rows for one in fields[:11]):
        decimals = [{fields[column] for fields in rows} for column in (3, 5, 7, 9)]
        is_alike = len({max(map(len, seen)) for seen in decimals}) == 1
        if is_alike and all(one.isdecimal() for seen in decimals for one in seen) and min(map(len, decimals)) > 1:
            raise InputError(
                f"{path} has {table.width} columns of whole numbers, which may be numbers with decimal commas. "
                f"{DECIMAL_COMMAS} If they are whole numbers, pass --box-format ltwh."
            )


def _checked(values: Array, box_format: str, options: TableOptions, name: str) -> Detections:
    """Turn parsed rows into detections with corner boxes, unless they cannot be what they are taken for."""
    frames = values[:, 0].astype(np.int64)
    is_finite = np.isfinite(values[:, 1:5]).all(axis=1)
    try:
        check_units(values[is_finite, 1:5], "ltwh")
    except InputError:
        raise InputError(f"The boxes in {name} look like fractions of the frame (0..1). Give them in pixels.") from None
    with np.errstate(all="ignore"):
        boxes = to_corners(values[:, 1:5], box_format)
        sides = (boxes[:, 2:] - boxes[:, :2])[is_finite]
    if len(sides) and (sides.min(axis=1) < _MIN_PIXELS).all():
        raise InputError(
            f"Read as {box_format}, every box in {name} is under {_MIN_PIXELS} pixels high or wide. "
            f"Give its columns a header, or pass another --box-format. {EXPECTED}"
        )
    no_ids = np.full(len(frames), -1, np.int64)
    first_frame = _first_frame(frames, options, name)
    return Detections(frames, boxes, values[:, 5], no_ids, first_frame, options, name, box_format)


def to_corners(boxes: Array, box_format: str) -> Array:
    first = boxes[:, :2] - boxes[:, 2:] / 2 if box_format == "cxcywh" else boxes[:, :2]
    return np.hstack([first, boxes[:, 2:] if box_format == "xyxy" else first + boxes[:, 2:]])


def from_corners(boxes: Array, box_format: str) -> Array:
    sizes = boxes[:, 2:] - boxes[:, :2]
    return boxes if box_format == "xyxy" else np.hstack([boxes[:, :2] + sizes / 2 * (box_format == "cxcywh"), sizes])


def _first_frame(frames: Array, options: TableOptions, path: object) -> int:
    lowest = int(frames.min(initial=_LAST_FRAME))
    if options.first_frame is None and lowest == 0:
        warn(f"There is a frame 0 in {path}, so frames are taken to count from 0. --first-frame 0 confirms that.")
    if options.first_frame is not None and lowest < options.first_frame:
        raise InputError(f"There is a frame {lowest} in {path}, before --first-frame {options.first_frame}. Lower it.")
    return min(1, lowest) if options.first_frame is None else int(options.first_frame)
