"""Reading an OpenVINO IR as an FP32 ONNX graph, without OpenVINO.

It knows the operators that embedding networks use. Any other operator, version or attribute is refused by name.
"""

import graphlib
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
from onnx import helper

from reidrt.backends.openvino.document import Document, Layer
from reidrt.backends.openvino.reader.operators import OPERATORS
from reidrt.backends.openvino.reader.translation import Port, Translation
from reidrt.errors import ModelError, UnsupportedError, require
from reidrt.specs import METADATA_KEY


def ir_as_onnx(document: Document, weights: bytes, name: str) -> onnx.ModelProto:
    """Translate layer by layer, and hold the result's shapes to those that the file declares."""
    layers = {layer.id: layer for layer in document.layers}
    for layer in document.layers:  # First, so that a quantised file is refused for its quantisers.
        with _refusing(layer, name):
            require(layer.kind in OPERATORS, "there is no translation for this operator")
    sources: dict[str, list[Port]] = {
        key: [document.edges[key, port] for port in layer.input_ports] for key, layer in layers.items()
    }
    translation = Translation(weights, [port for ports in sources.values() for port in ports])
    results = [layer for layer in document.layers if layer.kind == "Result"]
    order = graphlib.TopologicalSorter({key: [source for source, _ in ports] for key, ports in sources.items()})
    inner = [layers[key] for key in order.static_order() if layers[key].kind != "Result"]
    for layer in (*inner, *results):
        with _refusing(layer, name):
            translation.add(layer, sources[layer.id], OPERATORS[layer.kind])
    model = translation.finish()
    if document.metadata:
        helper.set_model_props(model, {METADATA_KEY: document.metadata})
    return model


@contextmanager
def _refusing(layer: Layer, name: str) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise ModelError(
            f"Cannot read {layer} of {name} without OpenVINO: {error}. Run the file with backend='openvino'."
        ) from None
