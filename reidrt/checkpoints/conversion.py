"""A checkpoint as an ONNX file, converted once and then taken from the cache."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

from reidrt import cache
from reidrt.errors import as_model_error, warn
from reidrt.files import HashedFiles

_log = logging.getLogger(__name__)


def checkpoint_as_onnx(source: HashedFiles, architecture: str | None, size: tuple[int, int]) -> tuple[HashedFiles, str]:
    """Return the ONNX file, and the architecture that it was built as."""
    name = source.name

    def convert(path: Path) -> tuple[bytes, dict[str, Any]]:
        # These import onnx, which takes longer than all the rest of a warm start.
        from reidrt.checkpoints.reader import read_weights
        from reidrt.checkpoints.recognition import build

        _log.info("Converting %s to ONNX", name)
        with as_model_error(f"Cannot convert {name}", "Check that the file is whole."):
            built = build(read_weights(path.read_bytes(), name), name, architecture, size)
            return built.model.SerializeToString(), {"architecture": built.architecture, "stride": built.last_stride}

    result, facts = cache.cached_file(source, ("checkpoint", architecture, size), ".onnx", convert)
    found = facts["architecture"]
    stride = facts["stride"]
    if stride and architecture is None:
        warn(
            f"{name} is a {found}, and a checkpoint does not record a ResNet's last stride, so {stride} is assumed. "
            f"Confirm it with architecture='{found}', or pass '{found}_stride{3 - stride}' if it was trained that way."
        )
    return result, found
