"""`reidrt link`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from reidrt.cli import options, outputs
from reidrt.cli.console import counting, show, show_json, table
from reidrt.errors import InputError
from reidrt.files import atomic_file, writing
from reidrt.identity import LinkResult
from reidrt.identity.known import read_known
from reidrt.identity.linking import link_sources
from reidrt.identity.options import DEFAULT_MIN_SECONDS, LinkOptions
from reidrt.identity.recording import open_source
from reidrt.model import ReIDModel
from reidrt.tables import TableOptions, write_with_ids

_MAX_LISTED = 20


@options.with_model_options
def link(
    settings: dict[str, Any],
    model: options.Model,
    footage: Annotated[list[Path], typer.Argument(help="A video or a folder of frames, or one for each camera.")],
    tracks: Annotated[list[Path], typer.Option(metavar="FILE", help="A tracker's MOTChallenge results, for each.")],
    out: Annotated[list[Path], typer.Option("-o", "--out", metavar="FILE", help="The same rows, with people's ids.")],
    min_seconds: options.MinSeconds = DEFAULT_MIN_SECONDS,
    strictness: options.Strictness = 1.0,
    known: options.Known = None,
    save_gallery: Annotated[Path | None, typer.Option(metavar="FILE", help="Save one embedding per person.")] = None,
    frame_rate: options.FrameRate = None,
    max_gap: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Whoever is away for more than N frames is someone new.")
    ] = None,
    sheets: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw a sheet of pictures per person.")] = None,
    box_format: options.BoxFormat = None,
    first_frame: options.FirstFrame = None,
    count_frames: options.CountFrames = False,
    person_class: Annotated[str | None, typer.Option(metavar="CLASS", help="The people's class, or 'all'.")] = None,
    track_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column that holds the track, where several could.")
    ] = None,
    fit_check: Annotated[bool, typer.Option(help="Refuse tracks that do not follow what moves in the footage.")] = True,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn a tracker's ids into one id per person.

    For several cameras, give each one's footage, --tracks and -o in the same order.
    """
    if not len(footage) == len(tracks) == len(out):
        raise InputError(f"There are {len(footage)} cameras. Give --tracks and -o once for each, in the same order.")
    link_options = LinkOptions(min_seconds, strictness, frame_rate)
    targets = [*((path, outputs.TRACKS) for path in out), (save_gallery, outputs.GALLERY)]
    guard = outputs.Guard(targets, [model, known, *footage, *tracks], overwrite=overwrite)
    if sheets:
        outputs.check_sheet_folder(sheets, footage)
    reading = TableOptions(box_format, first_frame, count_frames, person_class, fit_check, track_column)
    names = [str(path) for path in footage] if len(set(footage)) == len(footage) else range(1, len(footage) + 1)
    sources = {name: open_source(pair, reading) for name, *pair in zip(names, footage, tracks, strict=True)}
    with ReIDModel(model, **settings) as embedder, counting("Linking", "boxes") as progress:
        result = link_sources(embedder, sources, link_options, read_known(embedder, known), max_gap, progress)
    outputs.keep_as_private_as(footage)
    for name, target in zip(names, out, strict=True):
        with writing(target), atomic_file(guard.checked(target)) as file:
            write_with_ids(sources[name].tracks, result.ids[name], file)
    if save_gallery:
        result.gallery.save(guard.checked(save_gallery))
    if sheets:
        from reidrt.cli.sheets import save_sheets

        save_sheets(sheets, sources, result)
    if as_json:
        counts: dict[str, object] = {"people": len(result.people), "boxes": result.boxes, "embedded": result.embedded}
        counts |= {"first_frames": [source.tracks.first_frame for source in sources.values()]}
        show_json(counts | {"paths": list(map(str, out)), "persons": list(map(asdict, result.people))})
    else:
        track_count = sum(len(set(source.tracks.ids.tolist()) - {-1}) for source in sources.values())
        _show_people(result, track_count, min_seconds)
        if others := sum(source.tracks.others for source in sources.values()):
            show(f"{others} rows are of other classes or marked to be ignored. Their id is now -1.")
        options.show_first_frame(source.tracks for source in sources.values())
        written = ", ".join(str(path) for path in [*out, save_gallery] if path)
        show(f"It embedded {result.embedded} of {result.boxes} boxes, and wrote {written}.")


def _show_people(result: LinkResult, track_count: int, min_seconds: float) -> None:
    """Show the count, and then those who stayed longest."""
    people = result.people
    strays = max((int(ids.max(initial=0)) for ids in result.ids.values()), default=0) - len(people)
    show(f"{track_count} tracks became {len(people)} {'person' if len(people) == 1 else 'people'}.")
    listed = sorted(people, key=lambda person: (-(person.seconds or 0), -person.frames))
    listed = [person for rank, person in enumerate(listed) if rank < _MAX_LISTED or person.name is not None]
    labels = {
        "person": [str(person.id) for person in listed],
        "name": [person.name or "" for person in listed],
        "cameras": [", ".join(str(seen.camera) for seen in one.sightings if len(result.ids) > 1) for one in listed],
    }
    numbers = {
        "seconds": ["" if person.seconds is None else f"{person.seconds:.1f}" for person in listed],
        "frames": [str(person.frames) for person in listed],
        "visits": [str(len(person.visits)) for person in listed],
        "first frame": [str(person.first_frame) for person in listed],
        "last frame": [str(person.last_frame) for person in listed],
    }
    columns = {header: cells for header, cells in (labels | numbers).items() if any(cells)}
    if listed:
        show(table(list(columns), zip(*columns.values(), strict=True), labels=len(columns.keys() & labels.keys())))
    if len(listed) < len(people):
        show(f"These are the {_MAX_LISTED} who were longest in view. --json lists everyone.")
    if strays:
        show(f"Not counted: {strays} stray id(s), in view for under {min_seconds:g} s or never seen clearly.")
    if any(person.seconds is None for person in people):
        show("The footage has no times, so 25 frames per second were assumed. --frame-rate gives the true rate.")
