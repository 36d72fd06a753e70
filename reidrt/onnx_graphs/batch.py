"""Changing a graph's batch size, and proving the result."""

import logging
from pathlib import Path

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.errors import ModelError
from reidrt.onnx_graphs.editing import clone, fixed_batch, load_onnx, node_title, pixel_dependent
from reidrt.onnx_graphs.repair import Repair, UnrepairableError, roughly_equal
from reidrt.onnx_graphs.running import cycled, reference_session
from reidrt.specs import BatchRule, Network, TensorSpec, probe_shape

_log = logging.getLogger(__name__)


def with_batch(
    model: onnx.ModelProto, images: Array, batch: int | None, source: Network
) -> tuple[onnx.ModelProto, list[str]]:
    """Give a standard graph another batch size, or any with None. Also lists the nodes that were repaired."""
    if batch == fixed_batch(model):
        return model, []
    try:
        result, repairs = with_dynamic_batch(model, images, source.batch)
    except UnrepairableError as error:
        if source.batch.fixed:
            raise ModelError(
                f"Cannot change the batch size of {source.name}: {error}. ReIDModel runs the file as it is, for any "
                f"number of crops. Export it with batch={source.batch.minimum}, or from its original framework."
            ) from None
        # It claims any batch already, so nothing gets worse.
        result = clone(model)
        repairs = []
        _log.warning("%s is right only at batch 1, and cannot be repaired: %s.", source.name, error)
    _declare(result, batch)
    return result, repairs


def with_dynamic_batch(model: onnx.ModelProto, images: Array, rule: BatchRule) -> tuple[onnx.ModelProto, list[str]]:
    """Open a graph's batch. It is taken as right at its declared size. `rule` is its file's own."""
    old = fixed_batch(model)
    run = reference_session(model)
    source = model.graph.input[0].name
    expected = np.concatenate([run({source: cycled(image[None], old)})[0][:1] for image in images[:5]])

    def proven(candidate: onnx.ModelProto) -> bool:
        _declare(candidate, None)
        try:
            attempt = reference_session(candidate)
            # The last size is past the old one, where a slice that was made for it would start to drop rows.
            sizes = sorted({1, 2, 5, old + 1})
            return all(roughly_equal(attempt({source: cycled(images[:5], n)})[0], cycled(expected, n)) for n in sizes)
        except Exception:  # However the runtime objects, the graph does not work at that size.
            return False

    result = clone(model)
    # Trials in ONNX Runtime would pass a Squeeze with no axes, but its rank then changes with the batch.
    bare_squeeze = any(node.op_type == "Squeeze" and len(node.input) == 1 for node in model.graph.node)
    if not bare_squeeze and not _slices_the_batch(model) and proven(result):
        return result, []
    result, repairs = Repair(model, images, single=rule.maximum == 1).run()
    if not proven(result):
        raise UnrepairableError(f"{node_title(model.graph.node[-1])} gives other rows even after the repairs")
    return result, repairs


def _slices_the_batch(model: onnx.ModelProto) -> bool:
    """Tell whether a slice ends at a constant on the first axis. That can fail at a size that no trial reaches."""
    slices = [node for node in model.graph.node if node.op_type == "Slice" and len(node.input) > 2]
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    live = pixel_dependent(model.graph)
    for node in slices:
        ends, axes = (stored.get(name) for name in (*node.input, "")[2:4])
        if node.input[0] in live and ends is not None:
            bounds = onnx.numpy_helper.to_array(ends).tolist()
            sides = range(len(bounds)) if axes is None else onnx.numpy_helper.to_array(axes).tolist()
            if any(axis == 0 and 0 < end < 2**31 - 1 for axis, end in zip(sides, bounds, strict=True)):
                return True
    return False


def _declare(model: onnx.ModelProto, batch: int | None) -> None:
    for value in (*model.graph.input, *model.graph.output):
        first = value.type.tensor_type.shape.dim[0]
        if batch:
            first.dim_value = batch
        else:
            first.dim_param = "batch"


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
