"""Reading an OpenVINO IR as an FP32 ONNX graph, without OpenVINO.

It knows the operators that embedding networks use. Any other operator, version or attribute is refused by name.
"""

import graphlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import onnx
from onnx import helper

from reidrt.backends.onnx.describe import describe_onnx
from reidrt.backends.openvino.core import weights_file
from reidrt.backends.openvino.document import Document, Layer, read_document
from reidrt.backends.openvino.reader.operators import OPERATORS
from reidrt.backends.openvino.reader.translation import Port, Translation
from reidrt.backends.openvino.record import stated_evidence
from reidrt.backends.openvino.ssd import cut_at_heads
from reidrt.errors import ModelError, UnsupportedError, require
from reidrt.specs import METADATA_KEY, SSD_NOTE, Description, Precision


def translate_ir(path: Path, name: str, by_ultralytics: bool) -> tuple[bytes, Description, Precision]:
    """Return the graph, its description, and the type in which the IR stores most of its weights."""
    document = read_document(path, name)
    weights = weights_file(path).read_bytes() if weights_file(path).exists() else b""
    try:
        body, decoding = cut_at_heads(document, weights)
    except UnsupportedError:
        model = ir_as_onnx(document, weights, name)
    else:
        model = ir_as_onnx(body, weights, name)
        model.metadata_props.add(key=SSD_NOTE, value=decoding)
        for value in (*model.graph.input, *model.graph.output):
            for axis, side in zip("hw", value.type.tensor_type.shape.dim[2:], strict=True):
                side.dim_param = f"{value.name}_{axis}"
    content = model.SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "graph.onnx")
        graph.write_bytes(content)
        description = describe_onnx(graph, partial(stated_evidence, document.record, by_ultralytics))
    sizes: Counter[str] = Counter()
    for layer in document.layers:
        if layer.kind == "Const":
            sizes[layer.attributes["element_type"]] += int(layer.attributes["size"])
    return content, description, "fp16" if 2 * sizes["f16"] > sizes["f32"] else "fp32"


def ir_as_onnx(document: Document, weights: bytes, name: str) -> onnx.ModelProto:
    """Translate layer by layer, and hold the result's shapes to those that the file declares."""
    layers = {layer.id: layer for layer in document.layers}
    for layer in document.layers:  # First, so that a quantised file is refused for its quantisers.
        with _refusing(layer, name):
            require(layer.kind in OPERATORS, "there is no translation for this operator")
    sources = {key: [document.edges[key, port] for port in layer.input_ports] for key, layer in layers.items()}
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
