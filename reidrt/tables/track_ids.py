"""Track ids as trackers give them, and finding their column by its values where a table's `id` is only a key."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from reidrt.arrays import Array, as_numbers
from reidrt.errors import InputError, listing
from reidrt.tables.columns import EXPECTED, Columns
from reidrt.tables.table import NUMBER

_UNTRACKED = 2**64 - 1  # DeepStream's
_NO_TRACK = ("", "none", "null", "na", "n/a", "<na>")

_MIN_ROWS_TO_REFUSE = 10  # A few rows may well be of as many people.
_MIN_SMOOTH_SHARE = 0.9  # Of a track's steps, in which its box moves by less than its height.


def track_key(value: object) -> int | str | None:
    """Return a track id as a whole number or as text, or None for a box that has no track."""
    if isinstance(value, str):
        return str(value) or None
    if value is None or (isinstance(value, (float, np.floating)) and math.isnan(value)):
        return None
    if isinstance(value, (int, np.integer)) or (isinstance(value, (float, np.floating)) and float(value).is_integer()):
        return None if value < 0 or int(value) == _UNTRACKED else int(value)
    raise InputError(f"Track ids must be whole numbers or text, and {value!r} is neither.")


def track_key_in(field: str, path: object) -> int | str | None:
    """Read a track id from a table's field. Whole numbers are read exactly, however long."""
    if re.fullmatch(r"[+-]?[0-9]{1,40}([.,]0*)?", field):
        return track_key(int(re.split("[.,]", field)[0]))
    if NUMBER.fullmatch(field):
        return _exact_key(float(field.replace(",", ".")), path)
    return None if field.lower() in _NO_TRACK else field


def number_tracks(tracks: Sequence[object], name: object) -> tuple[Array, list[int | str]]:
    """Number the tracks from 0, with -1 for none. Return each row's number, and each number's own id."""
    keys = {track: _exact_key(track, name) for track in dict.fromkeys(tracks) if track == track}  # NaN differs.
    names = [key for key in dict.fromkeys(keys.values()) if key is not None]
    numbers = {key: number for number, key in enumerate(names)}
    by_track = {track: -1 if key is None else numbers[key] for track, key in keys.items()}
    return np.array([by_track.get(track, -1) for track in tracks], np.int64), names


def track_numbers_in(fields: Sequence[str], path: object) -> tuple[Array, list[int | str]]:
    """Number the tracks of a table's column, as `number_tracks` does."""
    keys = {field: track_key_in(field, path) for field in set(fields)}
    return number_tracks([keys[field] for field in fields], path)


def _exact_key(track: object, name: object) -> int | str | None:
    if isinstance(track, float) and 2**53 < track != float(_UNTRACKED):
        raise InputError(
            f"The id {track:g} in {name} is too large for a float, so other ids may have been rounded to it. "
            "Give the ids as integers or as text."
        )
    try:
        return None if track == float(_UNTRACKED) else track_key(track)
    except InputError:
        raise InputError(f"The ids in {name} are not all whole numbers or text: one is {track!r}. {EXPECTED}") from None


def track_keys(track_ids: Any, count: int) -> list[int | str | None]:
    """Return each box's track id, or None. They stay Python objects, which hold 64-bit ids and text exactly."""
    if hasattr(track_ids, "detach") or hasattr(track_ids, "__cuda_array_interface__"):
        track_ids = as_numbers(track_ids, "the track ids")
    values = [] if track_ids is None else np.array(track_ids, object).ravel().tolist()
    if len(values) != count:
        raise InputError(f"There are {count} boxes, so track_ids must be {count} whole numbers or texts.")
    keys = list(map(track_key, values))
    seen = set()
    for key in keys:
        if key is not None and key in seen:
            raise InputError(f"Track {key} is in this frame twice. Give each box its own id.")
        seen.add(key)
    return keys


def is_row_key(ids: Array, frames: Array) -> bool:
    """Tell whether ids never repeat from frame to frame, as a key does not."""
    return len(np.unique(frames)) > 1 and bool((ids >= 0).all()) and len(np.unique(ids)) == len(ids)


def find_track_column(rows: Iterable[list[str]], columns: Columns, frames: Array, boxes: Array, path: object) -> int:
    """Return the one other column whose values behave as track ids do. Refuse where none or several do."""
    candidates = []
    for column, values in enumerate(zip(*rows, strict=True)):
        if column in columns.unused():
            with suppress(InputError):  # Fractions are no ids.
                if _follows_boxes(track_numbers_in(values, path)[0], frames, boxes):
                    candidates.append(column)
    if len(candidates) == 1:
        return candidates[0]
    if not candidates and len(frames) < _MIN_ROWS_TO_REFUSE and columns.id is not None:
        return columns.id
    names = listing(columns.names[column] for column in candidates)
    raise InputError(
        f"The ids in {path} never repeat, so they seem to number its rows and not its tracks. "
        f"{f'The track could be any of {names}' if candidates else 'No other column is clearly the track'}. "
        "Name it with --track-column."
    )


def _follows_boxes(ids: Array, frames: Array, boxes: Array) -> bool:
    """Tell whether there are several ids, each at most once per frame, whose boxes go on smoothly."""
    order = np.lexsort((frames, ids))
    order = order[ids[order] >= 0]
    goes_on = np.diff(ids[order]) == 0
    if ids.max() < 1 or not goes_on.any() or (np.diff(frames[order])[goes_on] == 0).any():
        return False
    moves = np.abs(np.diff(boxes[order], axis=0)).max(axis=1)
    heights = boxes[order[1:], 3] - boxes[order[1:], 1]
    return bool((moves < heights)[goes_on].mean() >= _MIN_SMOOTH_SHARE)
