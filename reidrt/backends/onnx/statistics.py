"""Counting the weights and arithmetic of an ONNX model."""

import math
from collections import Counter

from reidrt.arrays import Array
from reidrt.onnx_graphs import (
    UnrepairableError,
    attributes_of,
    cycled,
    load_onnx,
    standard_graph,
    survey,
    with_dynamic_batch,
)
from reidrt.specs import ModelStats, Network


def count_onnx(network: Network, images: Array) -> ModelStats:
    """Count a graph's weights and multiply-adds, and try to open its batch to find the hazards."""

    original = load_onnx(network.path).graph
    model = standard_graph(network)
    batch = network.batch.minimum
    shapes, _ = survey(model, cycled(images, batch))
    work = 0
    for node in model.graph.node:
        results = math.prod(shapes[node.output[0]])
        if node.op_type in ("Conv", "ConvInteger", "QLinearConv"):
            work += results * math.prod(shapes[node.input[3 if node.op_type == "QLinearConv" else 1]][1:])
        elif node.op_type in ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"):
            work += results * shapes[node.input[0]][0 if attributes_of(node).get("transA") else -1]
    try:
        hazards = [
            f"{node} is tied to the batch size; `export` repairs that"
            for node in with_dynamic_batch(model, images, network.batch)[1]
        ]
    except UnrepairableError as error:
        hazards = [f"{error}; that cannot be repaired"]
    # Scalars and 64-bit integers are bounds, scales and shapes.
    weights = [t for t in original.initializer if t.dims and t.data_type != t.INT64]
    operators = Counter(node.op_type for node in original.node)
    return ModelStats(sum(math.prod(t.dims) for t in weights), work // batch, dict(operators.most_common()), hazards)
