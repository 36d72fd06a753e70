"""The report's pictures: a few clear ones of each person, and a few whole frames of each camera."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from reidrt.arrays import Array, Pixels
from reidrt.images import overlaps
from reidrt.scheduling import usable_cores
from reidrt.video.drawing import draw_boxes, frames_at, rows_at
from reidrt.video.result import CameraResult, PeopleResult
from reidrt.video.timeline import Part, corners_of, runs_of

HEIGHT = 128
_MAX_WIDTH = 96
_MAX_PER_PERSON = 6
_MAX_IN_ALL = 3000  # Keeps the page near 10 MB.
_CANDIDATES_PER_PICTURE = 12
_WHOLE_ASPECT = 2.5
_KEY_FRAME_GAIN = 1.5  # A key frame is decoded by itself, and any other after all since the last one.
_FRAME_WIDTH = 960
_JPEG_QUALITY = 78


class WholeFrame(NamedTuple):
    time: float
    jpeg: bytes


class Pictures(NamedTuple):
    """JPEGs: by person, whole frames with their boxes by camera, and for each camera a frame to draw the scene on."""

    portraits: dict[int, list[bytes]]
    frames: dict[str, list[WholeFrame]]
    backdrops: dict[str, bytes]


def take_pictures(result: PeopleResult, progress: Callable[[int, int], None]) -> Pictures:
    """Decode the frames that the report needs. A file that has changed since it was read gives none."""
    count = min(_MAX_IN_ALL // max(len(result.people), 1), _MAX_PER_PERSON)
    shares = {person.id: max(1, count // len(person.sightings)) for person in result.people}
    # Among very many, each gets one picture, from the camera that saw them longest.
    homes = {one.id: max(one.sightings, key=lambda seen: seen.frames).camera for one in result.people}
    pictures = Pictures(defaultdict(list), defaultdict(list), {})
    jobs = []
    for camera in result.cameras:
        wanted = {person: share for person, share in shares.items() if count > 1 or homes[person] == camera.name}
        chosen = _clearest(camera, wanted)
        whole = _telling_positions(camera)
        positions = np.union1d(chosen[:, 0].astype(int) - 1, whole)
        for part in camera.timeline.parts:
            own = positions[slice(*np.searchsorted(positions, [part.positions.start, part.positions.stop]))]
            for share in np.array_split(own, min(len(own), usable_cores())) if len(own) else ():
                jobs.append((camera, part, share.tolist(), chosen, whole))
    with ThreadPoolExecutor(usable_cores()) as pool:
        for done, (job, found) in enumerate(zip(jobs, pool.map(lambda job: list(_taken(*job)), jobs), strict=True), 1):
            for person, time, jpeg in found:
                if person > 0:
                    pictures.portraits[person].append(jpeg)
                elif person == 0:
                    pictures.frames[job[0].name].append(WholeFrame(time, jpeg))
                else:
                    pictures.backdrops.setdefault(job[0].name, jpeg)
            progress(done, len(jobs))
    return pictures


def as_jpeg(crop: Pixels, pixel_aspect: float = 1.0) -> bytes:
    width = round(HEIGHT * pixel_aspect * crop.shape[1] / crop.shape[0])
    return _encoded(crop, int(np.clip(width, 1, _MAX_WIDTH)), HEIGHT)


def _encoded(pixels: Pixels, width: int, height: int) -> bytes:
    method = cv2.INTER_AREA if len(pixels) > height else cv2.INTER_CUBIC
    small = cv2.resize(pixels, (width, height), interpolation=method)
    return cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _taken(
    camera: CameraResult, part: Part, positions: list[int], chosen: Array, whole: list[int]
) -> Iterator[tuple[int, float, bytes]]:
    """Yield a person's id, or 0 for a whole frame and -1 for one without boxes, with the time and the JPEG."""
    aspect = float(camera.timeline.pixel_aspect)
    for position, frame in frames_at(camera, part, positions, threads=1):
        time = float(camera.timeline.times[position])
        for row in rows_at(chosen, position):
            left, top, right, bottom = corners_of(row[None])[0].round().clip(0).astype(int)
            if (crop := np.rot90(frame[top:bottom, left:right], part.quarter_turns)).size:
                yield int(row[1]), time, as_jpeg(np.ascontiguousarray(crop), aspect ** (-1) ** part.quarter_turns)
        if position in whole:
            scale = _FRAME_WIDTH / max(frame.shape[1] * aspect, frame.shape[0])
            size = max(round(frame.shape[1] * aspect * scale), 1), max(round(frame.shape[0] * scale), 1)
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            shown: Array = np.asarray(cv2.resize(frame, size, interpolation=method))
            yield -1, time, _encoded(shown, *size)
            draw_boxes(shown, camera, position, {}, with_left_out=True)
            yield 0, time, _encoded(shown, *size)


def _telling_positions(camera: CameraResult) -> list[int]:
    """Choose a frame from each third of the movement: the one with the most boxes, counted or not."""
    timeline = camera.timeline
    moving = timeline.changes if len(timeline.changes) else np.array([(len(timeline.times) - 1) // 2])
    frames = camera.counted[:, 0], camera.left_out[:, 0]
    boxes = sum(np.diff(np.searchsorted(own, [moving + 1, moving + 2]), axis=0)[0] for own in frames)
    thirds = zip(np.array_split(moving, 3), np.array_split(boxes, 3), strict=True)
    fullest = (positions[counts == counts.max()] for positions, counts in thirds if len(positions))
    return [int(positions[len(positions) // 2]) for positions in fullest]


def _clearest(camera: CameraResult, shares: dict[int, int]) -> Array:
    """Cut each person's rows into even parts, and take from each part a sure box that overlaps few others."""
    rows = camera.counted
    parts = camera.timeline.parts
    is_key = np.isin(rows[:, 0] - 1, np.concatenate([part.offset + part.key_frames[:, 0] for part in parts]))
    by_person = np.argsort(rows[:, 1], kind="stable")
    picks = []
    for first, last in zip(*runs_of(rows[by_person, 1]), strict=True):
        count = min(last + 1 - first, shares.get(int(rows[by_person[first], 1]), 0))
        for own in np.array_split(by_person[first : last + 1], count) if count else ():
            pools = (pool[:: len(pool) // _CANDIDATES_PER_PICTURE + 1] for pool in (own[is_key[own]], own))
            candidates = itertools.chain(*pools)
            picks.append(max(candidates, key=lambda n: _clarity(camera, rows[n]) * _KEY_FRAME_GAIN ** is_key[n]))
    return np.asarray(rows[np.sort(np.array(picks, int))])


def _clarity(camera: CameraResult, row: Array) -> float:
    overlap = overlaps(corners_of(row[None]), corners_of(rows_at(camera.counted, int(row[0]) - 1))).sum() - 1
    width, height, score = row[4:]
    # A wide box is mostly of someone whom the frame cuts off.
    wholeness = min(height / (width * float(camera.timeline.pixel_aspect)) / _WHOLE_ASPECT, 1)
    return float(score * np.sqrt(min(height, HEIGHT)) * wholeness**2 / (1 + 10 * overlap))
