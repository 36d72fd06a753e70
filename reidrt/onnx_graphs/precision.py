"""Between FP32 and FP16 graphs."""

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.onnx_graphs.editing import Editor, clone, fixed_batch, node_title, pixel_dependent, pruned, replace_items
from reidrt.onnx_graphs.running import cycled, survey, with_outputs

FLOAT = onnx.TensorProto.FLOAT
HALF = onnx.TensorProto.FLOAT16
_HALF_LIMIT = float(np.finfo(np.float16).max)

_NORMS = {f"{kind}Normalization" for kind in ("Instance", "Layer", "Group", "Lp")}
_SQUARING = {"Pow", "ReduceL2", "ReduceSumSquare", *_NORMS}
_SUMS = {"ReduceMean", "ReduceSum", "GlobalAveragePool"}
_FOLLOWING = {*_SUMS, "Sqrt", "Reciprocal", "Add", "Mul", "Clip", "Max", "Expand"}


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
    """Store and compute in FP16 between casts, which is the form that TensorRT takes precision from.

    Norms and GeM stay in FP32. Their squares overflow, and TensorRT 8 misreads an FP16 instance norm's weights.
    """
    model = clone(model)
    graph = model.graph
    editor = Editor(model.graph)
    _, constants = survey(model, cycled(images, fixed_batch(model) or 1))
    stored = {tensor.name for tensor in graph.initializer}
    kept = _fp32_results(graph)
    result = graph.output[0].name
    in_fp32 = {graph.input[0].name, *kept, *(name for name, value in constants.items() if value.dtype == np.float32)}
    made = {} if result in kept else {result: editor.name("half")}
    others: dict[str, str] = {}

    def in_type(name: str, wanted: int) -> str:
        """Return a tensor in FP32 or FP16, converted if it is in the other."""
        if not name or (name in constants and name not in in_fp32) or (name in in_fp32) == (wanted == FLOAT):
            return made.get(name, name)
        if name not in others and name in stored:  # Clipped, because bounds such as Clip's are often the largest float.
            values = constants[name].clip(-_HALF_LIMIT, _HALF_LIMIT).astype(np.float16)
            others[name] = editor.constant(values, editor.name(name))
        elif name not in others:
            others[name] = editor.op("Cast", made.get(name, name), to=wanted)
        return others[name]

    for node in graph.node:
        if node.output[0] in kept:
            node.input[:] = [in_type(name, FLOAT) for name in node.input]
        elif node.output[0] not in constants:  # Arithmetic on shapes stays exact.
            last = 1 if node.op_type == "Resize" else len(node.input)  # Its scales must be float32.
            node.input[:last] = [in_type(name, HALF) for name in node.input[:last]]
            node.output[:] = [made.get(name, name) for name in node.output]
            _recast(node, FLOAT, HALF)
        editor.nodes.append(node)
    if made:
        editor.op("Cast", made[result], output=result, to=FLOAT)
    replace_items(graph.node, editor.nodes)
    return pruned(model)


def _fp32_results(graph: onnx.GraphProto) -> set[str]:
    """Find the results of norms and of GeM, whether each is one operator or spelled out."""
    live = pixel_dependent(graph)
    makers = {node.output[0]: node for node in graph.node}
    kept: set[str] = set()
    for node in graph.node:
        operands = live.intersection(node.input)
        is_square = node.op_type == "Mul" and node.input[0] == node.input[1]
        if operands and (node.op_type in _SQUARING or is_square):
            kept.add(node.output[0])
            before = makers.get(node.input[0])
            if before and before.op_type in ("Sub", "Clip"):  # Taking off the mean, or GeM's lower bound.
                kept.add(before.output[0])
                computed = (name for name in before.input[1:] if name in live and name in makers)
                kept.update(name for name in computed if makers[name].op_type == "ReduceMean")
        elif node.op_type == "Div" and node.input[1] in kept:
            kept.add(node.output[0])
        elif node.op_type in _FOLLOWING and operands and operands <= kept:
            is_after_a_norm = any(makers[name].op_type.endswith("Normalization") for name in operands)
            kept.update(() if is_after_a_norm else node.output)
    return kept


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
    kept = _fp32_results(graph)
    for node in (node for node in graph.node if node.output[0] not in kept):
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
