"""The check that tracks fit their footage.

Where a track's box moves, the picture in it moves along. So a box's picture a moment later is more like its earlier
one than is the picture that is then at its earlier place. If that fails, the usual slips are tried, and the one that
mends it is named. Boxes that never move, and footage that never changes, show nothing and pass.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.errors import InputError
from reidrt.footage.frame_folder import FrameFolder
from reidrt.footage.video import Video
from reidrt.tables.detections import Detections, from_corners, to_corners

_MAX_PAIRS = 120
_MAX_FRAMES = 900  # Pairs come from so many frames after the first that has one, since each frame must be decoded.
_LAGS = (1, 2, 3, 5, 8, 12, 18, 25)
_MOVE_WIDTHS = 0.4  # By how much a pair's box moves, at the least.
_MARGINS = (0.25, 0.12)
_THUMBNAIL = (3, 8)
_NOISE = 2.0  # Of 255, per pixel.

_MIN_PAIRS = 15
# On real tracks the picture follows the box in 80 to 100% of the pairs, and by chance in at most half.
_GOOD_SHARE = 0.7
_SURE_GAIN = 0.4
_MIN_LEAD = 0.25
_SCALES = (1 / 3, 1 / 2, 2 / 3, 3 / 4, 4 / 3, 3 / 2, 2, 3, 4)
_MAX_STRIDE = 30
_ANYWAY = "If they are right as they are, pass --no-fit-check (check_fit=False)."


class _Placement(NamedTuple):
    """A way to place pairs of rows: (N, 2) frame positions and (N, 2, 4) boxes, and what it would mean if it fit."""

    positions: Array
    boxes: Array
    diagnosis: str = ""


class _Fit(NamedTuple):
    """The share of pairs whose picture follows the box, and the mean log of how much better than staying that is."""

    share: float
    gain: float
    pairs: int


def check_fit(footage: Video | FrameFolder, tracks: Detections, length: int, size: tuple[int, int]) -> None:
    """Refuse tracks that do not follow the picture. `length` is in frames, and `size` is (height, width)."""
    pairs = _moving_pairs(tracks)
    if len(pairs) < _MIN_PAIRS:
        return
    given = _Placement(tracks.frames[pairs] - tracks.first_frame, tracks.boxes[pairs])
    placements = [given, *_other_formats(given, tracks.box_format)]
    fits = _fits(footage, placements)
    own = fits[0]
    if own is not None and own.gain >= max(_SURE_GAIN, *(fit.gain - _MIN_LEAD for fit in fits if fit)):
        return
    others = [*_other_sizes(given, tracks, size), *_other_strides(given, tracks, length)]
    rivals = [
        (fit.gain, placement.diagnosis)
        for placement, fit in zip(placements + others, fits + _fits(footage, others), strict=True)
        if fit and fit.share >= _GOOD_SHARE and fit.gain >= (own.gain if own else 0) + _MIN_LEAD
    ]
    if rivals:
        raise InputError(f"The boxes in {tracks.name} do not fit {footage.path}. {max(rivals)[1]} {_ANYWAY}")
    if own is not None and own.share < 0.5 - 1 / math.sqrt(own.pairs):  # Two standard errors below chance.
        raise InputError(
            f"The boxes in {tracks.name} do not follow what moves in {footage.path}. They seem to be from another "
            f"video, or from another part of this one. Pass the footage that the tracker saw. {_ANYWAY}"
        )


def check_column_order(tracks: Detections) -> None:
    """Refuse tracks whose boxes go on far more smoothly if frames are taken for ids, and ids for frames."""
    rows = np.flatnonzero((tracks.ids >= 0) & np.isfinite(tracks.boxes).all(axis=1))
    if not (len(rows) and all(isinstance(name, int) for name in tracks.track_names)):
        return
    frames = tracks.frames[rows]
    ids = np.array(tracks.track_names, float)[tracks.ids[rows]]

    def steps(owners: Array, times: Array) -> Array:
        order = np.lexsort((times, owners))
        moves = np.abs(np.diff(tracks.boxes[rows[order]].clip(-1e9, 1e9), axis=0)).sum(axis=1)
        return np.asarray(moves[np.diff(owners[order]) == 0])

    as_given = steps(ids, frames)
    swapped = steps(frames, ids)
    if len(swapped) > len(as_given) >= _MIN_PAIRS and np.median(as_given) > 5 * np.median(swapped) + 5:
        raise InputError(
            f"In {tracks.name}, the first column seems to be the person and the second the frame. Swap them, or put "
            f"a header above them that names frame, id, left, top, width and height. {_ANYWAY}"
        )


def _moving_pairs(tracks: Detections) -> Array:
    """Return (N, 2) rows of one track, between which its box has just left its place."""
    with np.errstate(invalid="ignore"):
        sizes = tracks.boxes[:, 2:] - tracks.boxes[:, :2]
    usable = np.flatnonzero((tracks.ids >= 0) & (np.abs(tracks.boxes) < 1e6).all(axis=1) & (sizes >= 2).all(axis=1))
    rows = usable[np.lexsort((tracks.frames[usable], tracks.ids[usable]))]
    centres = tracks.boxes[rows, :2] + sizes[rows] / 2
    later = np.full(len(rows), -1)
    for lag in reversed(_LAGS):
        starts = np.arange(max(len(rows) - lag, 0))
        goes_on = tracks.ids[rows[starts]] == tracks.ids[rows[starts + lag]]
        is_soon = tracks.frames[rows[starts + lag]] - tracks.frames[rows[starts]] <= 2 * _LAGS[-1]
        moves = np.linalg.norm(centres[starts + lag] - centres[starts], axis=1)
        has_moved = moves >= _MOVE_WIDTHS * sizes[rows[starts], 0]
        later[starts] = np.where(goes_on & is_soon & has_moved, rows[starts + lag], later[starts])
    pairs = np.column_stack([rows, later])[later >= 0]
    starts = tracks.frames[pairs[:, 0]]
    pairs = pairs[np.argsort(starts, kind="stable")][: int((starts < starts.min(initial=2**31) + _MAX_FRAMES).sum())]
    return np.asarray(pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), _MAX_PAIRS)).astype(int)])


def _other_formats(given: _Placement, box_format: str) -> Iterator[_Placement]:
    numbers = from_corners(given.boxes.reshape(-1, 4), box_format)
    meanings = {"ltwh": "a corner and a size", "cxcywh": "a centre and a size", "xyxy": "two corners"}
    for other, meaning in meanings.items():
        if other != box_format:
            boxes = to_corners(numbers, other).reshape(-1, 2, 4)
            yield _Placement(given.positions, boxes, f"They do if each is {meaning}: pass --box-format {other}.")


def _other_sizes(given: _Placement, tracks: Detections, size: tuple[int, int]) -> Iterator[_Placement]:
    height, width = size
    reach = np.nanpercentile(tracks.boxes[:, 2:].clip(1, 1e9), 99.5, axis=0)
    # A detector's copy is often a usual width, or a square.
    sides = (320, 416, 512, 640, 960, 1280, 1920)
    scales = {(scale, scale) for scale in (*_SCALES, *(width / side for side in sides))}
    scales |= {(width / side, height / side) for side in sides[:4]}
    for across, down in sorted(scales):
        stays_inside = (reach * (across, down) < 1.2 * np.array([width, height])).all()
        if stays_inside and max(abs(across - 1), abs(down - 1)) > 0.1:
            copy = f"a resized copy of about {width / across:.0f} x {height / down:.0f}"
            diagnosis = f"They seem to be from {copy}, where this is {width} x {height}. Scale them to this frame size."
            yield _Placement(given.positions, given.boxes * (across, down, across, down), diagnosis)


def _other_strides(given: _Placement, tracks: Detections, length: int) -> Iterator[_Placement]:
    most = min(round(length / (int(tracks.frames.max()) - tracks.first_frame + 1)), _MAX_STRIDE)
    for stride in sorted({2, 3, 4, 5, most - 1, most} & set(range(2, most + 1))):
        for offset in (0, stride - 1):
            cause = f"run with a stride of {stride}, and to have numbered the frames that it saw 1, 2, 3"
            diagnosis = f"The tracker seems to have {cause}. Give each row its true frame number."
            yield _Placement(given.positions * stride + offset, given.boxes, diagnosis)


def _fits(footage: Video | FrameFolder, placements: list[_Placement]) -> list[_Fit | None]:
    """Rate each reading in one pass over the footage. None where too few of its pairs show a change."""
    wanted = defaultdict(list)
    for number, placement in enumerate(placements):
        for (pair, moment), position in np.ndenumerate(placement.positions):
            wanted[int(position)].append((number, pair, moment))
    # By reading, pair, moment and box.
    pairs = max((len(placement.boxes) for placement in placements), default=0)
    shape = len(placements), pairs, 2, 2, 3 * np.prod(_THUMBNAIL)
    thumbnails = np.full(shape, np.nan, np.float32)
    for position in sorted(wanted):
        with suppress(InputError, KeyError):  # A frame that is not there, or is damaged.
            pixels = footage.frame(position)
            for number, pair, moment in wanted[position]:
                thumbnails[number, pair, moment] = [_thumbnail(pixels, box) for box in placements[number].boxes[pair]]
    footage.close()
    return [_fit(own) for own in thumbnails]


def _thumbnail(pixels: Pixels, box: Array) -> Array:
    """Shrink the middle of a box, where there is least backdrop and no swinging limb."""
    margins = (box[2:] - box[:2]) * _MARGINS
    left, top, right, bottom = np.append(box[:2] + margins, box[2:] - margins).clip(0).round().astype(int)
    crop = pixels[top:bottom, left:right]
    if not crop.size:
        return np.full(3 * np.prod(_THUMBNAIL), np.nan)
    return np.asarray(cv2.resize(crop, _THUMBNAIL, interpolation=cv2.INTER_AREA)).ravel()


def _fit(thumbnails: Array) -> _Fit | None:
    following = np.abs(thumbnails[:, 0, 0] - thumbnails[:, 1, 1]).mean(axis=1)
    staying = np.abs(thumbnails[:, 0] - thumbnails[:, 1]).mean(axis=(1, 2))
    is_telling = np.maximum(following, staying) > _NOISE
    if is_telling.sum() < _MIN_PAIRS or not (staying > 0).any():
        return None
    gains = np.log((staying[is_telling] + _NOISE) / (following[is_telling] + _NOISE))
    return _Fit(float((gains > 0).mean()), float(gains.mean()), len(gains))
