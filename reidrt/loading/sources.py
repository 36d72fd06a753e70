"""From a path, zoo name or hub address to a described file that a back end can open."""

from __future__ import annotations

import difflib
import logging
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from reidrt.checkpoints import cache, conversion, zoo
from reidrt.errors import InputError, ModelError, as_model_error
from reidrt.files import digest, user_path
from reidrt.loading.options import Options
from reidrt.runtime import backends
from reidrt.runtime.formats import openvino, tensorrt, tflite
from reidrt.runtime.formats.description import Description
from reidrt.runtime.formats.identify import format_of, identify
from reidrt.runtime.formats.metadata import Metadata, parse
from reidrt.runtime.network import DEFAULT_SIZE, settle
from reidrt.runtime.protocol import Network

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFile:
    """A file that holds a graph. For a checkpoint that is its conversion, and `origin` the checkpoint itself."""

    name: str
    origin: Path
    path: Path
    format: str
    description: Description
    digests: tuple[str, ...]
    """Of the file and each of its side files."""
    metadata: Metadata | None
    architecture: str | None

    def settle(self, size: tuple[int, int] | None = None, output: str | int | None = None) -> Network:
        recorded = self.metadata.input_size if self.metadata else None
        return settle(self.name, self.path, self.description, size=size, recorded=recorded, output=output)

    def side_files(self) -> list[Path]:
        return [self.path.parent / name for name in self.description.side_files]


def locate(source: str | os.PathLike[str]) -> tuple[Path, str]:
    """The local file behind a source, downloaded if need be, and its format."""
    if not isinstance(source, (str, os.PathLike)) or source == "":
        raise InputError(f"Expected a model's path, zoo name or hf:// address, got {source!r}.")
    if hub := zoo.hub_file(source):
        if hub.terms:
            _log.info("%s: %s", source, hub.terms)
        path = zoo.download(hub, str(source))
        if partner := {".xml": ".bin", ".bin": ".xml"}.get(path.suffix):
            zoo.download(hub.beside(path.with_suffix(partner).name), str(source))
        return identify(path)
    path = user_path(source)
    if not os.path.lexists(path):
        close = difflib.get_close_matches(path.name.partition(".")[0], zoo.ZOO, n=1, cutoff=0.8)
        if close:
            raise ModelError(f"{path} does not exist. Check the path, or pass '{close[0]}' to download that zoo model.")
        if not format_of(path.name):
            raise ModelError(f"{path} does not exist. Pass a model's path, or a zoo name: {', '.join(zoo.ZOO)}.")
    return identify(path)


def graph_format(file_format: str) -> str:
    """The format that a back end is given for a source in this one."""
    return "onnx" if file_format == "checkpoint" else file_format


def resolve(source: str | os.PathLike[str], options: Options) -> ModelFile:
    origin, file_format = locate(source)
    hub = zoo.hub_file(source)
    path, name = origin, str(source if hub else origin)
    if file_format in ("openvino", "tflite", "tensorrt"):  # Only their runtime can describe these.
        backends.choose(name, file_format, options.backend, options.device)
    architecture = options.architecture or (hub.architecture if hub else None)
    if file_format == "checkpoint":
        path, architecture = conversion.to_onnx(path, name, architecture, options.input_size or DEFAULT_SIZE)
    elif architecture:
        raise InputError(f"`architecture` is for checkpoints, and {name} holds its own graph. Leave it out.")
    file = described(name, path, graph_format(file_format), options, hub)
    return replace(file, origin=origin, architecture=architecture or file.architecture)


def described(name: str, path: Path, file_format: str, options: Options, hub: zoo.HubFile | None = None) -> ModelFile:
    with as_model_error(f"{name} is truncated, damaged or not a model", "Copy, download or export it again."):
        digests = [digest(path)]
        if file_format == "tensorrt":
            description = tensorrt.describe(name, path, options.wishes, options.input_size)
        else:
            description = _describe(path, file_format, digests[0])
        for side_file in description.side_files:
            if hub:
                zoo.download(hub.beside(side_file), name)
            if not (path.parent / side_file).is_file():
                raise ModelError(
                    f"{name} keeps its weights in {side_file}, which is missing. Put it in the same folder."
                )
            digests.append(digest(path.parent / side_file))
    stored = parse(description.metadata, name)
    architecture = stored.architecture if stored else None
    return ModelFile(name, path, path, file_format, description, tuple(digests), stored, architecture)


def _describe(path: Path, file_format: str, content_digest: str) -> Description:
    if file_format != "onnx":
        return openvino.describe(path) if file_format == "openvino" else tflite.describe(path)

    def describe_onnx() -> object:
        from reidrt.runtime.formats import onnx

        return asdict(onnx.describe(path))

    return Description.from_json(cache.remembered(("description", content_digest), describe_onnx))
