"""`reidrt demo`: distances between people, as a table and a picture."""

from collections import defaultdict
from dataclasses import asdict
from itertools import combinations, product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from rich.text import Text

from reidrt.arrays import Embeddings, Pixels
from reidrt.cli import options, outputs
from reidrt.cli.console import print_message, show, show_json, table
from reidrt.datasets import find_images, person_in
from reidrt.errors import InputError
from reidrt.images import figures, read_image
from reidrt.model import ReIDModel
from reidrt.retrieval import distances
from reidrt.zoo import ZOO, HubFile

_MAX_CROPS = 12  # More would not fit a terminal, or stay legible in the picture.
_NOT_REID = "This is a general-purpose ImageNet model, not a re-identification model."


class _Sample(NamedTuple):
    label: str
    person: str | None
    rgb: Pixels


@options.with_model_options
def demo(
    settings: dict[str, Any],
    model: Annotated[str | None, typer.Argument(help="A model file, zoo name or hf:// address.")] = None,
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Person crops, one subfolder per person. Default: drawn figures.")
    ] = None,
    picture: Annotated[Path, typer.Option(metavar="PNG", help="Where to save the picture.")] = Path("reidrt-demo.png"),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Show the distances between pictures of the same person and of different people."""
    from reidrt.cli import plots

    guard = outputs.Guard([(picture, outputs.PICTURE)], [model, images], overwrite=overwrite)
    samples = _drawn() if images is None else _from_folder(images)
    subject = "drawn figures (not photographs)" if images is None else f"the crops in {images}"
    with ReIDModel(model or options.default_model(), **settings) as embedder:
        rows = embedder.embed([sample.rgb for sample in samples], color="rgb")
    info = embedder.info
    matrix = distances(rows, rows)
    same, different = _pairs(samples, matrix)
    summary = [_summary("Same person", same), _summary("Different people", different)]
    title = f"Cosine distance between {subject}"
    labels, people, crops = zip(*samples, strict=True)
    listed = ZOO.get(info.source)
    caveat = _NOT_REID if isinstance(listed, HubFile) and listed.is_general_purpose else ""
    notes = [Path(info.source).name, *filter(None, summary)]
    plots.save_distances(guard.checked(picture), matrix, crops, people, title, notes, caveat)

    if as_json:
        fields: dict[str, object] = {"model": asdict(info), "drawn": images is None, "labels": labels, "people": people}
        fields |= {"distances": matrix.tolist(), "picture": str(picture)}
        for name, pairs in ("same_person_mean", same), ("different_people_mean", different):
            fields[name] = float(np.mean(pairs)) if pairs else None
        show_json(fields)
    else:
        show(f"{info.source}: {info.backend}, {info.device}, {info.precision}, preprocessing {info.preprocess}")
        show(title + (". * marks the same person." if same else "."))
        show(table(["", *(f"{n} " for n in range(1, len(samples) + 1))], _cells(samples, matrix)))
        for line in filter(None, summary):
            show(line)
        show(" ".join(filter(None, [_verdict(same, different), caveat])))
        show(_next_step(is_reid=not caveat, has_own_crops=images is not None))
    if not same:
        print_message("No two images are known to show one person. To compare, put each person's crops in a subfolder.")


def _drawn() -> list[_Sample]:
    views = product(enumerate(figures.NAMES[:4]), range(2))
    return [_Sample(f"{name}, view {view + 1}", name, figures.draw(n, view).pixels) for (n, name), view in views]


def _from_folder(folder: Path) -> list[_Sample]:
    paths = find_images(folder)
    if len(paths) < 2:
        raise InputError(f"{folder} holds one image, and a distance needs two. Add more crops.")
    groups: dict[str | None, list[Path]] = defaultdict(list)
    for path in paths:
        groups[person_in(path, folder)].append(path)
    each = len(paths) if len(paths) <= _MAX_CROPS else max(3, _MAX_CROPS // len(groups))
    known_first = sorted(groups.items(), key=lambda group: group[0] is None)
    chosen = [(person, path) for person, group in known_first for path in group[:each]][:_MAX_CROPS]
    if len(chosen) < len(paths):
        print_message(f"Showing {len(chosen)} of the {len(paths)} images.")
    return [_Sample(str(path.relative_to(folder)), person, read_image(path)[:, :, ::-1]) for person, path in chosen]


def _pairs(samples: list[_Sample], matrix: Embeddings) -> tuple[list[float], list[float]]:
    same: list[float] = []
    different: list[float] = []
    for (row, first), (column, second) in combinations(enumerate(samples), 2):
        if first.person and second.person:
            (same if first.person == second.person else different).append(float(matrix[row, column]))
    return same, different


def _summary(title: str, values: list[float]) -> str:
    return f"{title}: mean {np.mean(values):.2f}, from {min(values):.2f} to {max(values):.2f}" if values else ""


def _verdict(same: list[float], different: list[float]) -> str:
    if not same or not different:
        return "The model runs. Judging it takes pairs of the same person, and of different people."
    if max(same) < min(different):
        return "It tells these people apart: each pair of the same person is closer than any pair of different people."
    confused = sum(distance <= max(same) for distance in different)
    return (
        f"It confuses some: {confused} of the {len(different)} pairs of different people are as close as a pair of "
        "the same person."
    )


def _next_step(*, is_reid: bool, has_own_crops: bool) -> str:
    if not is_reid:
        return "Next, try a re-identification model: reidrt demo MODEL. docs/models.md lists the weights that load."
    if has_own_crops:
        return "Next, `reidrt calibrate` finds the distance that means the same person."
    return "Next, try your own crops with --images DIR, or follow docs/tutorial.md from a video to its people."


def _cells(samples: list[_Sample], matrix: Embeddings) -> list[list[str | Text]]:
    def cell(row: int, column: int) -> str | Text:
        if row == column:
            return "- "
        same = samples[row].person and samples[row].person == samples[column].person
        return Text(f"{matrix[row, column]:.2f}*", "bold green") if same else f"{matrix[row, column]:.2f} "

    rows = range(len(samples))
    return [[f"{row + 1:>2} {samples[row].label}", *(cell(row, column) for column in rows)] for row in rows]
