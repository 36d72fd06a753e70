"""Where an export goes. It is made in a hidden folder beside its target, and moved into place when it is right."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reidrt.backends import choose_backend, format_named
from reidrt.errors import InputError
from reidrt.files import scratch_folder, writing
from reidrt.loading import kind_of


class Target:
    def __init__(self, path: Path, *, overwrite: bool, device: str = "auto") -> None:
        kind = kind_of(path.name)
        if kind is None or kind == "checkpoint":
            raise InputError(f"Cannot tell the format of {path}. End the target in .onnx, .xml, .tflite or .engine.")
        if path.is_symlink() and kind_of(os.path.realpath(path)) == kind:  # So that the link stays one.
            path = Path(os.path.realpath(path))
        self.path = path
        self.format = format_named(kind)
        self.device = self.format.default_device if device == "auto" else device
        """Where the file is checked, and an engine built."""
        self.files = self.format.written_files(path)
        self._overwrite = overwrite
        self.format.require_writer(self.device)
        if self.format.needs_runtime or self.device != "cpu":
            choose_backend(path.name, kind, None, self.device)
        self._check_free()

    def _check_free(self) -> None:
        for file in reversed(self.files):
            if os.path.isdir(file):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
                raise InputError(f"{file} is a folder. Choose another target.")
            if os.path.lexists(file) and not self._overwrite:
                raise InputError(f"{file} exists. Pass overwrite=True (--overwrite) to replace it.")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Make a scratch folder on the target's file system. The export is written there as `staged`."""
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with scratch_folder(self.path.parent) as folder:
                yield folder

    def staged(self, folder: Path, stem: str = "export") -> Path:
        return folder / (stem + self.path.suffix.lower())

    def staged_files(self, folder: Path) -> list[Path]:
        return self.format.written_files(self.staged(folder))

    def publish(self, folder: Path) -> None:
        """Move the staged files into place. If a move fails, the old files come back."""
        self._check_free()
        moves = list(zip(self.staged_files(folder), self.files, strict=True))
        for staged, destination in moves:
            with staged.open("r+b") as file:
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(destination, staged)
        if len(moves) > 1:
            # Two files cannot be replaced at once. The old .xml or engine leaves first and the new one comes last,
            # so that at no moment does it stand beside another model's weights or preprocessing.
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
