"""Undoing a batch size that was edited by hand into a file which was exported for batch 1."""

from pathlib import Path

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.onnx_graphs import clone, load_onnx, reference_session
from reidrt.specs import TensorSpec, probe_shape


def with_edited_batch_undone(path: Path, port: TensorSpec) -> tuple[bytes, int | None]:
    """Return the file at batch 1 and the size that it declared, if it runs at 1 and not at that size."""
    model = load_onnx(path)
    declared = model.graph.input[0].type.tensor_type.shape.dim[0].dim_value
    shape = probe_shape(port)
    if shape is None or (declared and _gives_a_row_each(model, np.zeros(shape, port.dtype))):
        return b"", None
    mended = clone(model)
    for value in (*mended.graph.input, *mended.graph.output):
        for first in value.type.tensor_type.shape.dim[:1]:
            first.dim_value = 1
    if not _gives_a_row_each(mended, np.zeros((1, *shape[1:]), port.dtype)):
        return b"", None
    return mended.SerializeToString(), declared


def _gives_a_row_each(model: onnx.ModelProto, images: Array) -> bool:
    try:
        outputs = reference_session(model)({model.graph.input[0].name: images})
    except MemoryError:
        raise
    except Exception:  # However the runtime objects, the graph does not work at that size.
        return False
    return len(images) == 1 or any(output.shape[:1] == (len(images),) for output in outputs)
