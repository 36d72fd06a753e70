"""Channel gates that stay in ONNX Runtime's blocked layout.

On x86 it keeps maps in blocks of 8 or 16 channels, but has no blocked form of a gate's multiplication, so it
converts each stream out and back. That multiplication is a 1x1 depthwise convolution whose weights change with the
crop. So each gate is replaced by such a convolution with marked weights, ONNX Runtime lays the graph out, and then
the marks are replaced by the gates' results. The outcome suits only this version on this kind of processor.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidrt.graph import Editor, GateGroup, clone, find_gates, hand_out, load_onnx, pruned, with_gate_nodes
from reidrt.libraries import ONNX_RUNTIME

_BLOCKED = "com.microsoft.nchwc"
_MAX_CHANNELS = 32  # Channels. Beside wider streams' arithmetic the conversions cost little, and this gained nothing.
_FIRST_MARK = 2.0**20


def with_blocked_gates(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """Lay a graph out with its gates in blocks. None where there is nothing to gain, or no blocked layout."""
    marked = clone(model)
    groups = [group for group in find_gates(marked) if len(group.weights[2]) <= _MAX_CHANNELS]
    widths = {node.name: len(group.weights[2]) for group in groups for node in group.products}
    if not widths:
        return None
    marks = {name: _FIRST_MARK + number for number, name in enumerate(widths)}
    editor = Editor(marked.graph)
    for node in marked.graph.node:
        if width := widths.get(node.name):
            inputs = [node.input[0], editor.constant(np.full((width, 1, 1, 1), marks[node.name], np.float32))]
            node.CopyFrom(helper.make_node("Conv", inputs, node.output, node.name, group=width, kernel_shape=[1, 1]))

    result = _laid_out(pruned(marked))
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in result.graph.initializer}
    layers = (node for node in result.graph.node if (node.domain, node.op_type) == (_BLOCKED, "Conv"))
    by_mark = {float(stored[node.input[1]].flat[0]): node for node in layers}
    editor = Editor(result.graph)
    if not set(marks.values()) <= set(by_mark):
        return None
    for group in groups:
        takers = [by_mark[marks[node.name]] for node in group.products]
        _add_gate(editor, group, takers, len(stored[takers[0].input[1]]))
    return with_gate_nodes(result, editor)


def _laid_out(model: onnx.ModelProto) -> onnx.ModelProto:
    ort = ONNX_RUNTIME.load()
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        path = Path(folder, "laid-out.onnx")
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        options.optimized_model_filepath = str(path)
        ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return load_onnx(path)


def _add_gate(editor: Editor, group: GateGroup, takers: list[onnx.NodeProto], width: int) -> None:
    """Compute a group's gates as one batch, and hand them to the marked convolutions.

    `width` is the channel count, padded to whole blocks. At one pixel, blocked and plain are the same layout.
    """
    first, first_bias, second, second_bias = group.weights
    padding = 0, width - len(second)
    layers = [
        (np.pad(first[:, :, 0, 0], [(0, 0), padding]), first_bias, "Relu"),
        (np.pad(second[:, :, 0, 0], [padding, (0, 0)]), np.pad(second_bias, padding), "Sigmoid"),
    ]
    means = (editor.op("GlobalAveragePool", node.input[0], domain=_BLOCKED) for node in takers)
    values = editor.op("Flatten", editor.op("Concat", *means, axis=0))
    for kernel, bias, activation in layers:
        values = editor.op(
            activation, editor.op("Gemm", values, editor.constant(kernel), editor.constant(bias), transB=1)
        )
    hand_out(editor, editor.op("Reshape", values, editor.constant(np.array([-1, 1, 1, 1]))), takers, width)
