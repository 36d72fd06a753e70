"""What boxmot records about a model, in its checkpoints and in a file beside its exports."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from reidrt.errors import ModelError, as_model_error
from reidrt.images import PRESETS
from reidrt.specs.description import MAX_SIDE, Description, Evidence

_LETTERBOXES = {"resize": False, "resize_pad": True}


class BoxmotRecord(NamedTuple):
    input_size: tuple[int, int] | None
    letterbox: bool | None

    def applied_to(self, evidence: Evidence | None) -> Evidence | None:
        """Add the padding to what else is known. boxmot scales every model's input as torchreid does."""
        if self.letterbox is None:
            return evidence
        why = f"boxmot recorded that crops are {'padded' if self.letterbox else 'stretched'}"
        if evidence is None:
            return Evidence(replace(PRESETS["torchreid"], letterbox=self.letterbox), why)
        preprocessing = replace(evidence.preprocessing, letterbox=self.letterbox)
        return replace(evidence, preprocessing=preprocessing, reason=f"{evidence.reason}; {why}", source="file")


def with_boxmot_side_file(description: Description, path: Path) -> Description:
    """Add what MODEL.metadata.json says, which lies beside an exported file, or beside its OpenVINO folder."""
    for owner in (path, path.absolute().parent):
        side_file = Path(f"{owner}.metadata.json")
        if os.path.isfile(side_file):  # noqa: PTH113  Path.is_file raises for a name that is too long.
            with as_model_error(f"Cannot read {side_file}", "Export the model again, or delete that file."):
                record = boxmot_record(dict(json.loads(side_file.read_bytes())), str(side_file))
            evidence = record.applied_to(description.evidence)
            return replace(description, evidence=evidence, recorded_size=record.input_size)
    return description


def boxmot_record(fields: Mapping[str, Any], name: str) -> BoxmotRecord:
    """Read `img_size` and `preprocess`. Other trainers use those names too, so odd values count only from boxmot."""
    size: Any = fields.get("img_size")
    method = fields.get("preprocess")
    is_known_method = isinstance(method, str) and method in _LETTERBOXES
    if isinstance(method, str) and not is_known_method and "model_name" in fields:
        raise ModelError(f"{name} records boxmot's preprocessing '{method}', which reidrt lacks. Upgrade reidrt.")
    letterbox = _LETTERBOXES[str(method)] if is_known_method else None
    if type(size) not in (list, tuple) or [type(side) for side in size] != [int, int]:
        return BoxmotRecord(None, letterbox)
    height, width = size
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ModelError(f"{name} records an impossible input size, {height} x {width}. Use another copy of it.")
    is_surely_height_first = height >= width or is_known_method or "model_name" in fields
    return BoxmotRecord((height, width) if is_surely_height_first else None, letterbox)
