"""Counting the weights and arithmetic of a TFLite model."""

import math
from collections import Counter

from reidrt.backends.tflite.describe import FileGraph
from reidrt.specs import ModelStats, Network, fixes_batch


def count_tflite(network: Network) -> ModelStats:
    """Count a model's weights and multiply-adds, and list the reshapes that hold the batch size."""
    graph = FileGraph(network.path.read_bytes())
    batch = network.batch.minimum
    shapes = {index: details["shape"].tolist() for index, details in graph.tensors.items()}
    work = 0
    hazards = []
    biases = set()
    for position, op in enumerate(graph.operators):
        kind = op.kind
        inputs = op.inputs
        result = shapes[op.outputs[0]]
        if kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            work += math.prod(result) * math.prod(shapes[inputs[1]]) // result[-1]
            biases.update(inputs[2:])
        elif kind == "BATCH_MATMUL":
            work += math.prod(result) * shapes[inputs[0]][-1]
        elif kind == "RESHAPE" and len(inputs) > 1 and fixes_batch(graph.small_constant(inputs[1])):
            hazards.append(f"operator {position} (RESHAPE) holds the batch size in a constant")
    weights = [
        i for i in graph.constants if i in biases or graph.tensors[i]["dtype"].__name__ not in ("int32", "int64")
    ]
    operators = Counter(op.kind for op in graph.operators)
    return ModelStats(sum(math.prod(shapes[i]) for i in weights), work // batch, dict(operators.most_common()), hazards)
