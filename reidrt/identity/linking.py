"""`reidrt.link`: from any tracker's results on recorded footage to one id per person."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from reidrt.arrays import Array
from reidrt.errors import InputError
from reidrt.identity.clusters import Clusters, is_furniture, is_scrap
from reidrt.identity.known import Known, KnownSource, read_known
from reidrt.identity.options import DEFAULT_MIN_SECONDS, LinkOptions
from reidrt.identity.people import Person, describe, joined, stretches_of, time_in_view
from reidrt.identity.recording import Recording, Source, open_source, read_recording
from reidrt.identity.tracklets import Tracklet
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery, Progress, opened
from reidrt.tables import TableOptions


@dataclass(frozen=True)
class LinkResult:
    """Who is who.

    Attributes:
        ids: An id, from 1, for each row of the tracks, and -1 for a row that had none. For several cameras, such an
            array for each camera's name.
        people: Those who were in view for `min_seconds`, with the ids from 1 on. Strays have the ids after theirs.
        boxes, embedded: How many rows there are, and on how many the network ran.
        gallery: One row per person, with their id as its label, and the camera and time at which they were last seen.
    """

    ids: Any = field(repr=False)
    people: tuple[Person, ...] = field(repr=False)
    boxes: int
    embedded: int
    gallery: Gallery = field(repr=False)


def link(
    model: ReIDModel | str | os.PathLike[str],
    footage: str | os.PathLike[str] | Mapping[Any, tuple[Any, Any]],
    tracks: Any = None,
    *,
    min_seconds: float = DEFAULT_MIN_SECONDS,
    strictness: float = 1.0,
    known: KnownSource | None = None,
    frame_rate: float | None = None,
    max_gap: int | None = None,
    box_format: str | None = None,
    first_frame: int | None = None,
    count_frames: bool = False,
    person_class: str | int | None = None,
    track_column: str | None = None,
    check_fit: bool = True,
    progress: Progress | None = None,
) -> LinkResult:
    """Give each person one id, also after they were hidden, left, or reached another camera.

    >>> link(model, "hall.mp4", "tracks.txt").ids
    >>> link(model, {"door": ("door.mp4", "door.txt"), "till": ("till.mp4", "till.txt")}).people

    Args:
        footage: A video or a folder of frames. For several cameras, (footage, tracks) by each camera's name.
        tracks: Any tracker's results, as a MOTChallenge file or an array of its rows.
        min_seconds: Whoever is in view for less is a stray, who has an id but is not among `people`.
        strictness: Above 1, a join needs more evidence, so fewer strangers become one and more people become two.
        known: People to name: crops by name, a folder with a subfolder of crops per name, or a gallery or its file.
        frame_rate: Frames per second, for footage that has no times or wrong ones.
        max_gap: The most frames for which a camera may lose a person. Whoever returns later is someone new.
        box_format, first_frame, count_frames: How to read the tracks, as the flags of those names say.
        person_class: The class of the rows that are people, where the tracks have several classes, or "all".
        track_column: The name of the column that holds the track, where the header and the values do not tell.
        check_fit: False accepts tracks that do not seem to follow what moves in their footage.
        progress: Is called now and then with the number of boxes done, and their total.
    """
    if isinstance(footage, Mapping) != (tracks is None):
        raise InputError("Pass link(model, footage, tracks), or link(model, {camera: (footage, tracks), ...}).")
    options = LinkOptions(min_seconds, strictness, frame_rate)
    person_class = None if person_class is None else str(person_class)
    reading = TableOptions(box_format, first_frame, count_frames, person_class, check_fit, track_column)
    given = footage if isinstance(footage, Mapping) else {None: (footage, tracks)}
    sources = {name: open_source(pair, reading) for name, pair in given.items()}
    with opened(model) as embedder:
        result = link_sources(embedder, sources, options, read_known(embedder, known), max_gap, progress)
    return result if tracks is None else replace(result, ids=result.ids[None])


def link_sources(
    model: ReIDModel,
    sources: Mapping[Any, Source],
    options: LinkOptions,
    known: Known,
    max_gap: int | None = None,
    progress: Progress | None = None,
) -> LinkResult:
    """Link opened footage. The result's ids are by camera."""
    if max_gap is not None and not (isinstance(max_gap, (int, np.integer)) and max_gap >= 0):
        raise InputError(f"max_gap must be a number of frames, 0 or more, not {max_gap!r}.")
    total = sum(len(source.tracks.ids) for source in sources.values())
    recordings: dict[Any, Recording] = {}

    def report(boxes_done: int) -> None:
        if progress:
            progress(boxes_done + sum(len(recording.owners) for recording in recordings.values()), total)

    report(0)
    for camera, source in sources.items():
        recordings[camera] = read_recording(model, camera, source, options.frame_rate, report)
    report(0)
    tracklets = [tracklet for recording in recordings.values() for tracklet in recording.tracklets]
    clusters = Clusters(model, tracklets, options.strictness, max_gap)
    stayed = [group for group in clusters.groups if _is_person(group, options)]
    firsts = {group[0] for group in stayed}
    strays = [group for group in clusters.groups if group[0] not in firsts]
    id_of = {tracklet: number for number, group in enumerate(stayed + strays, 1) for tracklet in group}
    ids = {
        # The owner -1 picks the last entry.
        camera: np.array([*(id_of[tracklet] for tracklet in recording.tracklets), -1], np.int64)[recording.owners]
        for camera, recording in recordings.items()
    }
    untimed = frozenset(camera for camera, recording in recordings.items() if not recording.has_times)
    named = zip(stayed, clusters.names(stayed, known), strict=True)
    people = tuple(describe(id_of[group[0]], name, _stretches(group), untimed) for group, name in named)
    embedded = sum(recording.embedded for recording in recordings.values())
    return LinkResult(ids, people, sum(map(len, ids.values())), embedded, clusters.gallery(stayed))


def _is_person(group: list[Tracklet], options: LinkOptions) -> bool:
    is_stray = is_scrap(group, options.min_seconds) or (options.min_seconds > 0 and is_furniture(group))
    return not is_stray and options.is_long_enough(time_in_view(_stretches(group))[1])


def _stretches(group: Sequence[Tracklet]) -> dict[Hashable, Array]:
    cameras = dict.fromkeys(tracklet.camera for tracklet in group)
    return {camera: joined(stretches_of(own for own in group if own.camera == camera)) for camera in cameras}
