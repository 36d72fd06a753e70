"""`reidrt match`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from reidrt.arrays import Embeddings, Mask
from reidrt.cli import options, outputs
from reidrt.cli.console import counting, print_message, show, show_json, table
from reidrt.datasets import images_at, is_image
from reidrt.errors import InputError, warn
from reidrt.model import ReIDModel
from reidrt.retrieval import Gallery

_STEP = 256


@options.with_model_options
def match(
    settings: dict[str, Any],
    model: options.Model,
    query: Annotated[Path, typer.Argument(help="A crop, or a folder of crops.")],
    gallery: Annotated[Path, typer.Argument(help="A folder of crops, or a saved gallery.")],
    top: Annotated[int, typer.Option("-k", "--top", min=1, help="How many matches a query.")] = 5,
    picture: Annotated[Path | None, typer.Option(metavar="PNG", help="Show each query beside its matches.")] = None,
    save_gallery: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the gallery for next time.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Rank a gallery's crops by their distance to each query."""
    is_resaving = save_gallery and save_gallery.absolute() == gallery.absolute() and not is_image(gallery.name)
    targets = [(picture, outputs.PICTURE), (None if is_resaving else save_gallery, outputs.GALLERY)]
    guard = outputs.Guard(targets, [model, query, gallery], overwrite=overwrite)
    query_root, queries = images_at(query)
    outputs.keep_as_private_as([query, gallery])
    saved = gallery.is_file() and not is_image(gallery.name)
    gallery_root, crops = (None, []) if saved else images_at(gallery)
    with ReIDModel(model, **settings) as embedder:
        known = Gallery.load(gallery, embedder) if saved else Gallery(embedder)
        if gallery_root:
            rows, valid = _embed(embedder, crops, "Gallery")
            known.add([path.relative_to(gallery_root).as_posix() for path in crops], rows, valid=valid)
        if not len(known):
            raise InputError(f"The gallery {gallery} is empty. Add somebody to it first.")
        rows, valid = _embed(embedder, queries, "Queries")
    if save_gallery:
        known.save(save_gallery if is_resaving else guard.checked(save_gallery))
        print_message(f"Saved the gallery as {save_gallery}")
    found = known.search(rows, k=min(top, len(known)), valid=valid)
    results: list[dict[str, Any]] = []
    for path, is_valid, labels, distances in zip(queries, valid.tolist(), found.labels, found.distances, strict=True):
        ranked = enumerate(zip(labels, distances.tolist(), strict=True), 1)
        matches = [{"rank": n, "label": label, "distance": far} for n, (label, far) in ranked if label is not None]
        results.append({"query": path.relative_to(query_root).as_posix(), "valid": is_valid, "matches": matches})
    if as_json:
        show_json({"model": embedder.info.source, "gallery": str(gallery), "results": results})
    else:
        show(table(["query", "match", "rank", "distance"], _lines(results), labels=2))
        show(
            f"Compared {int(valid.sum())} query crop(s) with {len(known)} in the gallery. Lower is more alike. "
            "`reidrt calibrate` finds the distance that means the same person."
        )
    if picture:
        from reidrt.cli import plots

        readable = [result for result in results if result["valid"]]
        plots.save_matches(guard.checked(picture), readable, query_root, gallery_root)


def _embed(model: ReIDModel, paths: list[Path], what: str) -> tuple[Embeddings, Mask]:
    rows = np.empty((len(paths), model.embedding_dim), np.float32)
    valid = np.ones(len(paths), bool)
    with counting(what) as progress:
        for start in range(0, len(paths), _STEP):
            if start:
                progress(start, len(paths))
            rows[start : start + _STEP], problems = model.embed_files(paths[start : start + _STEP])
            for index, problem in problems.items():
                warn(f"{problem}. It is left out.")
                valid[start + index] = False
        if len(paths) > _STEP:
            progress(len(paths), len(paths))
    if not valid.any():
        raise InputError(f"{what}: no image could be read. Check the files.")
    return rows, valid


def _lines(results: list[dict[str, Any]]) -> list[list[str]]:
    lines = []
    for result in results:
        cells = [[str(found["label"]), str(found["rank"]), f"{found['distance']:.3f}"] for found in result["matches"]]
        for number, rest in enumerate(cells or [["(unreadable)", "", ""]]):
            lines.append(["" if number else result["query"], *rest])
    return lines
