"""Reading and editing ONNX graphs."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir
from onnx import helper, inliner, numpy_helper
from onnx_ir.passes import common as passes

# Weight decay leaves dead channels with denormal weights, or with weights whose products are denormal.
# Those cannot affect a float32 result, and many processors take far longer to multiply them.
NEGLIGIBLE = 1e-20


class CycleError(ValueError):
    """A graph's nodes wait for each other."""


def load_onnx(path: Path) -> onnx.ModelProto:
    """Read a model with its side files, inline its functions, and tidy it."""
    model = onnx.load(path, format="protobuf")
    return tidy(inliner.inline_local_functions(model) if model.functions else model)


def tidy(model: onnx.ModelProto) -> onnx.ModelProto:
    """Sort the nodes, give each a name of its own, and store the constants as initializers.

    The standard asks for sorted nodes. Some FP16 converters append their casts, and the runtimes accept that.
    """
    editable = onnx_ir.from_proto(model)
    try:
        passes.TopologicalSortPass()(editable)
    except ValueError as error:
        raise CycleError(*error.args) from error
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(editable)
    passes.RemoveInitializersFromInputsPass()(editable)
    passes.NameFixPass()(editable)
    editable.ir_version = max(editable.ir_version, 7)  # Before 4, initializers had to be inputs too.
    return _as_proto(editable)


def pruned(model: onnx.ModelProto) -> onnx.ModelProto:
    """Drop whatever the outputs do not need."""
    editable = onnx_ir.from_proto(model)
    passes.RemoveUnusedNodesPass()(editable)
    return _as_proto(editable)


def with_only_outputs(model: onnx.ModelProto, *outputs: onnx.ValueInfoProto) -> onnx.ModelProto:
    result = clone(model)
    replace_items(result.graph.output, outputs)
    return pruned(result)


def _as_proto(editable: onnx_ir.Model) -> onnx.ModelProto:
    model = onnx_ir.to_proto(editable)
    del model.graph.value_info[:]  # Stale after any edit, and ONNX Runtime trusts it.
    return model


def clone(model: onnx.ModelProto) -> onnx.ModelProto:
    result = onnx.ModelProto()
    result.CopyFrom(model)
    return result


def replace_items(field: Any, items: Iterable[Any]) -> None:
    """Replace a repeated field's content. The items may come from that field."""
    kept = [type(item).FromString(item.SerializeToString()) for item in items]
    del field[:]
    field.extend(kept)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def node_title(node: onnx.NodeProto) -> str:
    return f"node '{node.name}' ({node.op_type})"


def pixel_dependent(graph: onnx.GraphProto) -> set[str]:
    """Return the tensors whose values depend on the image. The rest are constants and arithmetic on shapes."""
    found = {graph.input[0].name}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and found.intersection(inputs_of(node)):
            found.update(filter(None, node.output))
    return found


def value_info(name: str, dtype: Any, shape: Sequence[int | str] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class Editor:
    """Adds constants and nodes under names that the graph does not use yet. New nodes collect in `nodes`."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.nodes: list[onnx.NodeProto] = []
        self._taken = {name for node in graph.node for name in (node.name, *node.input, *node.output)}
        self._taken.update(tensor.name for tensor in graph.initializer)
        self._numbers = itertools.count()

    def name(self, hint: str) -> str:
        return next(name for number in self._numbers if (name := f"{hint}_r{number}") not in self._taken)

    def constant(self, values: Any, name: str | None = None) -> str:
        name = name or self.name("constant")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def op(self, kind: str, *inputs: str, output: str | None = None, **options: Any) -> str:
        name = self.name(kind.lower())
        self.nodes.append(helper.make_node(kind, inputs, [output or name], name, **options))
        return output or name


def fixed_batch(model: onnx.ModelProto) -> int:
    """Return the graph's batch size, or 0 where it is dynamic."""
    return int(model.graph.input[0].type.tensor_type.shape.dim[0].dim_value)


def computed_tensors(graph: onnx.GraphProto) -> list[str]:
    """Return every tensor that a node makes, in running order."""
    return [name for node in graph.node for name in node.output if name]


def inputs_of(node: onnx.NodeProto) -> list[str]:
    """Return the tensors that a node reads, with those that its branches and loop bodies read."""
    inner = [name for attribute in node.attribute for child in attribute.g.node for name in inputs_of(child)]
    return [name for name in (*node.input, *inner) if name]
