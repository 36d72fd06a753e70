"""`reidrt people`."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options
from reidrt.cli.console import counting, counting_stages, print_message, show, show_json, table
from reidrt.cli.result_folder import ResultFolder
from reidrt.identity.options import DEFAULT_MIN_SECONDS
from reidrt.identity.people import Person
from reidrt.model import ReIDModel
from reidrt.video import PeopleResult, find_people
from reidrt.video.cameras import named_paths
from reidrt.video.drawing import draw_video
from reidrt.video.extra import require_extra
from reidrt.video.portraits import portraits
from reidrt.video.report import write_report
from reidrt.video.search import Search
from reidrt.video.summaries import span_of
from reidrt.video.tables import write_rows, write_visits
from reidrt.zoo import RECOMMENDED

_REPORT = "report.html"
_VISITS = "visits.csv"
_GALLERY = "people.npz"
_ROWS = "{}.people.txt"
_DRAWN = "{}.people.mp4"
_MAX_LISTED = 20
_MAX_CANDIDATES = 3
_MAX_VISITS = 3


@options.with_model_options
def people(
    settings: dict[str, Any],
    videos: Annotated[list[Path], typer.Argument(metavar="VIDEO...", help="A video, or one for each camera.")],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder for the report and the tables.")],
    find: Annotated[list[Path] | None, typer.Option(metavar="PHOTO", help="Look for the person in a photo.")] = None,
    known: options.Known = None,
    start: Annotated[
        list[str] | None, typer.Option(metavar="TIME", help="Each video's clock time: 09:30, or '2026-03-01 09:30'.")
    ] = None,
    draw: Annotated[bool, typer.Option("--draw", help="Write each video with its people's boxes and ids.")] = False,
    strictness: options.Strictness = 1.0,
    min_seconds: options.MinSeconds = DEFAULT_MIN_SECONDS,
    model: Annotated[str, typer.Option(metavar="M", help="The ReID model: a file or a zoo name.")] = RECOMMENDED,
    detector: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Ultralytics' ONNX export, or an IR like the default, person-detection-0200."
        ),
    ] = None,
    frame_rate: options.FrameRate = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the people in videos, and write a report of who was seen when and where.

    A run that is stopped goes on where it was when it is started again.
    """
    require_extra()
    folder = ResultFolder(out)
    patterns = [_ROWS, _DRAWN] if draw else [_ROWS]
    names = [
        _REPORT,
        _VISITS,
        _GALLERY,
        *(pattern.format(name) for name in named_paths(videos) for pattern in patterns),
    ]
    folder.check(names, [model, detector, known, *videos, *(find or ())], overwrite=overwrite)
    with ReIDModel(model, **settings) as embedder, counting_stages("frames") as progress:
        result = find_people(
            videos,
            model=embedder,
            detector=detector,
            known=known,
            find=find,
            start=start,
            min_seconds=min_seconds,
            strictness=strictness,
            frame_rate=frame_rate,
            progress=progress,
        )
    paths = _write(result, folder, draw=draw)
    if as_json:
        searches = [_search_as_json(search) for search in result.searches]
        persons = list(map(asdict, result.people))
        summary = {"people": len(persons), "paths": list(map(str, paths)), "problems": result.problems}
        show_json({**summary, "persons": persons, "searches": searches})
    else:
        _show_people(result)
        for search in result.searches:
            _show_search(search, result)
        show(f"Open {out / _REPORT} in a browser. Beside it are {', '.join(path.name for path in paths[1:])}.")
    if result.people:
        print_message(f"{out} holds pictures and embeddings of people. Share and keep it as you would the videos.")


def _write(result: PeopleResult, folder: ResultFolder, *, draw: bool) -> list[Path]:
    with counting("Choosing pictures", "pictures") as progress:
        pictures = portraits(result, progress)
    paths = [
        folder.write(_REPORT, partial(write_report, result, pictures)),
        folder.write(_VISITS, partial(write_visits, result)),
        folder.write(_GALLERY, result.gallery.save),
        *(folder.write(_ROWS.format(name), partial(write_rows, rows)) for name, rows in result.tracks.items()),
    ]
    for camera in result.cameras:
        drawn = _DRAWN.format(camera.name)
        if draw:
            with counting(f"Drawing {camera.name}", "frames") as progress:
                paths.append(folder.write(drawn, partial(draw_video, result, camera, progress=progress)))
        elif (folder.path / drawn).exists():
            print_message(
                f"{folder.path / drawn} is from an earlier run, and its ids may differ. --draw draws it again."
            )
    return paths


def _show_people(result: PeopleResult) -> None:
    """Show the count, and then those who stayed longest."""
    count = len(result.people)
    if not count:
        show(
            "Found nobody. Whoever is in view for less than --min-seconds is left out. "
            "Very small people, and those seen from straight above, need another --detector."
        )
        return
    on_several = sum(len(person.sightings) > 1 for person in result.people)
    shared = f", of whom {on_several} on more than one camera" if len(result.cameras) > 1 else ""
    show(f"Found {count} {'person' if count == 1 else 'people'}{shared}.")
    longest = sorted(result.people, key=lambda person: -(person.seconds or 0))[:_MAX_LISTED]
    wanted = {person.id for person in longest}
    lines = [
        [
            _title(person),
            ", ".join(sighting.camera for sighting in person.sightings),
            result.clock.text(span_of(person.visits[0])[0]),
            f"{person.seconds:.1f}",
            str(len(person.visits)),
        ]
        for person in result.people
        if person.id in wanted or person.name
    ]
    show(table(["person", "cameras", "first seen", "seconds", "visits"], lines, labels=3))
    if len(lines) < count:
        show(f"These are the {_MAX_LISTED} who were longest in view. The report lists everyone.")


def _show_search(search: Search, result: PeopleResult) -> None:
    if search.match:
        show(f"{search.photo} probably shows person {_title(search.match)}.")
    else:
        show(f"Nobody matches {search.photo} clearly. That person may not be in the videos.")
    for rank, (person, evidence) in enumerate(search.candidates[:_MAX_CANDIDATES], 1):
        visits = [
            f"{visit.camera} {' to '.join(map(result.clock.text, span_of(visit)))}"
            for visit in person.visits[:_MAX_VISITS]
        ]
        more = f" and {len(person.visits) - _MAX_VISITS} more" if len(person.visits) > _MAX_VISITS else ""
        show(
            f"  {rank}. Person {_title(person)}, {'alike' if evidence > 0 else 'not alike'}: {', '.join(visits)}{more}"
        )


def _search_as_json(search: Search) -> dict[str, object]:
    candidates = [{"person": person.id, "evidence": evidence} for person, evidence in search.candidates]
    return {"photo": search.photo, "match": search.match.id if search.match else None, "candidates": candidates}


def _title(person: Person) -> str:
    return f"{person.id} ({person.name})" if person.name else str(person.id)
