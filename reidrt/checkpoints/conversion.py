"""A checkpoint as an ONNX file, converted once and then taken from the cache."""

from __future__ import annotations

import hashlib
import logging
from pathlib import Path
from typing import Any

from reidrt.checkpoints import cache
from reidrt.errors import ModelError, as_model_error, warn
from reidrt.files import digest

_log = logging.getLogger(__name__)


def to_onnx(path: Path, name: str, architecture: str | None, size: tuple[int, int]) -> tuple[Path, str]:
    """The ONNX file's path, and the architecture that it was built as."""
    with as_model_error(f"Cannot read {name}", "Check the file and its permissions."):
        content_digest = digest(path)

    def convert() -> tuple[bytes, dict[str, Any]]:
        # These import onnx, which takes longer than all the rest of a warm start.
        from reidrt.checkpoints.architectures import build
        from reidrt.checkpoints.reader import read_weights

        _log.info("Converting %s to ONNX", name)
        with as_model_error(f"Cannot convert {name}", "Check that the file is whole."):
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() != content_digest:  # It would be cached under the wrong key.
                raise ModelError(f"{name} changed while it was being read. Load it once it is completely written.")
            built = build(read_weights(content, name), name, architecture, size)
            return built.model.SerializeToString(), {"architecture": built.architecture, "stride": built.last_stride}

    result, facts = cache.converted(("checkpoint", content_digest, architecture, size), ".onnx", convert)
    found, stride = facts["architecture"], facts["stride"]
    if stride and architecture is None:
        warn(
            f"{name} is a {found}, and a checkpoint does not record a ResNet's last stride, so {stride} is assumed. "
            f"Confirm it with architecture='{found}', or pass '{found}_stride{3 - stride}' if it was trained that way."
        )
    return result, found
