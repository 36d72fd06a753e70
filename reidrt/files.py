"""Paths, hashing and atomic writing."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path with its leading ~ expanded."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser raises for a name like "~x.onnx".


def digest(path: Path) -> str:
    """SHA-256 of a file's content, in hexadecimal."""
    state = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, whenever the writer is stopped."""
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
