"""How two ONNX graphs differ, and where their values part."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.images import Crop, Preprocessor
from reidrt.loading import LoadedNetwork
from reidrt.onnx_graphs import inputs_of, load_onnx, node_title, pixel_dependent, with_only_outputs, with_outputs
from reidrt.parity import MAX_TENSOR_ERROR
from reidrt.specs import Precision


class GraphPair:
    def __init__(self, model: LoadedNetwork, reference: LoadedNetwork) -> None:
        self._sides = model, reference
        self._graphs = [load_onnx(side.file.files.path) for side in self._sides]

    def differences(self) -> tuple[str, ...]:
        """List the ways in which the model's inputs, outputs and operators differ from the reference's."""
        facts = [
            {
                "inputs": ", ".join(map(str, side.file.description.inputs)),
                "outputs": ", ".join(map(str, side.file.description.outputs)),
                "opset": max(entry.version for entry in graph.opset_import),
                **{
                    f"{kind} nodes": count
                    for kind, count in sorted(Counter(n.op_type for n in graph.graph.node).items())
                },
            }
            for side, graph in zip(self._sides, self._graphs, strict=True)
        ]
        ours, theirs = facts
        keys = [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
        return tuple(f"{key}: {ours.get(key, 0)} against {theirs.get(key, 0)}" for key in keys)

    def first_divergence(self, crop: Crop, precision: Precision) -> str | None:
        """Return the model's first tensor from which on nothing equals any tensor of the reference.

        Tensors are paired by value, since two exporters share no names. One without a partner proves
        nothing while a later one has one: the other graph may have folded that step away.
        """
        ours, theirs = (_values(side, graph, crop) for side, graph in zip(self._sides, self._graphs, strict=True))
        by_shape: dict[tuple[int, ...], list[Array]] = defaultdict(list)
        for values in theirs.values():
            by_shape[values.shape].append(values)
        graph = self._graphs[0].graph
        tolerance = MAX_TENSOR_ERROR[precision]
        reconverging = {
            name
            for name, values in ours.items()
            if (
                size := np.linalg.norm(values - values.mean())
            )  # A flat tensor, such as a dead layer's, matches anything.
            and any(np.linalg.norm(values - other) <= tolerance * size for other in by_shape[values.shape])
        }
        for node in reversed(graph.node):
            if reconverging.intersection(node.output):
                reconverging.update(inputs_of(node))
        if graph.input[0].name not in reconverging:
            return f"the input '{graph.input[0].name}' already, so its size, layout or preprocessing differs"
        parted = (node for node in graph.node if node.output[0] in ours and not reconverging.intersection(node.output))
        return next((f"tensor '{node.output[0]}', made by {node_title(node)}" for node in parted), None)


def _values(opened: LoadedNetwork, model: onnx.ModelProto, crop: Crop) -> dict[str, Array]:
    """Return one crop's share of each float tensor that leads to the chosen output."""
    network = opened.task.network(opened.file, replace(opened.options, input_size=opened.network.size))
    source = network.input
    model = with_only_outputs(model, model.graph.output[network.output_indices[0]])
    batch = network.batch.minimum
    images = np.empty(network.input_shape(batch), source.dtype)
    Preprocessor(
        opened.preprocessing.preprocess, network.size, network.layout, source.dtype, source.quantisation
    ).write(crop, images[0])
    images[1:] = images[0]
    found = with_outputs(model, sorted(pixel_dependent(model.graph)))(images)
    return {
        name: np.nan_to_num((values[:1] if values.shape[:1] == (batch,) else values).astype(np.float32))
        for name, values in found.items()
        if values.size and (values.dtype.kind == "f" or name == source.name)
    }
