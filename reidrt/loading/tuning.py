"""A faster private form of a network for this CPU, where there is one that gives the same rows."""

from __future__ import annotations

import logging
import platform
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reidrt.arrays import Rows
from reidrt.checkpoints import cache
from reidrt.errors import ReIDWarning, reason
from reidrt.images.figures import figures
from reidrt.loading.opening import Opened
from reidrt.runtime.backends import BACKENDS
from reidrt.runtime.protocol import BatchRule
from reidrt.runtime.rows import relative_errors

_MOST_ERROR = 1e-4  # Of a row's length. Sums in another order stay well below it.

_log = logging.getLogger(__name__)


def tuned(plain: Opened) -> tuple[Opened, Rows] | None:
    """The faster form, and the rows that the file as it is gave for the drawn figures."""
    network = plain.network
    suited = (
        plain.backend_name in ("onnxruntime", "openvino")
        and (plain.file.format, network.layout, network.input.dtype) == ("onnx", "nchw", "float32")
        and (plain.backend.device, plain.backend.precision, network.precision) == ("cpu", "fp32", "fp32")
        and network.batch.minimum == 1 == (plain.options.max_batch or 1)
    )
    if not suited:
        return None
    runtime = plain.backend_name, plain.backend.version, _processor()
    key = "tuned", plain.file.digests, network.size, network.output.name, str(plain.recipe.preprocess), runtime
    path, facts = cache.converted(key, ".onnx", lambda: _convert(plain), optional=True)
    return (_opened(plain, path, facts["sideways"]), np.array(facts["rows"], np.float32)) if facts else None


def agree(rows: Rows, expected: Rows) -> bool:
    return rows.shape == expected.shape and bool(relative_errors(rows, expected).max() <= _MOST_ERROR)


def _convert(plain: Opened) -> tuple[bytes, dict[str, Any]]:
    from reidrt.convert.tuning import tune  # It imports onnx.

    try:
        found = tune(plain.network, plain.backend_name)
        if not found.rewrites:
            return b"", {}
        content, expected = found.model.SerializeToString(), _rows(plain)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "trial.onnx").write_bytes(content)
            if not agree(_rows(_opened(plain, Path(folder, "trial.onnx"), found.sideways)), expected):
                raise ValueError("its rows differ")
    except (ReIDWarning, OSError):
        raise
    except Exception as error:  # Whatever is wrong with the file itself shows when it runs as it is.
        _log.debug("%s runs as it is, because its faster form failed: %s", plain.file.name, reason(error))
        return b"", {}
    _log.debug("%s: %s", plain.file.name, ", ".join(found.rewrites))
    return content, {"sideways": found.sideways, "rows": expected.tolist()}


def _opened(plain: Opened, path: Path, sideways: bool) -> Opened:
    layout = "ncwh" if sideways else "nchw"
    network = replace(plain.network, path=path, layout=layout, batch=BatchRule(1, 1), output_index=0, side_files=())
    return replace(
        plain,
        network=network,
        backend=BACKENDS[plain.backend_name](network, replace(plain.options.wishes, device="cpu")),
    )


def _rows(opened: Opened) -> Rows:
    crops = figures()
    with closing(opened.scheduler(1)) as scheduler:
        return scheduler.run(crops.__getitem__, len(crops))


def _processor() -> str:
    """What tells this kind of processor from others that share the cache."""
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(line for line in lines if line.startswith(("flags", "Features")))
    return f"{platform.machine()} {platform.node()}"
