"""What TensorRT 8.5 and 8.6 take, for the stand-in's parser. No such version can be installed without a GPU's packages.

The rules are read from builtin_op_importers.cpp and onnx2trt_utils.cpp on the branches 8.5-GA and 8.6-GA of
https://github.com/onnx/onnx-tensorrt. That integer weights are refused is the builder's rule, from NVIDIA's guide.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.onnx_graphs import attributes_of

# Those of the operators that 8.5 imports which an image network could hold. 8.6 adds two norms.
OPERATORS = {
    *("Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Clip", "Concat", "Constant", "ConstantOfShape"),
    *("Conv", "DequantizeLinear", "Div", "Equal", "Erf", "Exp", "Expand", "Flatten", "Floor", "Gather", "Gemm"),
    *("GlobalAveragePool", "GlobalMaxPool", "GridSample", "HardSigmoid", "HardSwish", "Identity"),
    *("InstanceNormalization", "LeakyRelu", "LpNormalization", "MatMul", "Max", "MaxPool", "Min", "Mul", "Neg", "Pad"),
    *("Pow", "PRelu", "QuantizeLinear", "Reciprocal", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum", "Relu"),
    *("Reshape", "Resize", "Shape", "Sigmoid", "Slice", "Softmax", "Split", "Sqrt", "Squeeze", "Sub", "Tanh", "Tile"),
    *("Transpose", "Unsqueeze", "Where"),
}
NEWEST_OPSET = 17
# The inputs that must be stored, by position, and those whose bytes the parser reads as FP32 whatever their type.
STORED = {"InstanceNormalization": (1, 2), "Slice": (3,), "Unsqueeze": (1,), "ReduceSum": (1,)}
READ_AS_FP32 = {"InstanceNormalization": (1, 2), "QuantizeLinear": (1,), "DequantizeLinear": (1,), "Resize": (2,)}


def faults(model):
    """List what TensorRT 8 would refuse or misread."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    found = [f"{node.name}: {fault}" for node in model.graph.node for fault in _faults_of(node, stored)]
    return found + [f"opset {entry.version}" for entry in model.opset_import if entry.version > NEWEST_OPSET]


def _faults_of(node, stored):
    kind = node.op_type
    options = attributes_of(node)
    inputs = {position: name for position, name in enumerate(node.input) if name}
    if kind not in OPERATORS:
        yield f"no importer for {kind}"
    for position, name in inputs.items():
        if position in STORED.get(kind, ()) and name not in stored:
            yield f"input {position} must be an initializer"
        if position in READ_AS_FP32.get(kind, ()) and name in stored and stored[name].dtype != np.float32:
            yield f"input {position} would be misread as FP32"
    if kind in ("QuantizeLinear", "DequantizeLinear"):
        yield from _quantiser_faults(node, stored)
    if kind.endswith("Pool") and (len(node.output) > 1 or set(options.get("dilations", [1])) != {1}):
        yield "a pool takes no dilation and gives no indices"
    if kind == "BatchNormalization" and options.get("training_mode"):
        yield "training mode"
    if kind == "Cast" and options["to"] == onnx.TensorProto.BFLOAT16:
        yield "an unknown type"
    if kind == "Resize" and options.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        yield "an unknown transformation"


def _quantiser_faults(node, stored):
    if len(node.input) != 3:
        yield "it needs a zero point"
        return
    scale, zero_point = (stored[name] for name in node.input[1:])
    if zero_point.any() or zero_point.dtype == np.uint8 or scale.size != zero_point.size or not (scale > 0).all():
        yield "quantisation must be symmetric, with positive scales"
    if node.op_type == "DequantizeLinear" and node.input[0] in stored:
        yield "weights must be floats that pass through QuantizeLinear"
