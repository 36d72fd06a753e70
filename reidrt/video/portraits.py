"""A few clear pictures of each person, for the report."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.footage import Video
from reidrt.images import BoxOptions, Scene, overlaps
from reidrt.video.api import PeopleResult

HEIGHT = 128
_MAX_WIDTH = 96
_PER_PERSON = 6
_PER_PERSON_IN_A_CROWD = 3  # Keeps the page of a thousand people near 10 MB.
_CROWD = 200
_CANDIDATES_PER_PICTURE = 12
_WHOLE_ASPECT = 2.5
_JPEG_QUALITY = 78


def portraits(result: PeopleResult, progress: Callable[[int, int], None]) -> dict[int, list[bytes]]:
    """Return each person's pictures as JPEGs, spread over their cameras and their time in view."""
    count = _PER_PERSON if len(result.people) <= _CROWD else _PER_PERSON_IN_A_CROWD
    shares = {person.id: max(1, count // len(person.sightings)) for person in result.people}
    chosen = {
        camera.name: _clearest(result.tracks[camera.name], shares, float(camera.pixel_aspect))
        for camera in result.cameras
    }
    total = sum(map(len, chosen.values()))
    pictures = defaultdict(list)
    done = 0
    for camera in result.cameras:
        with closing(Video(camera.path, skips_damage=True)) as video:
            for row in chosen[camera.name]:
                scene = Scene(video.frame(int(row[0]) - 1), row[2:6], BoxOptions("ltwh", on_invalid="ignore"))
                if scene.valid[0]:
                    pictures[int(row[1])].append(as_jpeg(scene.crop(0).pixels, float(camera.pixel_aspect)))
                done += 1
                progress(done, total)
    return pictures


def as_jpeg(crop: Pixels, pixel_aspect: float = 1.0) -> bytes:
    width = int(np.clip(round(HEIGHT * pixel_aspect * crop.shape[1] / crop.shape[0]), 1, _MAX_WIDTH))
    small = cv2.resize(crop, (width, HEIGHT), interpolation=cv2.INTER_AREA if len(crop) > HEIGHT else cv2.INTER_CUBIC)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _clearest(rows: Array, shares: dict[int, int], pixel_aspect: float) -> Array:
    """Cut each person's rows into even parts, and take from each part a sure box that overlaps few others."""
    by_person = np.argsort(rows[:, 1], kind="stable")
    picks = []
    for own in np.split(by_person, np.flatnonzero(np.diff(rows[by_person, 1])) + 1) if len(rows) else ():
        for part in np.array_split(own, min(len(own), shares[int(rows[own[0], 1])])):
            candidates = part[:: max(1, len(part) // _CANDIDATES_PER_PICTURE)]
            picks.append(max(candidates, key=lambda index: _clarity(rows, index, pixel_aspect)))
    return np.asarray(rows[np.sort(np.array(picks, int))])


def _clarity(rows: Array, index: int, pixel_aspect: float) -> float:
    first = last = index
    while first > 0 and rows[first - 1, 0] == rows[index, 0]:
        first -= 1
    while last + 1 < len(rows) and rows[last + 1, 0] == rows[index, 0]:
        last += 1
    in_frame = rows[first : last + 1]
    corners = np.hstack([in_frame[:, 2:4], in_frame[:, 2:4] + in_frame[:, 4:6]])
    overlap = overlaps(corners[index - first, None], corners).sum() - 1
    width, height, score = rows[index, 4:]
    # A wide box is mostly of someone whom the frame cuts off.
    wholeness = min(height / (width * pixel_aspect) / _WHOLE_ASPECT, 1)
    return float(score * np.sqrt(min(height, HEIGHT)) * wholeness**2 / (1 + 10 * overlap))
