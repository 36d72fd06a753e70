"""Between FP32 and FP16 graphs."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.convert import graphs

FLOAT, HALF = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
_HALF_LIMIT = float(np.finfo(np.float16).max)


def widen(graph: onnx.GraphProto) -> None:
    """Make every FP16 tensor and cast FP32."""
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    for tensor in tensors:
        if tensor.data_type == HALF:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for node in graph.node:
        _recast(node, HALF, FLOAT)


def halve(model: onnx.ModelProto, images: Array) -> None:
    """Store and compute in FP16 between a cast at each end, which is the form that TensorRT takes precision from."""
    graph, editor = model.graph, graphs.Editor(model.graph)
    _, steady = graphs.survey(model, images)
    stored = {tensor.name for tensor in graph.initializer}
    source, result = graph.input[0].name, graph.output[0].name
    halved = {source: editor.op("Cast", source, to=HALF), result: editor.name("half")}

    def half_of(name: str) -> str:
        if name not in halved and name in steady and steady[name].dtype == np.float32:
            if name in stored:  # Clipped, because bounds such as Clip's are often the largest float32.
                values = steady[name].clip(-_HALF_LIMIT, _HALF_LIMIT).astype(np.float16)
                halved[name] = editor.constant(values, editor.name(name))
            else:
                halved[name] = editor.op("Cast", name, to=HALF)
        return halved.get(name, name)

    for node in graph.node:
        if node.output[0] not in steady:  # Arithmetic on shapes stays exact.
            last = 1 if node.op_type == "Resize" else len(node.input)  # Its scales must be float32.
            node.input[:last] = [half_of(name) for name in node.input[:last]]
            node.output[:] = [halved.get(name, name) for name in node.output]
            _recast(node, FLOAT, HALF)
        editor.nodes.append(node)
    editor.op("Cast", halved[result], output=result, to=FLOAT)
    graphs.assign(graph.node, editor.nodes)
    graphs.prune(graph)


def overflow(model: onnx.ModelProto, batches: list[Array]) -> str:
    """The first node of an FP32 graph whose weights or results FP16 cannot hold, in words. Empty if there is none.

    Running the FP16 file would not show this on a CPU, which computes it in FP32.
    """
    graph = model.graph
    peaks = {tensor.name: _peak(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    run = graphs.tapped(model, sorted(graphs.pixel_dependent(graph)))
    for images in batches:
        for name, values in run(images).items():
            peaks[name] = max(peaks.get(name, 0), _peak(values))
    for node in graph.node:
        for name in node.output if node.op_type == "Clip" else (*node.input, *node.output):
            if peaks.get(name, 0) > _HALF_LIMIT:
                return f"{graphs.title(node)} reaches {peaks[name]:.3g}, and FP16 ends at {_HALF_LIMIT:g}"
    return ""


def _peak(values: Array) -> float:
    return float(np.abs(values).max(initial=0)) if values.dtype == np.float32 else 0


def _recast(node: onnx.NodeProto, old: int, new: int) -> None:
    for attribute in node.attribute:
        if node.op_type == "Cast" and attribute.name == "to" and attribute.i == old:
            attribute.i = new
