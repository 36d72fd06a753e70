"""The preprocessing that an IR's conversion record points to, or Ultralytics' notes beside it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from reidrt.arrays import Array
from reidrt.images import PRESETS
from reidrt.specs import ULTRALYTICS, Evidence, InputScaling, TensorSpec, scaling_evidence

_ZOO_MODEL = re.compile(r"(person|face)-reidentification-retail-\d+|vehicle-reid-\d+")


def has_ultralytics_notes(path: Path) -> bool:
    notes = path.with_name("metadata.yaml")
    return notes.is_file() and b"author: Ultralytics" in notes.read_bytes()


def stated_evidence(
    record: Mapping[str, str], by_ultralytics: bool, measured: InputScaling | None, port: TensorSpec
) -> Evidence | None:
    """Combine the record with what the graph was measured to do to its input."""
    scaling = measured or InputScaling()
    if name := _ZOO_MODEL.search(f"{record.get('model_name')} {record.get('input_model')}"):
        return Evidence(PRESETS["openvino-zoo"], f"its conversion record names Open Model Zoo's {name[0]}")
    # Model Optimizer could fuse the scale and the channel swap into the first convolution. The record keeps them.
    mean = _numbers(record.get("mean_values", ""), 0)
    scale = _numbers(record.get("scale_values") or record.get("scale", ""), 1)
    reverses = record.get("reverse_input_channels") == "True"
    order = [2, 1, 0] if reverses else [0, 1, 2]  # The values are for the channels after the swap.
    told = InputScaling(1 / scale[order], -mean[order] / scale[order], tuple(order))
    if (told.rescales or (reverses and not scaling.rescales)) and (found := scaling_evidence(told, port)):
        return replace(found, reason=f"by its conversion record, {found.reason}")
    if reverses and not scaling.reverses:
        return scaling_evidence(scaling._replace(order=told.order), port)
    return ULTRALYTICS if by_ultralytics and not scaling.rescales else None


def _numbers(text: str, default: float) -> Array:
    """Read one value per channel from such texts as "data[123.675,116.28,103.53]", "(255)" and "255.0"."""
    try:
        values = np.array(re.split(r"[\[(]", text)[-1].strip("]) ").replace(",", " ").split(), float)
    except ValueError:
        values = np.empty(0)
    return np.broadcast_to(values if values.size in (1, 3) and values.all() else default, 3).astype(float)
