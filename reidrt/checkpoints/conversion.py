"""A checkpoint as an ONNX file, converted once and then taken from the cache."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from reidrt import cache
from reidrt.errors import InputError, as_model_error, warn
from reidrt.files import HashedFiles
from reidrt.specs import BatchRule, Description, TensorSpec

_log = logging.getLogger(__name__)


class BuiltCheckpoint(NamedTuple):
    """The ONNX file. The other fields are those of `building.Built`."""

    files: HashedFiles
    description: Description
    architecture: str
    assumptions: list[str]
    unused_bytes: int
    tensor_bytes: int


def checkpoint_as_onnx(source: HashedFiles, architecture: str | None, size: tuple[int, int] | None) -> BuiltCheckpoint:
    """Build a checkpoint's network, and warn once of all that had to be assumed."""
    name = source.name

    def convert(path: Path) -> tuple[bytearray, list[Any]]:
        # These import onnx, which takes longer than all the rest of a warm start.
        from reidrt.checkpoints.builder import INPUT, OUTPUT
        from reidrt.checkpoints.building import build
        from reidrt.checkpoints.reader import Checkpoint

        _log.info("Converting %s to ONNX", name)
        with as_model_error(f"Cannot convert {name}", "Check that the file is whole."), path.open("rb") as file:
            built = build(Checkpoint(file, name), architecture, size)
        if built.size_question:
            raise InputError(f"{name} {built.size_question}")
        images = TensorSpec(INPUT, (None, 3, *built.input_size), "float32")
        features = TensorSpec(OUTPUT, (None, built.width), "float32")
        description = Description((images,), (features,), BatchRule(), "fp32", built.evidence)
        description = replace(description, scaling_question=built.scaling_question)
        facts = [asdict(description), built.architecture, built.assumptions, built.unused_bytes, built.tensor_bytes]
        return built.content, facts

    files, (description, *facts) = cache.cached_file(source, ("checkpoint", architecture, size), ".onnx", convert)
    built = BuiltCheckpoint(files, Description.from_json(description), *facts)
    if built.assumptions:
        warn(
            f"{name} is a {built.architecture}. A checkpoint cannot tell everything, so this is assumed: "
            f"{'; '.join(built.assumptions)}."
        )
    return built
