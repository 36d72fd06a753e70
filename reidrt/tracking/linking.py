"""`reidrt.link`: from any tracker's results to one id a person."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.datasets import Detections, Footage, Reading, as_detections, open_footage
from reidrt.errors import InputError, warn
from reidrt.files import user_path
from reidrt.model import ReIDModel
from reidrt.retrieval import Progress, embed_footage, opened
from reidrt.tracking.cameras import Camera, join_cameras
from reidrt.tracking.joining import Looks, figures_distance, join_pieces
from reidrt.tracking.pieces import Pieces, cut_tracks, relations_of, rows_to_embed
from reidrt.tracking.settings import DEFAULTS, Settings

_FRAMES_AT_ONCE = 128


@dataclass(frozen=True)
class Sighting:
    """One person on one camera. `seconds` in view is None where the footage tells no frame rate."""

    camera: Any
    first_frame: int
    last_frame: int
    frames: int
    seconds: float | None


@dataclass(frozen=True)
class Person:
    """One person, with a sighting for each camera that saw them. The properties sum those up."""

    id: int
    sightings: tuple[Sighting, ...]

    @property
    def first_frame(self) -> int:
        return min(sighting.first_frame for sighting in self.sightings)

    @property
    def last_frame(self) -> int:
        return max(sighting.last_frame for sighting in self.sightings)

    @property
    def frames(self) -> int:
        return sum(sighting.frames for sighting in self.sightings)

    @property
    def seconds(self) -> float | None:
        times = [sighting.seconds for sighting in self.sightings]
        return None if None in times else sum(filter(None, times))


@dataclass(frozen=True)
class LinkResult:
    """Who is who.

    Attributes:
        ids: A person's id, from 1, for each row of the tracks, and -1 for a row that had none. For several cameras,
            such an array for each camera's name.
        boxes, embedded: How many rows there are, and on how many the network ran.
    """

    ids: Any = field(repr=False)
    people: tuple[Person, ...] = field(repr=False)
    boxes: int
    embedded: int


class Source(NamedTuple):
    footage: Footage
    tracks: Detections


def link(
    model: ReIDModel | str | os.PathLike[str],
    footage: str | os.PathLike[str] | Mapping[Any, tuple[Any, Any]],
    tracks: Any = None,
    *,
    max_gap: int | None = None,
    box_format: str | None = None,
    first_frame: int | None = None,
    count_frames: bool = False,
    progress: Progress | None = None,
) -> LinkResult:
    """Give each person one id, also after they were hidden, left, or reached another camera.

    >>> link(model, "hall.mp4", "tracks.txt").ids
    >>> link(model, {"door": ("door.mp4", "door.txt"), "till": ("till.mp4", "till.txt")}).people

    Args:
        footage: A video or a folder of frames. For several cameras, (footage, tracks) by each camera's name.
        tracks: Any tracker's results, as a MOTChallenge file or an array of its rows.
        max_gap: The most frames for which a camera may lose a person. Whoever returns later is someone new.
        box_format, first_frame, count_frames: How to read the tracks, as the flags of those names say.
        progress: Is called now and then with the number of crops embedded, and their total.
    """
    if isinstance(footage, Mapping) != (tracks is None):
        raise InputError("Pass link(model, footage, tracks), or link(model, {camera: (footage, tracks), ...}).")
    reading = Reading(box_format, first_frame, count_frames)
    given = footage if isinstance(footage, Mapping) else {None: (footage, tracks)}
    sources = {name: open_source(pair, reading) for name, pair in given.items()}
    with opened(model) as embedder:
        result = link_sources(embedder, sources, max_gap, progress)
    return result if tracks is None else LinkResult(result.ids[None], result.people, result.boxes, result.embedded)


def open_source(pair: Any, reading: Reading | None) -> Source:
    if not (isinstance(pair, (tuple, list)) and len(pair) == 2 and isinstance(pair[0], (str, os.PathLike))):
        raise InputError("Each camera needs the path of its video or frames, and its tracks.")
    tracks = as_detections(pair[1], reading, as_tracks=True)
    _check_ids(tracks, pair[1] if isinstance(pair[1], (str, os.PathLike)) else "the tracks")
    return Source(open_footage(user_path(pair[0]), tracks), tracks)


def link_sources(
    model: ReIDModel,
    sources: Mapping[Any, Source],
    max_gap: int | None,
    progress: Progress | None,
    settings: Settings = DEFAULTS,
) -> LinkResult:
    """Link each camera's tracks, and then the cameras' people."""
    if max_gap is not None and not (isinstance(max_gap, (int, np.integer)) and max_gap >= 0):
        raise InputError(f"max_gap must be a number of frames, 0 or more, not {max_gap!r}.")
    all_pieces = [cut_tracks(source.tracks, settings) for source in sources.values()]
    samples = list(map(rows_to_embed, all_pieces))
    total = sum(len(rows) for rows, _ in samples)
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if progress:
            progress(done, total)

    advance(0)
    fallback = figures_distance(model)
    cameras = []
    all_labels = []
    for source, pieces, sample in zip(sources.values(), all_pieces, samples, strict=True):
        looks = Looks(np.zeros((len(pieces.first), model.embedding_dim), np.float32), np.zeros(len(pieces.first)))
        for owners, embeddings, count in _embedded(model, source, *sample):
            np.add.at(looks.sums, owners, embeddings * pieces.worth[owners, None])
            np.add.at(looks.counts, owners, 1)
            advance(count)
        relations = relations_of(pieces, source.tracks, settings)
        labels = join_pieces(pieces, looks, relations, settings, fallback, max_gap)
        all_labels.append(labels)
        cameras.append(Camera(looks.grouped(labels), np.unique(labels[relations.together], axis=0)))
    people = join_cameras(cameras, fallback, settings)
    ids = {}
    for (name, source), pieces, labels, person in zip(sources.items(), all_pieces, all_labels, people, strict=True):
        ids[name] = np.full(len(source.tracks.ids), -1, np.int64)
        ids[name][pieces.rows] = np.repeat(person[labels] + 1, pieces.lengths)
    return LinkResult(ids, _people(sources, all_pieces, ids), sum(map(len, ids.values())), total)


def _check_ids(tracks: Detections, name: object) -> None:
    has_id = tracks.ids >= 0
    if len(has_id) and not has_id.any():
        raise InputError(f"No row of {name} has an id, so these are detections. Run a tracker on them first.")
    if not has_id.all():
        warn(f"{int((~has_id).sum())} of the {len(has_id)} rows of {name} have no id, and get none.")
    order = np.lexsort((tracks.ids, tracks.frames))
    order = order[has_id[order]]
    doubled = order[1:][(np.diff(tracks.frames[order]) == 0) & (np.diff(tracks.ids[order]) == 0)]
    if len(doubled):
        raise InputError(
            f"In {name}, id {tracks.ids[doubled[0]]} is in frame {tracks.frames[doubled[0]]} twice. "
            "Give each box of a frame its own id, and keep to one class and one video a file."
        )


def _embedded(model: ReIDModel, source: Source, rows: Array, owners: Array) -> Iterator[tuple[Array, Array, int]]:
    """Embed rows in the order of their frames. Yields the valid ones' pieces and embeddings, and the count tried."""
    footage, tracks = source
    order = np.argsort(tracks.frames[rows], kind="stable")
    positions, starts = np.unique(tracks.frames[rows[order]] - tracks.first_frame, return_index=True)
    by_frame = list(zip(positions.tolist(), np.split(order, starts[1:]), strict=False))
    for start in range(0, len(by_frame), _FRAMES_AT_ONCE):
        some = by_frame[start : start + _FRAMES_AT_ONCE]
        found = embed_footage(model, footage, [(position, tracks.boxes[rows[picks]]) for position, picks in some])
        for problem in found.problems:
            warn(f"{problem}. It is left out.")
        picks = np.concatenate([picks for _, picks in some])
        yield owners[picks[found.valid]], found.rows[found.valid], len(picks)
    footage.close()


def _people(sources: Mapping[Any, Source], all_pieces: list[Pieces], ids: Mapping[Any, Array]) -> tuple[Person, ...]:
    sightings: dict[int, list[Sighting]] = {}
    for (name, (footage, tracks)), pieces in zip(sources.items(), all_pieces, strict=True):
        rate = footage.frame_rate()
        order = np.lexsort((tracks.frames, ids[name]))
        people, starts, counts = np.unique(ids[name][order], return_index=True, return_counts=True)
        for person, start, count in zip(people.tolist(), starts.tolist(), counts.tolist(), strict=True):
            first, last = tracks.frames[order[[start, start + count - 1]]].tolist()
            frames = count * pieces.step
            sightings.setdefault(person, []).append(
                Sighting(name, first, last, frames, frames / rate if rate else None)
            )
    return tuple(Person(person, tuple(found)) for person, found in sorted(sightings.items()) if person > 0)
