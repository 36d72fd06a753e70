"""From anyone's ONNX file to the standardised FP32 graph that the writers take."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.convert import graphs, tflite
from reidrt.convert.passes.batch import with_batch
from reidrt.convert.passes.interface import standardise
from reidrt.convert.passes.precision import halve, overflow, widen
from reidrt.convert.passes.repair import agree
from reidrt.convert.tflite.lowering import NHWC
from reidrt.errors import ModelError, ParityError
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import Network


def standard_graph(network: Network) -> onnx.ModelProto:
    """At the network's smallest batch, which is the one that its self-check takes as right."""
    model = standardise(graphs.load(network.path), network)
    widen(model.graph)
    return model


def as_tflite(network: Network, images: Array, *, dynamic: bool) -> bytes:
    """The network for `backend="tflite"`, held against the ONNX graph before anyone runs it."""
    model = standard_graph(network)
    batch = graphs.cycled(images, network.batch.minimum)
    expected = graphs.session(model)({network.input.name: batch})[0]
    if dynamic:
        model, _ = with_batch(model, images, None, network)
    content = tflite.lower(model, images, network.name, half=False, metadata={})
    run = library("tflite").Interpreter(model_content=content).get_signature_runner()
    if not agree(run(images=batch.transpose(NHWC).copy())["features"], expected):
        raise ParityError(f"{network.name} gives other embeddings once converted to TFLite. Use another backend.")
    return content


def for_gpu(network: Network, images: Array, *, half: bool) -> tuple[onnx.ModelProto, Array]:
    """The graph with a dynamic batch if it can have one, and the rows that it gave for `images` before any change."""
    model = standard_graph(network)
    batches, run = graphs.in_batches(images, network.batch.minimum), graphs.session(model)
    expected = np.concatenate([run({network.input.name: batch})[0] for batch in batches])[: len(images)]
    if half and (fault := overflow(model, batches)):
        raise ParityError(f"{network.name} would give non-finite output in FP16: {fault}. Use FP32.")
    with suppress(ModelError):  # The scheduler can fill a fixed batch.
        model, _ = with_batch(model, images, None, network)
    if half:
        halve(model, graphs.cycled(images, graphs.fixed_batch(model) or 1))
    return model, expected
