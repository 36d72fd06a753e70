"""From an IR's files to an ONNX graph and its description."""

from __future__ import annotations

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from reidrt.backends.onnx.describe import describe_onnx
from reidrt.backends.openvino.core import weights_file
from reidrt.backends.openvino.document import read_document
from reidrt.backends.openvino.reader import ir_as_onnx
from reidrt.backends.openvino.record import stated_evidence
from reidrt.network import Description, Precision


def translate_ir(path: Path, name: str, by_ultralytics: bool) -> tuple[bytes, Description, Precision]:
    """Return the graph, its description, and the type in which the IR stores most of its weights."""
    document = read_document(path, name)
    weights = weights_file(path)
    content = ir_as_onnx(document, weights.read_bytes() if weights.exists() else b"", name).SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder, "graph.onnx")
        graph.write_bytes(content)
        description = describe_onnx(graph, partial(stated_evidence, document.record, by_ultralytics))
    sizes: Counter[str] = Counter()
    for layer in document.layers:
        if layer.kind == "Const":
            sizes[layer.attributes["element_type"]] += int(layer.attributes["size"])
    return content, description, "fp16" if 2 * sizes["f16"] > sizes["f32"] else "fp32"
