"""How two ONNX graphs differ, and where their values part."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.convert import graphs
from reidrt.images.crops import Crop
from reidrt.images.encoder import Encoder
from reidrt.loading.opening import Opened
from reidrt.runtime.formats.onnx import inputs_of

# How far two tensors may be apart, relative to their size, and still count as the same.
_TOLERANCE = {"fp32": 2e-4, "fp16": 0.01, "bf16": 0.03, "int8": 0.1}


class GraphPair:
    def __init__(self, model: Opened, reference: Opened) -> None:
        self._sides = model, reference
        self._graphs = [graphs.load(side.file.path) for side in self._sides]

    def differences(self) -> tuple[str, ...]:
        """A line for each way in which the model's inputs, outputs and operators differ from the reference's."""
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

    def first_divergence(self, crop: Crop, precision: str) -> str | None:
        """The model's first tensor from which on nothing equals any tensor of the reference.

        Tensors are paired by value, since two exporters share no names. One without a partner proves
        nothing while a later one has one: the other graph may have folded that step away.
        """
        ours, theirs = (_values(side, graph, crop) for side, graph in zip(self._sides, self._graphs, strict=True))
        by_shape: dict[tuple[int, ...], list[Array]] = defaultdict(list)
        for values in theirs.values():
            by_shape[values.shape].append(values)
        graph, tolerance = self._graphs[0].graph, _TOLERANCE[precision]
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
        return next((f"tensor '{node.output[0]}', made by {graphs.title(node)}" for node in parted), None)


def _values(opened: Opened, model: onnx.ModelProto, crop: Crop) -> dict[str, Array]:
    """One crop's share of each float tensor that leads to the chosen output."""
    network, source = opened.network, opened.network.input
    graphs.keep_output(model.graph, model.graph.output[network.output_index])
    batch = network.batch.minimum
    images = np.empty(network.input_shape(batch), source.dtype)
    Encoder(opened.recipe.preprocess, network.size, network.layout, source.dtype, source.quantisation).write(
        crop, images[0]
    )
    images[1:] = images[0]
    found = graphs.tapped(model, sorted(graphs.pixel_dependent(model.graph)))(images)
    return {
        name: np.nan_to_num((values[:1] if values.shape[:1] == (batch,) else values).astype(np.float32))
        for name, values in found.items()
        if values.size and (values.dtype.kind == "f" or name == source.name)
    }
