"""Respelling a graph for TensorRT 8, which JetPack 6.0 has. It computes the same."""

from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.onnx_graphs import Editor, attributes_of, clone, pruned, replace_items


def for_version_8(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store no integers for DequantizeLinear to read, and give each instance norm FP32 weights.

    Version 8 takes INT8 weights only as floats that pass through QuantizeLinear, and biases only as floats.
    Its parser reads an instance norm's weights as FP32, whatever their type.
    """
    model = clone(model)
    editor = Editor(model.graph)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    in_fp16 = {name for name, values in stored.items() if values.dtype == np.float16}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and set(node.input) <= set(stored):
            floats = _dequantised(node, *(stored[name] for name in node.input))
            if stored[node.input[0]].dtype != np.int8:
                editor.constant(floats, node.output[0])
                continue
            node.input[0] = editor.op("QuantizeLinear", editor.constant(floats), *node.input[1:], **attributes_of(node))
        elif node.op_type == "InstanceNormalization" and node.input[1] in in_fp16:
            weights = [editor.constant(stored[name].astype(np.float32)) for name in node.input[1:]]
            widened = editor.op("Cast", node.input[0], to=onnx.TensorProto.FLOAT)
            result = editor.op(node.op_type, widened, *weights, **attributes_of(node))
            editor.op("Cast", result, output=node.output[0], to=onnx.TensorProto.FLOAT16)
            continue
        editor.nodes.append(node)
    replace_items(model.graph.node, editor.nodes)
    return pruned(model)


def keep_fp32_layers(trt: Any, network: Any, config: Any, model: onnx.ModelProto) -> None:
    """Hold to FP32 the layers that an FP16 graph computes in it, such as norms and GeM, whose squares overflow FP16.

    In version 8 a Cast fixes the type of its own result, and no other layer's precision.
    """
    inferred = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*inferred.value_info, *inferred.output)}
    floats = {name for name, kind in types.items() if kind == onnx.TensorProto.FLOAT}
    made = ((name, node.op_type) for node in model.graph.node for name in node.output)
    is_fp32 = {name: name in floats and kind not in ("Cast", "Constant") for name, kind in made}
    is_kept = False
    # A node can become several layers, of which only the last bears its output's name.
    for index in reversed(range(network.num_layers)):
        layer = network.get_layer(index)
        result = layer.get_output(0)
        is_kept = is_fp32.get(result.name, is_kept)
        if is_kept and result.dtype in (trt.DataType.FLOAT, trt.DataType.HALF):
            layer.precision = trt.DataType.FLOAT
            layer.set_output_type(0, trt.DataType.FLOAT)
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)


def _dequantised(node: onnx.NodeProto, integers: Array, scale: Array, zero_point: Array | int = 0) -> Array:
    shape = [1] * integers.ndim
    if scale.size > 1:
        shape[attributes_of(node).get("axis", 1)] = -1
    zero_point = np.broadcast_to(zero_point, scale.shape).reshape(shape)
    return np.asarray((integers.astype(np.float64) - zero_point) * scale.reshape(shape), scale.dtype)
