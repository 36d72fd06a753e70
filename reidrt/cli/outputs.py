"""The rule for all commands' outputs, which is checked before any work and again at the moment of replacing.

An output never replaces an input. Unless told to, it replaces only a file of its own kind, and never a gallery.
"""

import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reidrt.bulk import is_embeddings_file
from reidrt.errors import InputError
from reidrt.files import HashedFiles, atomic_file, check_spares, digest, scratch_folder, writing
from reidrt.loading import kind_of, locate
from reidrt.retrieval import npz
from reidrt.retrieval.gallery.file import FORMAT as GALLERY_FORMAT
from reidrt.tables import is_tracks_file

PICTURE_MAKER = "reidrt"  # What our pictures name as their software.

_RECORD = ".reidrt-results"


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


class Guard:
    """Refuses an output that cannot be written, or that would destroy an input, another output or another's file."""

    def __init__(
        self, outputs: Iterable[tuple[Path | None, Kind]], inputs: Iterable[Path | str | None], *, overwrite: bool
    ) -> None:
        self._kinds: dict[Path, Kind] = {}
        self._overwrite = overwrite
        files = [Path(path) for path in inputs if path]
        files += [file for path in files if kind_of(path.name) or os.path.isdir(path) for file in _model_files(path)]  # noqa: PTH112
        taken = set()
        for output, kind in outputs:
            if output is None:
                continue
            if not output.name.lower().endswith(kind.suffix):
                raise InputError(f"Cannot save the picture as {output}. Give a file name that ends in {kind.suffix}.")
            check_spares(output, files)
            self._kinds[output] = kind
            self.checked(output)
            if (real := os.path.realpath(output)) in taken:
                raise InputError(f"{output} is named for two outputs. Give each a file of its own.")
            taken.add(real)

    def checked(self, output: Path) -> Path:
        """Return an output's path, if it may be replaced now. Someone may have saved a file there meanwhile."""
        kind = self._kinds[output]
        with writing(output):
            _check_writable(output, makes_folder=kind.makes_folder)
            if not self._overwrite and output.is_file() and output.stat().st_size and not kind.is_own(output):
                other = "another file" if kind is GALLERY else f"not {kind.name}"
                what = "a gallery" if npz.format_of(output) == GALLERY_FORMAT else other
                raise InputError(f"{output} exists, and is {what}. Choose another name, or pass --overwrite.")
        return output


class ResultFolder:
    """A folder of results that a later run replaces, and in which no other file is touched.

    It knows its own files by their SHA-256, which a hidden file lists. One that was edited is the user's.
    """

    def __init__(
        self, path: Path, names: Iterable[str], inputs: Iterable[Path | str | None], *, overwrite: bool
    ) -> None:
        self._path = path
        self._own: list[str] = []
        with suppress(OSError):
            self._own = (path / _RECORD).read_text("ascii", "replace").split()
        with writing(path):
            if path.exists() and not path.is_dir():
                raise InputError(f"{path} is a file. Name a folder for the results.")
        self._inputs = [Path(given) for given in inputs if given]
        kind = Kind("an unchanged result of this command", lambda file: digest(file) in self._own, makes_folder=True)
        self._guard = Guard([(path / name, kind) for name in names], self._inputs, overwrite=overwrite)

    def write(self, name: str, write: Callable[[Path], None]) -> Path:
        """Have `write` make a file, which then takes its place whole."""
        target = self._path / name
        with writing(target):
            self._path.mkdir(parents=True, exist_ok=True)
            with scratch_folder(self._path) as scratch:
                write(scratch / name)
                with (self._path / _RECORD).open("a", encoding="ascii") as record:
                    record.write(f"\n{digest(scratch / name)}")
                with (scratch / name).open("rb") as source, atomic_file(target, scratch) as file:
                    shutil.copyfileobj(source, file)
                    self._guard.checked(target)
                with suppress(OSError):  # An earlier result may have been open to more people than this one may be.
                    target.chmod(target.stat().st_mode & (scratch / name).stat().st_mode)
        return target

    def remove_others(self, patterns: Iterable[str], names: Collection[str]) -> None:
        """Delete what earlier runs wrote under other names than these, since its ids now mean other people."""
        for file in [file for pattern in patterns for file in self._path.glob(pattern) if file.name not in names]:
            with suppress(OSError, InputError):
                check_spares(file, self._inputs)
                if digest(file) in self._own:
                    file.unlink()


def keep_as_private_as(footage: Iterable[Path | None]) -> None:
    """Narrow the umask, so that new files are open to nobody who may not read the footage. `app.run` restores it."""
    if os.name != "posix":
        return
    files = {Path(os.path.realpath(path)) for path in footage if path}
    closed = 0
    for path in files | {folder for file in files for folder in file.parents}:
        with suppress(OSError):
            status = path.stat()
            allowed = status.st_mode << 2 if path.is_dir() else status.st_mode  # A folder need only be passed through.
            if not allowed & stat.S_IROTH:
                is_shared = allowed & stat.S_IRGRP and status.st_gid == os.getegid()
                closed |= stat.S_IRWXO if is_shared else stat.S_IRWXO | stat.S_IRWXG
    os.umask(os.umask(0o077) | closed)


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
