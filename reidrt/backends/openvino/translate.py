"""From an IR's files to an ONNX graph and its description."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from reidrt.backends.onnx.describe import describe_onnx
from reidrt.backends.openvino.core import weights_file
from reidrt.backends.openvino.document import read_document
from reidrt.backends.openvino.reader import ir_as_onnx
from reidrt.backends.openvino.record import stated_evidence
from reidrt.backends.openvino.ssd import cut_at_heads
from reidrt.errors import UnsupportedError
from reidrt.specs import SSD_NOTE, Description, Precision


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
