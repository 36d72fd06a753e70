"""The graph that a GPU runtime is given."""

from contextlib import suppress

import onnx

from reidrt.arrays import Array
from reidrt.errors import ModelError, ParityError
from reidrt.onnx_graphs.batch import with_batch
from reidrt.onnx_graphs.interface import standard_graph
from reidrt.onnx_graphs.precision import fp16_overflow, to_fp16
from reidrt.onnx_graphs.running import in_batches
from reidrt.specs import Network


def graph_for_gpu(network: Network, images: Array, *, fp16: bool) -> onnx.ModelProto:
    """Return the standard graph, with a dynamic batch if it can have one."""
    model = standard_graph(network)
    if fp16 and (fault := fp16_overflow(model, in_batches(images, network.batch.minimum))):
        raise ParityError(f"{network.name} would give non-finite output in FP16: {fault}. Use FP32.")
    if network.gives_vectors:
        with suppress(ModelError):  # The scheduler can fill a fixed batch.
            model, _ = with_batch(model, images, None, network)
    return to_fp16(model, images) if fp16 else model
