"""`reidrt.find_people`: check what was asked, observe the footage, and link."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeAlias

from reidrt import zoo
from reidrt.arrays import Array, Pixels
from reidrt.detection import Detector, open_detector
from reidrt.errors import BackendUnavailableError, InputError, ModelError, listing, warn
from reidrt.footage import Cameras, PathLike, Segment, Start, Videos, open_cameras, summary_of
from reidrt.identity import KnownSource, LinkOptions
from reidrt.libraries import require_video_extra
from reidrt.model import ReIDModel
from reidrt.retrieval import as_number, opened
from reidrt.video.linking import Questions, link_timelines
from reidrt.video.observing import Finder, Observer
from reidrt.video.photos import PhotoReader
from reidrt.video.reading import Read, Spread, read_segments
from reidrt.video.result import PeopleResult
from reidrt.video.scene import SceneSource, read_scene
from reidrt.video.timeline import Timeline, join_segments

StageProgress: TypeAlias = Callable[[str, int, int], None]
"""Takes the stage ("Detecting" or "Linking"), how many frames are done, and their total."""

MIN_SECONDS = 0.5
_USUAL_SURE_SCORE = 0.5

_log = logging.getLogger(__name__)


def find_people(
    videos: Videos | Cameras,
    *,
    model: ReIDModel | str | os.PathLike[str] = zoo.RECOMMENDED,
    detector: PathLike | Finder | None = None,
    known: KnownSource | None = None,
    find: Any = None,
    exclude: KnownSource | None = None,
    scene: SceneSource | None = None,
    start: Start | Sequence[Start] | None = None,
    min_seconds: float | None = None,
    min_score: float | None = None,
    strictness: float = 1.0,
    frame_rate: float | None = None,
    progress: StageProgress | None = None,
    spread: Spread | None = None,
) -> PeopleResult:
    """Find the people in videos. What is observed is cached, so only new files are read in a later run.

    >>> for person in find_people(["door.mp4", "till.mp4"]).people:
    ...     print(person.id, person.seconds, person.visits)

    Args:
        videos: A video, a folder of one camera's segments, a list of either, or any of these by camera name.
        detector: What `open_detector` takes or gives, or any function from a BGR frame to rows of left, top, right,
            bottom and score. What a function finds is not cached.
        known, exclude: People to name, and to leave out. As `known` for `link`, and photos need not be cut.
        find: A photo of someone to look for, as a path or an image, or a list of them.
        scene: A scene file, or its content, with lines, zones and ignored parts.
        start: Each camera's clock time, such as "09:30" or a datetime. By default, what the files' names say.
        min_seconds: Whoever is in view for less is not counted. By default half a second.
        min_score: The score at which a box starts a track. By default the detector's own, and 0.5 for a function.
        strictness, frame_rate: As for `link`.
        progress: Is called now and then with the stage, the frames done, and their total.
        spread: For the command line's `--ray`. It is not part of the public API.
    """
    options = LinkOptions(MIN_SECONDS if min_seconds is None else min_seconds, strictness, frame_rate)
    if min_score is not None and not 0 < as_number("min_score", min_score) < 1:
        raise InputError(f"min_score must lie between 0 and 1, not {min_score:g}.")
    require_video_extra()
    footage = videos if isinstance(videos, Cameras) else open_cameras(videos, start, options.frame_rate)
    names = [camera.name for camera in footage.cameras]
    views = read_scene(scene, names)
    unused = [f"The scene's camera {name} is not in this run." for name in views if name not in names]
    footage = footage._replace(notes=footage.notes + unused)
    for line in [*(summary_of(camera, footage.clock) for camera in footage.cameras), *footage.notes]:
        _log.info("%s", line)
    report = progress or (lambda *_: None)
    with ExitStack() as stack:
        embedder = stack.enter_context(opened(model))
        finder = detector if callable(detector) else stack.enter_context(detector_beside(embedder, detector))
        sure_score = getattr(finder, "sure_score", _USUAL_SURE_SCORE)
        observer = Observer(finder, float(min_score or sure_score), options.frame_rate)
        # All that can be refused comes before the long work.
        photos = PhotoReader(embedder, partial(_sure_boxes, observer, sure_score))
        people = photos.read(known), photos.read(exclude), photos.read_each(find)
        asked = Questions(options, observer.min_score, views, *people)
        segments = [segment for camera in footage.cameras for segment in camera.segments]
        reads = read_segments(segments, observer, embedder, partial(report, "Detecting"), spread)
        losses = [loss for segment, read in zip(segments, reads, strict=True) for loss in _losses(segment, read)]
        timelines = _timelines(footage, reads, losses)
        total = sum(segment.frames for segment in segments)
        report("Linking", 0, total)
        result = link_timelines(embedder, timelines, footage, asked, losses)
        report("Linking", total, total)
    for problem in result.problems:
        warn(problem)
    return result


def detector_beside(model: ReIDModel, source: PathLike | None, classes: Sequence[str] | None = None) -> Detector:
    """Open a detector on the back end and device that were asked for a model, as far as it can follow."""
    asked = model.loaded.options
    choices = dict.fromkeys([(asked.backend, asked.device), (None, asked.device), (None, "auto")])
    *followed, _ = choices
    for backend, device in followed:
        with suppress(BackendUnavailableError, InputError, ModelError):
            return open_detector(source, backend=backend, device=device, threads=asked.threads, classes=classes)
    detector = open_detector(source, threads=asked.threads, classes=classes)
    if followed:
        _log.info("The detector runs on %s (%s).", detector.info.backend, detector.info.device)
    return detector


def _sure_boxes(observer: Observer, sure_score: float, picture: Pixels) -> Array:
    found = observer.detect(picture)
    return found[found[:, 4] >= sure_score, :4]


def _losses(segment: Segment, read: Read) -> Iterator[str]:
    if read.observations is None:
        fault = str(read.fault).replace(str(segment.path.absolute()), segment.title)
        yield f"{fault.replace(str(segment.path), segment.title)}. It is left out."
        return
    yield from (f"{segment.title} {loss}" for loss in read.observations.losses.tolist())
    if not read.is_whole:
        yield f"{segment.title} changed as it was read, since it is still growing. A later run reads the rest."
    if segment.streams > 1:
        yield (
            f"{segment.title} holds {segment.streams} video streams, of which only the first was read. "
            "Give each a file of its own, as `ffmpeg -i IN -map 0:v:1 -c copy OUT` does for the second."
        )


def _timelines(footage: Cameras, reads: list[Read], losses: Sequence[str]) -> list[Timeline]:
    """Join each camera's segments, and let go of them. A camera of which nothing could be read is left out."""
    timelines = []
    for camera in footage.cameras:
        own = reads[: len(camera.segments)]
        del reads[: len(camera.segments)]
        if any(read.observations for read in own):
            timelines.append(join_segments(camera, own))
            if any(part.quarter_turns for part in timelines[-1].parts):
                footage.notes.append(f"Camera {camera.name} lies on its side or head, and was turned upright.")
                _log.info("%s", footage.notes[-1])
    if not timelines:
        raise InputError(f"None of the footage could be read. {listing(losses, 3)} Check the files, and run it again.")
    return timelines
