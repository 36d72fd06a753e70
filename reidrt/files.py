"""Paths, hashing and atomic writing."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from reidrt.errors import InputError, reason


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path with its leading ~ expanded."""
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


def digest(path: Path) -> str:
    """SHA-256 of a file's content, in hexadecimal."""
    state = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


@contextmanager
def atomic_file(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Readers see the old file or the whole new one, whenever the writer is stopped. It keeps its permissions.

    It is written in the folder `scratch`, on the same file system. By default that is its own.
    """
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
