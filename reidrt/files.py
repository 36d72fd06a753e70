"""Paths, hashing and atomic writing."""

from __future__ import annotations

import hashlib
import math
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from reidrt.errors import ADDRESS, FileChangedError, InputError, address_error, reason


@dataclass(frozen=True)
class HashedFiles:
    """A model's file and its side files, with the SHA-256 of each. `name` is what messages call the model."""

    name: str
    path: Path
    digests: tuple[str, ...]
    side_files: tuple[str, ...] = ()  # Relative to the main file's folder.

    @classmethod
    def of(cls, name: str, path: Path) -> HashedFiles:
        return cls(name, path, (digest(path),))

    def paths(self) -> list[Path]:
        return [self.path, *(self.path.parent / name for name in self.side_files)]

    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.paths())

    def copy_to(self, folder: Path) -> Path:
        """Copy the files into a folder, and return the main one. Raise unless they are the bytes that were hashed."""
        for path, expected in zip(self.paths(), self.digests, strict=True):
            copy = folder / path.relative_to(self.path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            if digest(copy) != expected:
                raise FileChangedError(f"{self.name} changed while it was being read. Load it once it is complete.")
        return folder / self.path.name


def user_path(path: str | os.PathLike[str]) -> Path:
    """Return a path with its leading ~ expanded. An address is refused."""
    if ADDRESS.match(os.fspath(path)) and not os.path.lexists(path):
        raise address_error(os.fspath(path))
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser raises for a name like "~x.onnx".


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write a user's file into an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or reason(error)}. Check the folder and the free space."
        ) from error


def digest(path: Path, size: float = math.inf) -> str:
    """Return the SHA-256 of a file's content, or of its first `size` bytes, in hexadecimal."""
    state = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(int(min(1 << 20, size - file.tell()))):
            state.update(block)
    return state.hexdigest()


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Return numbers that change whenever a file does, its size first. None if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def write_atomically(path: Path, content: bytes | bytearray) -> None:
    with atomic_file(path) as file:
        file.write(content)


@contextmanager
def atomic_file(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Open a file to write, of which readers see the old or the whole new content. It keeps its permissions.

    It is written in the folder `scratch`, on the same file system. By default that is its own. A link stays a link,
    and a pipe or a device is given the content once that is whole.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):
        with tempfile.TemporaryFile() as spool:
            yield spool
            spool.seek(0)
            with path.open("wb") as stream:
                shutil.copyfileobj(spool, stream)
        return
    if path.is_symlink():
        path = Path(os.path.realpath(path))
        scratch = None
    partial = (scratch or path.parent) / f".{os.urandom(8).hex()}.partial"
    try:
        with partial.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a hidden folder for files that will be moved into `parent`, and delete it afterwards.

    Those that killed processes left there go first. A living process holds the lock beside its own.
    Not with tempfile: on Windows its folders are the owner's alone, and so is each file that was made in one.
    """
    from filelock import FileLock

    def remove(folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            Path(f"{folder}.lock").unlink()

    for left in parent.glob(".reidrt-" + "[0-9a-f]" * 16):
        with suppress(OSError), FileLock(f"{left}.lock", timeout=0):
            remove(left)
    folder = parent / f".reidrt-{os.urandom(8).hex()}"
    try:
        with FileLock(f"{folder}.lock"):
            folder.mkdir()
            yield folder
    finally:
        remove(folder)


def check_spares(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of the inputs under any name, or a picture in a folder that is an input."""
    if not os.path.exists(output):  # noqa: PTH110  Path.exists raises for a name that is too long.
        return
    import mimetypes  # Slow to import, and loading a model does not need it.

    is_picture = bool((mimetypes.guess_type(output.name)[0] or "").startswith("image/"))
    for path in inputs:
        with suppress(OSError):
            if output.samefile(path):
                raise InputError(f"Writing {output} would destroy the input {path}. Choose another name.")
            if is_picture and path.is_dir() and output.resolve().is_relative_to(path.resolve()):
                raise InputError(f"Writing {output} would destroy one of the pictures in {path}. Choose another name.")
