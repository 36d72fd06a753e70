"""Where an export goes. It is made in a hidden folder beside its target, and moved into place when it is right."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reidrt.errors import InputError, reason
from reidrt.runtime import backends
from reidrt.runtime.formats.identify import format_of


class Target:
    def __init__(self, path: Path, *, overwrite: bool) -> None:
        kind = format_of(path.name)
        if kind is None or kind == "checkpoint":
            raise InputError(f"Cannot tell the format of {path}. End the target in .onnx, .xml or .tflite.")
        if kind != "onnx":
            backends.require(kind)
        self.path, self.format, self._overwrite = path, kind, overwrite
        self.files = [path.with_suffix(".bin"), path] if kind == "openvino" else [path]
        self._check_free()

    def _check_free(self) -> None:
        for file in reversed(self.files):
            if os.path.isdir(file):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
                raise InputError(f"{file} is a folder. Choose another target.")
            if os.path.lexists(file) and not self._overwrite:
                raise InputError(f"{file} exists. Pass overwrite=True (--overwrite) to replace it.")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A scratch folder on the target's file system. The export is written there as `staged`."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".reidrt-", dir=self.path.parent) as folder:
                yield Path(folder)
        except OSError as error:
            raise InputError(
                f"Cannot write {self.path}: {error.strerror or reason(error)}. Check the folder and the free space."
            ) from error

    def staged(self, folder: Path, stem: str = "export") -> Path:
        return folder / (stem + self.path.suffix.lower())

    def staged_files(self, folder: Path) -> list[Path]:
        return [self.staged(folder).with_suffix(file.suffix.lower()) for file in self.files]

    def publish(self, folder: Path) -> None:
        self._check_free()
        moves = list(zip(self.staged_files(folder), self.files, strict=True))
        for staged, _ in moves:
            with staged.open("r+b") as file:
                os.fsync(file.fileno())
        if len(moves) > 1:
            # Two files cannot be replaced at once. The old .xml leaves first and the new one comes last,
            # so that at no moment is there an .xml beside another model's weights.
            moves[:0] = [(file, folder / f"old{file.suffix}") for file in reversed(self.files) if file.exists()]
        done: list[tuple[Path, Path]] = []
        try:
            for source, destination in moves:
                source.replace(destination)
                done.append((source, destination))
        except BaseException:
            for source, destination in reversed(done):
                destination.replace(source)
            raise
