"""Where an export goes. It is made in a hidden folder beside its target, and moved into place when it is right."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reidrt.errors import InputError
from reidrt.files import writing
from reidrt.runtime import backends
from reidrt.runtime.formats.identify import format_of
from reidrt.runtime.formats.tensorrt import record_path
from reidrt.runtime.nvidia import toolkit


class Target:
    def __init__(self, path: Path, *, overwrite: bool, device: str = "auto") -> None:
        kind = format_of(path.name)
        if kind is None or kind == "checkpoint":
            raise InputError(f"Cannot tell the format of {path}. End the target in .onnx, .xml, .tflite or .engine.")
        self.path, self.format, self._overwrite = path, kind, overwrite
        self.device = "cpu" if device == "auto" and kind != "tensorrt" else device
        """Where the file is checked, and an engine built."""
        if kind == "tensorrt" and self.device.startswith(("auto", "cuda")):
            toolkit.usable(self.device, building=True)
        elif kind != "onnx" or self.device != "cpu":
            backends.choose(path.name, kind, None, self.device)
        self.files = self._files_of(path)
        self._check_free()

    def _files_of(self, path: Path) -> list[Path]:
        """The file that names the model comes last."""
        beside = {"openvino": [path.with_suffix(".bin")], "tensorrt": [record_path(path)]}
        return [*beside.get(self.format, []), path]

    def _check_free(self) -> None:
        for file in reversed(self.files):
            if os.path.isdir(file):  # noqa: PTH112  Path.is_dir raises for a name that is too long.
                raise InputError(f"{file} is a folder. Choose another target.")
            if os.path.lexists(file) and not self._overwrite:
                raise InputError(f"{file} exists. Pass overwrite=True (--overwrite) to replace it.")

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A scratch folder on the target's file system. The export is written there as `staged`."""
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".reidrt-", dir=self.path.parent) as folder:
                yield Path(folder)

    def staged(self, folder: Path, stem: str = "export") -> Path:
        return folder / (stem + self.path.suffix.lower())

    def staged_files(self, folder: Path) -> list[Path]:
        return self._files_of(self.staged(folder))

    def publish(self, folder: Path) -> None:
        self._check_free()
        moves = list(zip(self.staged_files(folder), self.files, strict=True))
        for staged, _ in moves:
            with staged.open("r+b") as file:
                os.fsync(file.fileno())
        if len(moves) > 1:
            # Two files cannot be replaced at once. The old .xml or engine leaves first and the new one comes last,
            # so that at no moment does it stand beside another model's weights or recipe.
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
