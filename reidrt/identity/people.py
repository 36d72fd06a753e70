"""People as results describe them: when and where each was in view."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.identity.tracklets import Tracklet

VISIT_GAP_SECONDS = 2.0  # A visit ends when a camera has not seen the person for longer than this.

STRETCH = np.dtype([("first_frame", "i8"), ("last_frame", "i8"), ("frames", "i8"), ("start", "f8"), ("end", "f8")])
"""A stretch of time in which a camera saw a person in every frame. The fields are a Tracklet's."""


@dataclass(frozen=True)
class Visit:
    """One stay in a camera's view, with its short gaps. `start` and `end` are in seconds, or None without times."""

    camera: Any
    start: float | None
    end: float | None
    first_frame: int
    last_frame: int


@dataclass(frozen=True)
class Sighting:
    """All that one camera saw of one person. `seconds` in view is None without times."""

    camera: Any
    first_frame: int
    last_frame: int
    frames: int
    seconds: float | None


@dataclass(frozen=True)
class Person:
    """One person.

    Attributes:
        name: From `known`, else None.
        frames, seconds: The frames in which they have a box, and those frames' duration. Time on two cameras at once
            counts once. `seconds` is None where some of their footage has no times.
        visits: In order of time.
        sightings: One for each camera that saw them.
    """

    id: int
    name: str | None
    frames: int
    seconds: float | None
    visits: tuple[Visit, ...]
    sightings: tuple[Sighting, ...]

    @property
    def first_frame(self) -> int:
        return min(sighting.first_frame for sighting in self.sightings)

    @property
    def last_frame(self) -> int:
        return max(sighting.last_frame for sighting in self.sightings)


def stretches_of(tracklets: Iterable[Tracklet]) -> Array:
    return np.array([(t.first_frame, t.last_frame, t.frames, t.start, t.end) for t in tracklets], STRETCH)


def joined(*parts: Array) -> Array:
    """Put one camera's stretches in order, and make one of those that touch or overlap."""
    stretches = np.sort(np.concatenate(parts), order="first_frame")
    stops = np.maximum.accumulate(stretches["first_frame"] + stretches["frames"])
    is_seamless = np.abs(stretches["start"][1:] - stretches["end"][:-1]) < 1e-6
    goes_on = stretches["first_frame"][1:] < stops[:-1] + is_seamless
    firsts = np.flatnonzero(np.append(len(stretches) > 0, ~goes_on))
    result = stretches[firsts]
    if len(result):
        for field in ("last_frame", "end"):
            result[field] = np.maximum.reduceat(stretches[field], firsts)
        result["frames"] = np.maximum.reduceat(stops, firsts) - result["first_frame"]
    return result


def time_in_view(by_camera: Mapping[Any, Array]) -> tuple[int, float]:
    """Return the frames and seconds of a person's stretches, without what another camera has seen at the same time."""
    if len(by_camera) == 1:
        (own,) = by_camera.values()
        return int(own["frames"].sum()), float((own["end"] - own["start"]).sum())
    ordered = sorted(
        (start, end, frames, camera)
        for camera, stretches in enumerate(by_camera.values())
        for _, _, frames, start, end in stretches.tolist()
    )
    seen_until: dict[int, float] = {}
    total_frames = 0.0
    total_seconds = 0.0
    for start, end, frames, camera in ordered:
        covered = max((until for other, until in seen_until.items() if other != camera), default=-math.inf)
        if (seconds := end - max(start, covered)) > 0:
            total_seconds += seconds
            total_frames += frames * seconds / (end - start)
        seen_until[camera] = max(end, seen_until.get(camera, end))
    return round(total_frames), total_seconds


def describe(
    person: int, name: str | None, by_camera: Mapping[Any, Array], untimed: frozenset[Hashable] = frozenset()
) -> Person:
    """Describe a person by their joined stretches. The `untimed` cameras' times are assumed, and so not reported."""
    sightings = []
    visits = []
    for camera, stretches in by_camera.items():
        has_times = camera not in untimed
        frames, seconds = time_in_view({camera: stretches})
        first_frame = int(stretches["first_frame"][0])
        last_frame = int(stretches["last_frame"][-1])
        sightings.append(Sighting(camera, first_frame, last_frame, frames, seconds if has_times else None))
        pauses = np.abs(stretches["start"][1:] - stretches["end"][:-1])
        for part in np.split(stretches, np.flatnonzero(pauses > VISIT_GAP_SECONDS + 1e-6) + 1):
            first, last = part[0], part[-1]
            start, end = (float(first["start"]), float(last["end"])) if has_times else (None, None)
            visit = Visit(camera, start, end, int(first["first_frame"]), int(last["last_frame"]))
            visits.append((first["start"], visit))
    frames, seconds = time_in_view(by_camera)
    in_order = tuple(visit for _, visit in sorted(visits, key=lambda pair: pair[0]))
    return Person(person, name, frames, seconds if untimed.isdisjoint(by_camera) else None, in_order, tuple(sightings))
