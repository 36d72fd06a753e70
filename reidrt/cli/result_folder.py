"""A folder of results that a later run may replace, and in which no other file is touched."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from reidrt.cli import outputs
from reidrt.errors import InputError
from reidrt.files import atomic_file, digest, scratch_folder, writing

_RECORD = ".reidrt-results"


class ResultFolder:
    """It knows its own files by their SHA-256, which a hidden file lists. One that was edited is the user's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._own: list[str] = []
        with suppress(OSError):
            self._own = (path / _RECORD).read_text("ascii", "replace").split()

    def check(self, names: Iterable[str], inputs: Iterable[Path | str | None], *, overwrite: bool) -> None:
        """Refuse, before any work, to write these files over an input or over another's file."""
        with writing(self.path):
            if self.path.exists() and not self.path.is_dir():
                raise InputError(f"{self.path} is a file. Name a folder for the results.")
        kind = outputs.Kind("an unchanged result of this command", self.is_own, makes_folder=True)
        outputs.check_outputs([(self.path / name, kind) for name in names], inputs, overwrite=overwrite)

    def is_own(self, file: Path) -> bool:
        return digest(file) in self._own

    def write(self, name: str, write: Callable[[Path], None]) -> Path:
        """Have `write` make a file, which then takes its place whole."""
        target = self.path / name
        with writing(target):
            self.path.mkdir(parents=True, exist_ok=True)
            with scratch_folder(self.path) as scratch:
                write(scratch / name)
                with (self.path / _RECORD).open("a", encoding="ascii") as record:
                    record.write(f"\n{digest(scratch / name)}")
                with (scratch / name).open("rb") as source, atomic_file(target) as file:
                    shutil.copyfileobj(source, file)
        return target
