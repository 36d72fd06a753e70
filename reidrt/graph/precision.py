"""Between FP32 and FP16 graphs."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.graph.editing import Editor, clone, fixed_batch, node_title, pixel_dependent, pruned, replace_items
from reidrt.graph.running import cycled, survey, with_outputs

FLOAT = onnx.TensorProto.FLOAT
HALF = onnx.TensorProto.FLOAT16
_HALF_LIMIT = float(np.finfo(np.float16).max)


def to_fp32(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make every FP16 tensor and cast FP32."""
    model = clone(model)
    graph = model.graph
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    for tensor in tensors:
        if tensor.data_type == HALF:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for node in graph.node:
        _recast(node, HALF, FLOAT)
    return model


def to_fp16(model: onnx.ModelProto, images: Array) -> onnx.ModelProto:
    """Store and compute in FP16 between a cast at each end, which is the form that TensorRT takes precision from."""
    model = clone(model)
    graph = model.graph
    editor = Editor(model.graph)
    _, constants = survey(model, cycled(images, fixed_batch(model) or 1))
    stored = {tensor.name for tensor in graph.initializer}
    source = graph.input[0].name
    result = graph.output[0].name
    halved = {source: editor.op("Cast", source, to=HALF), result: editor.name("half")}

    def half_of(name: str) -> str:
        if name not in halved and name in constants and constants[name].dtype == np.float32:
            if name in stored:  # Clipped, because bounds such as Clip's are often the largest float32.
                values = constants[name].clip(-_HALF_LIMIT, _HALF_LIMIT).astype(np.float16)
                halved[name] = editor.constant(values, editor.name(name))
            else:
                halved[name] = editor.op("Cast", name, to=HALF)
        return halved.get(name, name)

    for node in graph.node:
        if node.output[0] not in constants:  # Arithmetic on shapes stays exact.
            last = 1 if node.op_type == "Resize" else len(node.input)  # Its scales must be float32.
            node.input[:last] = [half_of(name) for name in node.input[:last]]
            node.output[:] = [halved.get(name, name) for name in node.output]
            _recast(node, FLOAT, HALF)
        editor.nodes.append(node)
    editor.op("Cast", halved[result], output=result, to=FLOAT)
    replace_items(graph.node, editor.nodes)
    return pruned(model)


def fp16_overflow(model: onnx.ModelProto, batches: list[Array]) -> str | None:
    """Name the first node of an FP32 graph whose weights or results FP16 cannot hold, if there is one.

    Running the FP16 file would not show this on a CPU, which computes it in FP32.
    """
    graph = model.graph
    peaks = {tensor.name: _peak(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    run = with_outputs(model, sorted(pixel_dependent(graph)))
    for images in batches:
        for name, values in run(images).items():
            peaks[name] = max(peaks.get(name, 0), _peak(values))
    for node in graph.node:
        for name in node.output if node.op_type == "Clip" else (*node.input, *node.output):
            if peaks.get(name, 0) > _HALF_LIMIT:
                return f"{node_title(node)} reaches {peaks[name]:.3g}, and FP16 ends at {_HALF_LIMIT:g}"
    return None


def _peak(values: Array) -> float:
    return float(np.abs(values).max(initial=0)) if values.dtype == np.float32 else 0


def _recast(node: onnx.NodeProto, old: int, new: int) -> None:
    for attribute in node.attribute:
        if node.op_type == "Cast" and attribute.name == "to" and attribute.i == old:
            attribute.i = new
