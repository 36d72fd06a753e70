"""From a path, zoo name or hub address to a described file that a back end can open."""

import difflib
import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from reidrt import zoo
from reidrt.backends import Format, choose_backend, format_named, needs_translation
from reidrt.checkpoints import BuiltCheckpoint, checkpoint_as_onnx
from reidrt.errors import InputError, ModelError, as_model_error, warn
from reidrt.files import HashedFiles, digest, user_path
from reidrt.loading.identify import FileKind, identify, kind_of
from reidrt.loading.options import Options
from reidrt.specs import Description, Metadata, Precision, parse_metadata, with_boxmot_side_file

_log = logging.getLogger(__name__)


class Located(NamedTuple):
    """A local file. `name` is what messages call it, and `remote` where it came from, if it was downloaded."""

    name: str
    path: Path
    kind: FileKind
    remote: zoo.HubFile | zoo.IntelModel | None = None

    @property
    def address(self) -> str | Path:
        """What finds it again, from any working folder."""
        return self.name if self.remote else self.path.absolute()

    @property
    def hub(self) -> zoo.HubFile | None:
        return self.remote if isinstance(self.remote, zoo.HubFile) else None

    @property
    def names_runtime(self) -> bool:
        """Whether a suffix that the user gave picks the runtime. A checkpoint's does not, and a zoo name has none."""
        return self.kind != "checkpoint" and not isinstance(self.remote, zoo.IntelModel)

    @property
    def format(self) -> Format:
        """The format that a back end is given for it."""
        return format_named("onnx" if self.kind == "checkpoint" else self.kind)


@dataclass(frozen=True)
class ModelFile:
    """A file that holds a graph. For a checkpoint or a translated IR that is ONNX, and `origin` what it came from."""

    origin: HashedFiles
    kind: FileKind
    files: HashedFiles
    format: Format
    description: Description
    metadata: Metadata | None
    architecture: str | None
    checkpoint: BuiltCheckpoint | None = None
    names_runtime: bool = True
    stored_precision: Precision | None = None  # That of `origin`, where it has been translated.

    @property
    def name(self) -> str:
        return self.files.name

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What a checkpoint could not tell, each with the argument that settles it."""
        return tuple(self.checkpoint.assumptions) if self.checkpoint else ()


def locate(source: str | os.PathLike[str], names: zoo.Names = zoo.ZOO) -> Located:
    """Find the local file behind a source, and download it if need be. `names` is the part of the zoo to look in."""
    if not isinstance(source, (str, os.PathLike)) or source == "":
        raise InputError(f"Expected a model's path, zoo name or hf:// address, got {source!r}.")
    if remote := zoo.remote_model(source, names):
        if remote.terms:
            _log.info("%s: %s", source, remote.terms)
        return Located(str(source), *identify(zoo.download(remote, str(source))), remote)
    path = user_path(source)
    if not os.path.lexists(path):
        close = difflib.get_close_matches(path.name.partition(".")[0], names, n=1, cutoff=0.8)
        if close:
            raise ModelError(f"{path} does not exist. Check the path, or pass '{close[0]}' to download that zoo model.")
        if not kind_of(path.name):
            raise ModelError(f"{path} does not exist. Pass a model's path, or a zoo name: {', '.join(names)}.")
    path, kind = identify(path)
    return Located(str(path), path, kind)


def describe(located: Located, options: Options, *, as_onnx: bool = False) -> ModelFile:
    """Read what a file holds. A checkpoint is built as an ONNX graph first.

    An IR is translated to one if `as_onnx` is set, or if another runtime than its own is to run it.
    """
    name = located.name
    file_format = located.format
    translates = as_onnx and file_format.translates_to_onnx
    translates |= needs_translation(file_format, options.backend, options.device, names_runtime=located.names_runtime)
    stored_precision = None
    if file_format.needs_runtime and not translates:
        choose_backend(name, file_format.name, options.backend, options.device)
    architecture = options.architecture or (located.hub.architecture if located.hub else None)
    if architecture and located.kind != "checkpoint":
        raise InputError(f"`architecture` is for checkpoints, and {name} holds its own graph. Leave it out.")
    with as_model_error(f"{name} is truncated, damaged or not a model", "Copy, download or export it again."):
        origin = HashedFiles.of(name, located.path)
        if located.kind == "checkpoint":
            built = checkpoint_as_onnx(origin, architecture, options.input_size)
            found = ModelFile(
                origin, located.kind, built.files, file_format, built.description, None, built.architecture
            )
            return replace(found, checkpoint=built, names_runtime=False)
        origin = _with_side_files(origin, located)
        if translates:
            files, description, stored_precision = file_format.as_onnx(origin)
            file_format = format_named("onnx")
        else:
            # The hub's cache is made of links, and the runtimes refuse to follow one to a side file.
            has_links = any(path.is_symlink() or path.stat().st_nlink > 1 for path in origin.paths())
            files = file_format.self_contained(origin) if has_links else origin
            files = file_format.runnable(files, options.output)
            description = file_format.describe(files, options.for_backend())
    metadata = parse_metadata(description.metadata, name)
    if metadata is None:
        description = with_boxmot_side_file(description, located.path)
    if description.in_training_mode:
        warn(
            f"{name} was exported in training mode: its batch norms use each batch's own statistics, so its "
            "embeddings are not those of the trained network. Export it again, after model.eval()."
        )
    architecture = metadata.architecture if metadata else None
    found = ModelFile(origin, located.kind, files, file_format, description, metadata, architecture)
    return replace(found, names_runtime=located.names_runtime, stored_precision=stored_precision)


def _with_side_files(main: HashedFiles, located: Located) -> HashedFiles:
    side_files = located.format.side_files(main)
    for side_file in side_files:
        if located.hub:
            zoo.download(located.hub.beside(side_file), main.name)
        if not (main.path.parent / side_file).is_file():
            raise ModelError(f"{main.name} keeps its weights in {side_file}, which is missing. Put it in that folder.")
    digests = [digest(main.path.parent / side_file) for side_file in side_files]
    return replace(main, digests=(*main.digests, *digests), side_files=side_files)
