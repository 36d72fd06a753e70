"""Reading, editing and running ONNX graphs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper

from reidrt.arrays import Array
from reidrt.errors import BackendUnavailableError
from reidrt.runtime.formats.onnx import in_running_order, inputs_of
from reidrt.runtime.libraries import library

Feeds = dict[str, Array]


def load(path: Path) -> onnx.ModelProto:
    """A model with its side files read in, functions inlined, constants as initializers and every node named."""
    model = onnx.load(path, format="protobuf")
    return tidy(inliner.inline_local_functions(model) if model.functions else model)


def tidy(model: onnx.ModelProto) -> onnx.ModelProto:
    graph, nodes, taken = model.graph, [], {""}
    for position, node in enumerate(in_running_order(graph)):
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            continue
        while node.name in taken:
            node.name = f"{node.name or node.op_type}_{position}"
        taken.add(node.name)
        nodes.append(node)
    assign(graph.node, nodes)
    constant = {tensor.name for tensor in graph.initializer}
    assign(graph.input, [value for value in graph.input if value.name not in constant])
    del graph.value_info[:]  # Stale after any edit, and ONNX Runtime trusts it.
    model.ir_version = max(model.ir_version, 7)  # Before 4, initializers had to be inputs too.
    return model


def copy(model: onnx.ModelProto) -> onnx.ModelProto:
    result = onnx.ModelProto()
    result.CopyFrom(model)
    return result


def assign(field: Any, items: Iterable[Any]) -> None:
    """Replace a repeated field's content. The items may come from that field."""
    kept = [type(item).FromString(item.SerializeToString()) for item in items]
    del field[:]
    field.extend(kept)


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def title(node: onnx.NodeProto) -> str:
    return f"node '{node.name}' ({node.op_type})"


def pixel_dependent(graph: onnx.GraphProto) -> set[str]:
    """The tensors whose values depend on the image. The rest are constants and arithmetic on shapes."""
    found = {graph.input[0].name}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and found.intersection(inputs_of(node)):
            found.update(filter(None, node.output))
    return found


def prune(graph: onnx.GraphProto) -> None:
    """Drop whatever the outputs do not need."""
    needed, kept = {value.name for value in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(inputs_of(node))
    assign(graph.node, reversed(kept))
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name not in needed:
            del graph.initializer[position]


def keep_output(graph: onnx.GraphProto, output: onnx.ValueInfoProto) -> None:
    """Make this the graph's only output."""
    assign(graph.output, [output])
    prune(graph)


def port(name: str, dtype: Any, shape: Sequence[int | str] | None) -> onnx.ValueInfoProto:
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


def session(model: onnx.ModelProto) -> Callable[[Feeds], list[Array]]:
    """Runs a model exactly as written, in plain ONNX Runtime, or without it in onnx's slow reference evaluator."""
    try:
        ort = library("onnxruntime")
    except BackendUnavailableError:
        from onnx.reference import ReferenceEvaluator

        evaluator = ReferenceEvaluator(model)
        return lambda feeds: list(map(np.asarray, evaluator.run(None, feeds)))
    options, quiet = ort.SessionOptions(), ort.RunOptions()
    options.log_severity_level = quiet.log_severity_level = 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    running = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda feeds: running.run(None, feeds, quiet)


def tapped(model: onnx.ModelProto, names: Sequence[str]) -> Callable[[Array], Feeds]:
    """A function from a batch of images to the values of the named tensors."""
    probe, source = copy(model), model.graph.input[0].name
    wanted = [name for name in dict.fromkeys(names) if name != source]
    assign(probe.graph.output, [onnx.ValueInfoProto(name=name) for name in wanted])
    run = session(probe) if wanted else lambda feeds: []
    return lambda images: {source: images} | dict(zip(wanted, run({source: images}), strict=True))


def fixed_batch(model: onnx.ModelProto) -> int:
    """0 where the batch is dynamic."""
    return int(model.graph.input[0].type.tensor_type.shape.dim[0].dim_value)


def computed(graph: onnx.GraphProto) -> list[str]:
    """Every tensor that a node makes, in running order."""
    return [name for node in graph.node for name in node.output if name]


def survey(model: onnx.ModelProto, images: Array) -> tuple[dict[str, tuple[int, ...]], Feeds]:
    """Every tensor's shape for this batch, and the values of those that do not depend on the pixels."""
    probe, live = copy(model), pixel_dependent(model.graph)
    editor = Editor(probe.graph)
    shape_names = {name: editor.op("Shape", name) for name in sorted(live)}
    probe.graph.node.extend(editor.nodes)
    steady = [name for name in computed(model.graph) if name not in live]
    found = tapped(probe, [*shape_names.values(), *steady])(images)
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    values |= {name: found[name] for name in steady}
    shapes = {name: tuple(found[alias].tolist()) for name, alias in shape_names.items()}
    return shapes | {name: value.shape for name, value in values.items()}, values


def cycled(images: Array, count: int) -> Array:
    """Exactly `count` images, repeating them if there are too few."""
    return images[np.arange(count) % len(images)]


def in_batches(images: Array, batch: int) -> list[Array]:
    """Whole batches that cover the images. The last is filled up with repeats."""
    return [cycled(images[start:], batch) for start in range(0, len(images), batch)]
