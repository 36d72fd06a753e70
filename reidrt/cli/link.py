"""`reidrt link`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options
from reidrt.cli.console import counting, show, show_json, table
from reidrt.datasets import Reading, write_with_ids
from reidrt.errors import InputError
from reidrt.files import atomic_file, writing
from reidrt.model import ReIDModel
from reidrt.tracking import LinkResult
from reidrt.tracking.linking import link_sources, open_source

_MAX_LISTED = 50


@options.with_model_options
def link(
    settings: dict[str, Any],
    model: options.Model,
    footage: Annotated[list[Path], typer.Argument(help="A video or a folder of frames, or one for each camera.")],
    tracks: Annotated[list[Path], typer.Option(metavar="FILE", help="A tracker's MOTChallenge results, for each.")],
    out: Annotated[list[Path], typer.Option("-o", "--out", metavar="FILE", help="The same rows, with people's ids.")],
    max_gap: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Whoever is away for more than N frames is someone new.")
    ] = None,
    sheets: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw a sheet of pictures for each person.")
    ] = None,
    box_format: options.BoxFormat = None,
    first_frame: options.FirstFrame = None,
    count_frames: options.CountFrames = False,
    as_json: options.Json = False,
) -> None:
    """Turn a tracker's ids into one id a person.

    For several cameras, give each one's footage, --tracks and -o in the same order.
    """
    if not len(footage) == len(tracks) == len(out):
        raise InputError(f"There are {len(footage)} cameras. Give --tracks and -o once for each, in the same order.")
    options.check_outputs(out, [model, *footage, *tracks])
    if sheets:
        options.check_sheet_folder(sheets, footage)
    reading = Reading(box_format, first_frame, count_frames)
    names = [str(path) for path in footage] if len(set(footage)) == len(footage) else range(1, len(footage) + 1)
    sources = {name: open_source(pair, reading) for name, *pair in zip(names, footage, tracks, strict=True)}
    with ReIDModel(model, **settings) as embedder, counting("Embedding") as progress:
        result = link_sources(embedder, sources, max_gap, progress)
    for name, source, target in zip(names, tracks, out, strict=True):
        with writing(target), atomic_file(target) as file:
            write_with_ids(source, reading, result.ids[name], file)
    if sheets:
        from reidrt.cli.pictures.sheets import save_sheets

        save_sheets(sheets, sources, result)
    if as_json:
        counts = {"people": len(result.people), "boxes": result.boxes, "embedded": result.embedded}
        show_json(counts | {"paths": list(map(str, out)), "persons": list(map(asdict, result.people))})
    else:
        _show(result, sum(len(set(source.tracks.ids.tolist()) - {-1}) for source in sources.values()), out)


def _show(result: LinkResult, tracks: int, out: list[Path]) -> None:
    longest = sorted(result.people, key=lambda person: -person.frames)[:_MAX_LISTED]
    rows = [
        [
            str(person.id),
            *([str(seen.camera)] if len(out) > 1 else []),
            *map(str, (seen.first_frame, seen.last_frame, seen.frames)),
            "" if seen.seconds is None else f"{seen.seconds:.1f}",
        ]
        for person in sorted(longest, key=lambda person: person.id)
        for seen in person.sightings
    ]
    headers = [
        "person",
        *(["camera"] if len(out) > 1 else []),
        "first frame",
        "last frame",
        "frames in view",
        "seconds",
    ]
    if rows:
        show(table(headers, rows, labels=len(headers) - 4))
    if len(longest) < len(result.people):
        show(f"These are the {len(longest)} who were longest in view. --json lists everyone.")
    lasting = sum((person.seconds or 0) >= 1 for person in result.people)
    show(
        f"{tracks} tracks became {len(result.people)} people"
        + (f", of whom {lasting} are in view for a second or more" if lasting else "")
        + f". It embedded {result.embedded} of {result.boxes} boxes, and wrote {', '.join(map(str, out))}."
    )
