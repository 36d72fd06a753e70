"""Counting a network's weights and arithmetic, and finding what ties it to a batch size, in each format."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, NamedTuple

from reidrt.arrays import Array
from reidrt.runtime.formats import openvino, tflite
from reidrt.runtime.protocol import Network


class Census(NamedTuple):
    parameters: int
    multiply_adds: int
    """For one crop, in convolutions and matrix products."""
    operators: dict[str, int]
    hazards: list[str]


def take_census(file_format: str, network: Network, images: Array) -> Census:
    """`images` are a few unlike crops, preprocessed, as NCHW."""
    if file_format == "onnx":
        return _onnx(network, images)
    return _openvino(network) if file_format == "openvino" else _tflite(network)


def _onnx(network: Network, images: Array) -> Census:
    from reidrt.convert import graphs
    from reidrt.convert.passes.batch import opened
    from reidrt.convert.passes.repair import UnrepairableError
    from reidrt.convert.source import standard_graph

    original = graphs.load(network.path).graph
    model, batch = standard_graph(network), network.batch.minimum
    shapes, _ = graphs.survey(model, graphs.cycled(images, batch))
    work = 0
    for node in model.graph.node:
        results = math.prod(shapes[node.output[0]])
        if node.op_type in ("Conv", "ConvInteger", "QLinearConv"):
            work += results * math.prod(shapes[node.input[3 if node.op_type == "QLinearConv" else 1]][1:])
        elif node.op_type in ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"):
            work += results * shapes[node.input[0]][0 if graphs.attributes(node).get("transA") else -1]
    try:
        hazards = [
            f"{node} is tied to the batch size; `export` repairs that"
            for node in opened(model, images, network.batch)[1]
        ]
    except UnrepairableError as error:
        hazards = [f"{error}; that cannot be repaired"]
    # Scalars and 64-bit integers are bounds, scales and shapes.
    weights = [t for t in original.initializer if t.dims and t.data_type != t.INT64]
    operators = Counter(node.op_type for node in original.node)
    return Census(sum(math.prod(t.dims) for t in weights), work // batch, dict(operators.most_common()), hazards)


def _openvino(network: Network) -> Census:
    model, batch = openvino.read_model(network.path), network.batch.minimum
    model.reshape(list(network.input_shape(batch)))
    parameters, work, hazards, operators = 0, 0, [], Counter[str]()
    for node in model.get_ordered_ops():
        kind, result = node.get_type_name(), _sides(node.output(0))
        if kind == "Constant":
            parameters += (
                math.prod(result) if result and node.get_element_type().get_type_name() not in ("i32", "i64") else 0
            )
            continue
        operators[kind] += kind not in ("Parameter", "Result")
        if kind in ("Convolution", "GroupConvolution"):
            work += math.prod(result) * math.prod(_sides(node.input_value(1))) // result[1]
        elif kind == "MatMul":
            work += math.prod(result) * _sides(node.input_value(0))[-2 if node.get_attributes()["transpose_a"] else -1]
        elif (
            kind == "Reshape"
            and _is_fixed(openvino.small_constant(node.input_value(1)))
            and _sides(node.input_value(0))[:1] == [batch]
        ):
            hazards.append(f"layer '{node.get_friendly_name()}' (Reshape) holds the batch size in a constant")
    return Census(parameters, work // batch, dict((+operators).most_common()), hazards)


def _sides(tensor: Any) -> list[int]:
    return [side.min_length for side in tensor.get_partial_shape()]


def _tflite(network: Network) -> Census:
    graph, batch = tflite.Graph(network.path.read_bytes()), network.batch.minimum
    shapes = {index: details["shape"].tolist() for index, details in graph.tensors.items()}
    work, hazards, biases = 0, [], set()
    for op in graph.operators:
        kind, inputs, result = op["op_name"], op["inputs"].tolist(), shapes[op["outputs"][0]]
        if kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            work += math.prod(result) * math.prod(shapes[inputs[1]]) // result[-1]
            biases.update(inputs[2:])
        elif kind == "BATCH_MATMUL":
            work += math.prod(result) * shapes[inputs[0]][-1]
        elif kind == "RESHAPE" and len(inputs) > 1 and _is_fixed(graph.small_constant(inputs[1])):
            hazards.append(f"operator {op['index']} (RESHAPE) holds the batch size in a constant")
    weights = [
        i for i in graph.constants if i in biases or graph.tensors[i]["dtype"].__name__ not in ("int32", "int64")
    ]
    operators = Counter(op["op_name"] for op in graph.operators)
    return Census(sum(math.prod(shapes[i]) for i in weights), work // batch, dict(operators.most_common()), hazards)


def _is_fixed(target_shape: Array | None) -> bool:
    return target_shape is not None and target_shape.size > 0 and bool(target_shape[0] > 0)
