"""Running an ONNX graph exactly as written, to see its shapes and values."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import numpy_helper

from reidrt.arrays import Array
from reidrt.errors import BackendUnavailableError
from reidrt.libraries import ONNX_RUNTIME
from reidrt.onnx_graphs.editing import Editor, clone, computed_tensors, pixel_dependent, replace_items

Feeds = dict[str, Array]

_FATAL_ONLY = 4


def reference_session(model: onnx.ModelProto) -> Callable[[Feeds], list[Array]]:
    """Runs a model exactly as written, in plain ONNX Runtime, or without it in onnx's reference evaluator."""
    try:
        ort = ONNX_RUNTIME.load()
    except BackendUnavailableError:
        from reidrt.onnx_graphs.evaluator import evaluator

        evaluating = evaluator(model)
        return lambda feeds: list(map(np.asarray, evaluating.run(None, feeds)))
    options = ort.SessionOptions()
    quiet = ort.RunOptions()
    options.log_severity_level = quiet.log_severity_level = _FATAL_ONLY
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    running = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return lambda feeds: running.run(None, feeds, quiet)


def with_outputs(model: onnx.ModelProto, names: Sequence[str]) -> Callable[[Array], Feeds]:
    """Return a function from a batch of images to the values of the named tensors."""
    probe = clone(model)
    source = model.graph.input[0].name
    wanted = [name for name in dict.fromkeys(names) if name != source]
    replace_items(probe.graph.output, [onnx.ValueInfoProto(name=name) for name in wanted])
    run = reference_session(probe) if wanted else lambda feeds: []
    return lambda images: {source: images} | dict(zip(wanted, run({source: images}), strict=True))


def survey(model: onnx.ModelProto, images: Array) -> tuple[dict[str, tuple[int, ...]], Feeds]:
    """Return every tensor's shape for this batch, and the values of those that do not depend on the pixels."""
    probe = clone(model)
    live = pixel_dependent(model.graph)
    editor = Editor(probe.graph)
    shape_names = {name: editor.op("Shape", name) for name in sorted(live)}
    probe.graph.node.extend(editor.nodes)
    constants = [name for name in computed_tensors(model.graph) if name not in live]
    found = with_outputs(probe, [*shape_names.values(), *constants])(images)
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    values |= {name: found[name] for name in constants}
    shapes = {name: tuple(found[alias].tolist()) for name, alias in shape_names.items()}
    return shapes | {name: value.shape for name, value in values.items()}, values


def cycled(images: Array, count: int) -> Array:
    """Exactly `count` images, repeating them if there are too few."""
    return images[np.arange(count) % len(images)]


def in_batches(images: Array, batch: int) -> list[Array]:
    """Cut images into whole batches. The last is filled up with repeats."""
    return [cycled(images[start:], batch) for start in range(0, len(images), batch)]
