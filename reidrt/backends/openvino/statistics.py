"""Counting the weights and arithmetic of an OpenVINO model."""

import math
from collections import Counter
from typing import Any

from reidrt.backends.openvino.core import read_model
from reidrt.backends.openvino.describe import small_constant
from reidrt.specs import ModelStats, Network, fixes_batch


def count_openvino(network: Network) -> ModelStats:
    """Count a model's weights and multiply-adds, and list the reshapes that hold the batch size."""
    model = read_model(network.path)
    batch = network.batch.minimum
    model.reshape(list(network.input_shape(batch)))
    parameters = 0
    work = 0
    hazards = []
    operators = Counter[str]()
    for node in model.get_ordered_ops():
        kind = node.get_type_name()
        result = _sides(node.output(0))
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
            and fixes_batch(small_constant(node.input_value(1)))
            and _sides(node.input_value(0))[:1] == [batch]
        ):
            hazards.append(f"layer '{node.get_friendly_name()}' (Reshape) holds the batch size in a constant")
    return ModelStats(parameters, work // batch, dict((+operators).most_common()), hazards)


def _sides(tensor: Any) -> list[int]:
    return [side.min_length for side in tensor.get_partial_shape()]
