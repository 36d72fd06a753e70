"""`reidrt people`."""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options, outputs
from reidrt.cli.console import counting, counting_stages, print_message, show, show_json, table
from reidrt.cli.ray_session import cluster_at
from reidrt.errors import InputError, listing
from reidrt.footage import DRAWN_SUFFIX, open_cameras
from reidrt.identity import LinkOptions, Person
from reidrt.libraries import require_video_extra
from reidrt.model import ReIDModel
from reidrt.video import PeopleResult, find_people
from reidrt.video.api import MIN_SECONDS, detector_beside
from reidrt.video.drawing import draw_video
from reidrt.video.photos import Search
from reidrt.video.pictures import take_pictures
from reidrt.video.report import write_report
from reidrt.video.summaries import span_of
from reidrt.video.tables import write_crossings, write_rows, write_stays, write_visits
from reidrt.video.trust import NOT_A_COUNT
from reidrt.zoo import DEFAULT_DETECTOR, RECOMMENDED

_REPORT = "report.html"
_VISITS = "visits.csv"
_GALLERY = "people.npz"
_SCENE_TABLES = {"crossings.csv": write_crossings, "zones.csv": write_stays}
_ROWS_SUFFIX = ".people.txt"
_MAX_LISTED = 20
_MAX_CANDIDATES = 3
_MAX_VISITS = 3


@options.with_model_options
def people(
    settings: dict[str, Any],
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO_OR_FOLDER...", help="A video or folder per camera.")],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder for the report and the tables.")],
    scene: Annotated[Path | None, typer.Option(metavar="FILE", help="Lines and zones, saved from the report.")] = None,
    find: Annotated[list[Path] | None, typer.Option(metavar="PHOTO", help="Look for the person in a photo.")] = None,
    known: options.Known = None,
    exclude: Annotated[Path | None, typer.Option(metavar="DIR", help="People to leave out, as for --known.")] = None,
    start: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="Each camera's clock time: 09:30, or '2026-03-01 09:30'.")
    ] = None,
    draw: Annotated[bool, typer.Option("--draw", help="Write each camera's video with boxes and ids.")] = False,
    strictness: options.Strictness = 1.0,
    min_seconds: options.MinSeconds = MIN_SECONDS,
    min_score: Annotated[
        float | None, typer.Option(metavar="X", help="The score at which a box starts a track. By default 0.4.")
    ] = None,
    model: Annotated[str, typer.Option(metavar="M", help="The ReID model: a file or a zoo name.")] = RECOMMENDED,
    detector: Annotated[
        str, typer.Option(metavar="D", help="A zoo name, such an IR, or Ultralytics' ONNX export.")
    ] = DEFAULT_DETECTOR,
    person_class: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A detector's people class.")] = None,
    frame_rate: options.FrameRate = None,
    ray: options.Ray = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the people in videos, and write a report of who was seen when and where.

    A later run reads only the files that are new, and one that was stopped goes on where it was.
    """
    require_video_extra()
    footage = open_cameras(videos, start, LinkOptions(frame_rate=frame_rate).frame_rate)
    files = [segment.path for camera in footage.cameras for segment in camera.segments]
    suffixes = [_ROWS_SUFFIX, DRAWN_SUFFIX] if draw else [_ROWS_SUFFIX]
    names = [_REPORT, _VISITS, _GALLERY, *(_SCENE_TABLES if scene else ())]
    names += [camera.name + suffix for camera in footage.cameras for suffix in suffixes]
    inputs = [model, detector, known, exclude, scene, *files, *(find or ())]
    folder = outputs.ResultFolder(out, names, inputs, overwrite=overwrite)
    with ExitStack() as stack:
        cluster = stack.enter_context(cluster_at(ray, model, settings)) if ray else None
        embedder = stack.enter_context(ReIDModel(model, **(cluster.settings if cluster else settings)))
        if not as_json:  # The summary says it.
            warnings.filterwarnings("ignore", NOT_A_COUNT)
        result = find_people(
            footage,
            model=embedder,
            detector=stack.enter_context(detector_beside(embedder, detector, person_class)),
            known=known,
            find=find,
            exclude=exclude,
            scene=scene,
            min_seconds=min_seconds,
            min_score=min_score,
            strictness=strictness,
            frame_rate=frame_rate,
            progress=stack.enter_context(counting_stages("frames")),
            spread=cluster.map if cluster else None,
        )
    outputs.keep_as_private_as(files)
    paths, refusals = _write(result, folder, draw=draw)
    if as_json:
        show_json(_as_json(result, paths))
    else:
        _show_people(result)
        _show_scene(result)
        for search in result.searches:
            _show_search(search, result)
        if exclude:
            show(f"Left out {result.excluded} who match the photos in {exclude}.")
        if result.unmatched:
            show(f"Nobody matches: {listing(result.unmatched, 50)}.")
        if not refusals:
            show(f"Open {out / _REPORT} in a browser. Beside it are {listing((path.name for path in paths[1:]), 12)}.")
    if result.people:
        print_message(f"{out} holds pictures and embeddings of people. Share and keep it as you would the videos.")
    if refusals:
        raise refusals[0]


def _write(result: PeopleResult, folder: outputs.ResultFolder, *, draw: bool) -> tuple[list[Path], list[InputError]]:
    """Write the results. One that cannot be written does not keep the others from it."""
    with counting("Choosing pictures", "parts") as progress:
        pictures = take_pictures(result, progress)
    writers: dict[str, Callable[[Path], None]] = {
        _REPORT: partial(write_report, result, pictures),
        _VISITS: partial(write_visits, result),
        _GALLERY: result.gallery.save,
        **{name: partial(write, result) for name, write in _SCENE_TABLES.items() if result.scene},
        **{name + _ROWS_SUFFIX: partial(write_rows, rows) for name, rows in result.tracks.items()},
    }
    paths = []
    refusals = []
    with counting("Drawing", "frames") as progress:
        for camera in result.cameras if draw else ():
            writers[camera.name + DRAWN_SUFFIX] = partial(draw_video, result, camera, progress=progress)
        folder.remove_others([*_SCENE_TABLES, f"*{_ROWS_SUFFIX}", f"*{DRAWN_SUFFIX}"], writers)
        for name, write in writers.items():
            try:
                paths.append(folder.write(name, write))
            except InputError as error:
                refusals.append(error)
    return paths, refusals


def _as_json(result: PeopleResult, paths: list[Path]) -> dict[str, object]:
    return {
        "people": len(result.people),
        "is_count": not result.doubts,
        "paths": list(map(str, paths)),
        **{name: getattr(result, name) for name in ("problems", "notes", "excluded", "unmatched")},
        "persons": list(map(asdict, result.people)),
        "searches": list(map(_search_as_json, result.searches)),
        "crossings": [crossing._asdict() for crossing in result.crossings],
        "stays": [stay._asdict() for stay in result.stays],
    }


def _show_people(result: PeopleResult) -> None:
    """Show the count, and then those who stayed longest."""
    count = len(result.people)
    on_several = sum(len(person.sightings) > 1 for person in result.people)
    shared = f", of whom {on_several} on more than one camera" if len(result.cameras) > 1 else ""
    if count:
        show(f"{'Listed' if result.doubts else 'Found'} {count} {'person' if count == 1 else 'people'}{shared}.")
    else:
        show("Found nobody. The report shows a few frames, to check by eye.")
    for doubt in result.doubts:
        show(doubt)
    longest = sorted(result.people, key=lambda person: -(person.seconds or 0))[:_MAX_LISTED]
    wanted = {person.id for person in longest}
    lines = []
    for person in (person for person in result.people if person.id in wanted or person.name):
        cameras = ", ".join(sighting.camera for sighting in person.sightings)
        first_seen = result.clock.text(span_of(person.visits[0])[0])
        lines.append([_title(person), cameras, first_seen, f"{person.seconds:.1f}", str(len(person.visits))])
    if lines:
        show(table(["person", "cameras", "first seen", "seconds", "visits"], lines, labels=3))
    if len(lines) < count:
        show(f"These are the {_MAX_LISTED} who were longest in view. The report lists everyone.")


def _show_scene(result: PeopleResult) -> None:
    for camera in (camera.name for camera in result.cameras if camera.name in result.scene):
        for line in result.scene[camera].lines:
            own = [one for one in result.crossings if (one.camera, one.line) == (camera, line)]
            inward = sum(one.direction == "in" for one in own)
            people = len({one.person for one in own})
            show(f"Line {line} on {camera}: {inward} in and {len(own) - inward} out, by {people} different people.")
        for zone in result.scene[camera].zones:
            stays = [one for one in result.stays if (one.camera, one.zone) == (camera, zone)]
            seconds = sum(stay.end - stay.start for stay in stays)
            show(f"Zone {zone} on {camera}: {len({stay.person for stay in stays})} stayed, for {seconds:.0f} s in all.")


def _show_search(search: Search, result: PeopleResult) -> None:
    if search.match:
        show(f"{search.photo} probably shows person {_title(search.match)}.")
    else:
        show(f"Nobody matches {search.photo} clearly. That person may not be in the videos.")
    for rank, (person, evidence) in enumerate(search.candidates[:_MAX_CANDIDATES], 1):
        shown = person.visits[:_MAX_VISITS]
        visits = [f"{visit.camera} {' to '.join(map(result.clock.text, span_of(visit)))}" for visit in shown]
        more = f" and {len(person.visits) - _MAX_VISITS} more" if len(person.visits) > _MAX_VISITS else ""
        likeness = "alike" if evidence > 0 else "not alike"
        show(f"  {rank}. Person {_title(person)}, {likeness}: {', '.join(visits)}{more}")


def _search_as_json(search: Search) -> dict[str, object]:
    candidates = [{"person": person.id, "evidence": evidence} for person, evidence in search.candidates]
    return {"photo": search.photo, "match": search.match.id if search.match else None, "candidates": candidates}


def _title(person: Person) -> str:
    return f"{person.id} ({person.name})" if person.name else str(person.id)
