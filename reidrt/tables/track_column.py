"""Finding the track's column by its values, in a table whose `id` is only the key of each row."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError, listing
from reidrt.tables.columns import Columns
from reidrt.tables.track_ids import track_numbers_in

_MIN_ROWS_TO_REFUSE = 10  # A few rows may well be of as many people.
_MIN_SMOOTH_SHARE = 0.9  # Of a track's steps, in which its box moves by less than its height.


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
