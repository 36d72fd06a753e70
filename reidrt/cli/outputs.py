"""The rule for all commands' outputs, which is checked before any work.

An output never replaces an input. Unless told to, it replaces only a file of its own kind, and never a gallery.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reidrt.bulk import is_embeddings_file
from reidrt.errors import InputError
from reidrt.files import HashedFiles, check_spares, writing
from reidrt.loading import kind_of, locate
from reidrt.retrieval import npz
from reidrt.retrieval.gallery.file import FORMAT as GALLERY_FORMAT
from reidrt.tables import is_tracks_file

PICTURE_MAKER = "reidrt"
"""What our pictures name as their software."""


class Kind(NamedTuple):
    """What a command writes. `is_own` tells whether a file is an earlier one, which may be replaced."""

    name: str
    is_own: Callable[[Path], bool]
    suffix: str = ""
    makes_folder: bool = False


def is_own_picture(path: Path) -> bool:
    from PIL import Image

    with suppress(Exception), Image.open(path, formats=["PNG"]) as image:  # Its parsers share no narrower base class.
        return image.info.get("Software") == PICTURE_MAKER
    return False


EMBEDDINGS = Kind("an embeddings file", is_embeddings_file, makes_folder=True)
GALLERY = Kind("a gallery", lambda _: False)
PICTURE = Kind("a picture that reidrt drew", is_own_picture, suffix=".png")
TRACKS = Kind("a table of tracks", is_tracks_file)


def check_outputs(
    outputs: Iterable[tuple[Path | None, Kind]], inputs: Iterable[Path | str | None], *, overwrite: bool
) -> None:
    """Refuse an output that cannot be written, or that would destroy an input, another output or another's file."""
    files = [Path(path) for path in inputs if path]
    files += [file for path in files if kind_of(path.name) or os.path.isdir(path) for file in _model_files(path)]  # noqa: PTH112
    taken = set()
    for output, kind in outputs:
        if output is None:
            continue
        if not output.name.lower().endswith(kind.suffix):
            raise InputError(f"Cannot save the picture as {output}. Give a file name that ends in {kind.suffix}.")
        check_spares(output, files)
        with writing(output):
            _check_writable(output, makes_folder=kind.makes_folder)
            if not overwrite and output.is_file() and output.stat().st_size and not kind.is_own(output):
                other = "another file" if kind is GALLERY else f"not {kind.name}"
                what = "a gallery" if npz.format_of(output) == GALLERY_FORMAT else other
                raise InputError(f"{output} exists, and is {what}. Choose another name, or pass --overwrite.")
        if (real := os.path.realpath(output)) in taken:
            raise InputError(f"{output} is named for two outputs. Give each a file of its own.")
        taken.add(real)


def check_sheet_folder(folder: Path, footage: Iterable[Path]) -> None:
    if any(Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(path)) for path in footage):
        raise InputError(f"The sheets in {folder} would lie among the frames. Choose another folder.")
    with writing(folder):
        if folder.is_file():
            raise InputError(f"{folder} is a file. Name a folder for the sheets.")
        _check_writable(folder / "person_0001.png", makes_folder=True)


def _check_writable(output: Path, *, makes_folder: bool) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. Name a file to write.")
    if output.exists() and not os.access(output, os.W_OK):
        raise InputError(f"{output} is read-only. Choose another name, or change its permissions.")
    if output.exists() and not output.is_file():  # A pipe or a device is written in place.
        return
    folder = (Path(os.path.realpath(output)) if output.is_symlink() else output).parent
    while makes_folder and not folder.exists() and folder != folder.parent:
        folder = folder.parent
    if not folder.is_dir():
        raise InputError(f"Cannot write {output}: the folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {output}: the folder {folder} is read-only. Choose another place.")


def _model_files(path: Path) -> list[Path]:
    """List a local model's files. Whatever is wrong with it shows when it is loaded."""
    with suppress(Exception):
        located = locate(path)
        is_checkpoint = located.kind == "checkpoint"
        side_files = () if is_checkpoint else located.format.side_files(HashedFiles.of(located.name, located.path))
        return [located.path, *(located.path.parent / name for name in side_files)]
    return []
