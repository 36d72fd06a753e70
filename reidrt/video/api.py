"""`reidrt.find_people`: detect, track and link."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from reidrt import zoo
from reidrt.arrays import Array
from reidrt.detection import Detector, open_detector
from reidrt.footage import Video
from reidrt.identity.known import KnownSource, read_known
from reidrt.identity.linking import cluster_recordings, describe_clusters
from reidrt.identity.options import DEFAULT_MIN_SECONDS, LinkOptions
from reidrt.identity.people import Person, describe
from reidrt.identity.recording import Recording, Source, read_recording
from reidrt.identity.tracklets import Tracklet
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery, opened
from reidrt.tables import TableOptions, as_detections
from reidrt.video.cameras import Camera, Clock, PathLike, Start, Videos, open_cameras
from reidrt.video.detections import detect
from reidrt.video.extra import require_extra
from reidrt.video.rows import interpolate_gaps, stretches_by_person
from reidrt.video.search import Search, read_photo, search
from reidrt.video.tracking import Tracks, track

StageProgress: TypeAlias = Callable[[str, int, int], None]
"""Takes the stage ("Detecting" or "Linking"), how many frames are done, and their total."""


@dataclass(frozen=True)
class PeopleResult:
    """Who was seen, when and where. Times are in seconds from the earliest video's start.

    Attributes:
        people: As in `link`'s result. A visit's camera is its video's name, which is the file's without its suffix.
        gallery: One embedding per person, with their id as its label.
        tracks: For each camera, MOTChallenge rows: frame (from 1), person, left, top, width, height and score.
        searches: What each photo found.
        times: For each camera, each frame's time, and then that of the video's end.
    """

    people: tuple[Person, ...]
    gallery: Gallery = field(repr=False)
    tracks: dict[str, Array] = field(repr=False)
    searches: tuple[Search, ...]
    cameras: tuple[Camera, ...] = field(repr=False)
    times: dict[str, Array] = field(repr=False)
    clock: Clock = field(repr=False)

    @property
    def problems(self) -> tuple[str, ...]:
        """A sentence for each part of the videos that could not be read."""
        return tuple(f"{camera.path.name} {loss}" for camera in self.cameras for loss in camera.losses)


def find_people(
    videos: Videos,
    *,
    model: ReIDModel | str | os.PathLike[str] = zoo.RECOMMENDED,
    detector: PathLike | None = None,
    known: KnownSource | None = None,
    find: Any = None,
    start: Start | Sequence[Start] | None = None,
    min_seconds: float = DEFAULT_MIN_SECONDS,
    strictness: float = 1.0,
    frame_rate: float | None = None,
    progress: StageProgress | None = None,
) -> PeopleResult:
    """Find the people in one video or several. Detections are cached, so a run that was stopped resumes.

    >>> for person in find_people(["door.mp4", "till.mp4"]).people:
    ...     print(person.id, person.seconds, person.visits)

    Args:
        videos: A path, a list of paths, or paths by camera name.
        detector: An Open Model Zoo person detector's IR, or Ultralytics' ONNX export. Default: person-detection-0200.
        find: A photo of someone to look for, as a path or an image, or a list of them.
        start: Each video's clock time, such as "09:30" or a datetime. By default they start together.
        known, min_seconds, strictness, frame_rate: As for `link`.
        progress: Is called now and then with the stage, the frames done, and their total.
    """
    options = LinkOptions(min_seconds, strictness, frame_rate)
    require_extra()
    cameras, clock = open_cameras(videos, start, options.frame_rate)
    with opened(model) as embedder:
        # All that can be refused comes before the long work.
        finder = open_detector(detector)
        names = read_known(embedder, known)
        given = find if isinstance(find, (list, tuple)) else [] if find is None else [find]
        photos = [read_photo(photo, number, finder, embedder) for number, photo in enumerate(given, 1)]
        tracks = {}
        for camera in cameras:
            count = _counter("Detecting", camera, cameras, progress)
            with closing(detect(camera, finder, options.frame_rate, embedder.info.threads, count)) as samples:
                tracks[camera.name] = track(samples, finder.sure_score)
        cameras = [_with_undecodable(camera, tracks[camera.name].undecodable) for camera in cameras]
        recordings = {}
        for camera in cameras:
            count = _counter("Linking", camera, cameras, progress)
            recordings[camera.name] = _recording_of(camera, tracks[camera.name], embedder, options, count)
        clusters = cluster_recordings(
            embedder, recordings, options, is_confident=_score_rule(recordings, tracks, finder)
        )
        linked = describe_clusters(embedder, recordings, clusters, names, options.strictness)
    times = {camera.name: tracks[camera.name].times + camera.start for camera in cameras}
    rows = {name: _people_rows(own, linked.ids[name], len(linked.people)) for name, own in tracks.items()}
    people = _described(linked.people, rows, times)
    searches = tuple(search(photo, people, clusters, options.strictness) for photo in photos)
    return PeopleResult(people, linked.gallery, rows, searches, tuple(cameras), times, clock)


def _counter(
    stage: str, camera: Camera, cameras: Sequence[Camera], progress: StageProgress | None
) -> Callable[[int], None]:
    """Return a function that reports one camera's frames done, as a part of all cameras' frames."""
    before = sum(earlier.frames for earlier in cameras[: cameras.index(camera)])
    total = sum(one.frames for one in cameras)
    return lambda done: progress(stage, before + min(done, camera.frames), total) if progress else None


def _with_undecodable(camera: Camera, count: int) -> Camera:
    if count <= 1:  # A recording that was stopped may end in half a frame.
        return camera
    return camera.with_loss(f"is damaged: {count} frames cannot be decoded, so nobody is found in them.")


def _recording_of(
    camera: Camera, tracks: Tracks, model: ReIDModel, options: LinkOptions, count: Callable[[int], None]
) -> Recording:
    rows = as_detections(tracks.rows, TableOptions("ltwh", first_frame=1), as_tracks=True)
    source = Source(Video(camera.path, skips_damage=True), rows, camera.start)
    recording = read_recording(
        model, camera.name, source, options.frame_rate, lambda boxes: count(int(rows.frames[boxes - 1]))
    )
    count(camera.frames)
    return recording


def _score_rule(
    recordings: Mapping[str, Recording], tracks: Mapping[str, Tracks], detector: Detector
) -> Callable[[Sequence[Tracklet]], bool]:
    """Return a test of whether the detector was sure of some tracklets on average. It seldom is of a chair."""
    margins: dict[Tracklet, float] = {}
    for name, recording in recordings.items():
        sums = np.bincount(recording.owners, tracks[name].rows[:, 6] - detector.sure_score)
        margins.update(zip(recording.tracklets, sums.tolist(), strict=True))
    return lambda group: sum(margins[tracklet] for tracklet in group) >= 0


def _people_rows(tracks: Tracks, ids: Array, people: int) -> Array:
    """Give the rows their people's ids, leave out the strays, and fill the frames in between."""
    rows = tracks.rows.copy()
    rows[:, 1] = ids
    return interpolate_gaps(rows[ids <= people], tracks.times)


def _described(people: Sequence[Person], rows: Mapping[str, Array], times: Mapping[str, Array]) -> tuple[Person, ...]:
    """Describe people again, by their rows with the gaps filled."""
    stretches = {name: stretches_by_person(own, times[name]) for name, own in rows.items()}
    return tuple(
        describe(one.id, one.name, {name: found[one.id] for name, found in stretches.items() if one.id in found})
        for one in people
    )
