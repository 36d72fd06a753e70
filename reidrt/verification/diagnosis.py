"""Why two models disagree, found by trying the usual mistakes until one of them makes the models agree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from reidrt.arrays import Array, Embeddings
from reidrt.errors import ReIDError
from reidrt.images import FILTERS, PRESETS, Crop, Preprocessor
from reidrt.loading import LoadedNetwork, prepare
from reidrt.loading.reid import REID, embed_under_each, in_both_color_orders
from reidrt.onnx_graphs import inputs_of, load_onnx, node_title, pixel_dependent, with_only_outputs, with_outputs
from reidrt.parity import MAX_TENSOR_ERROR, MIN_COSINE, are_usable, cosines
from reidrt.specs import Precision

_CROPS = 6


def likely_cause(
    model: LoadedNetwork,
    reference: LoadedNetwork,
    crops: Sequence[Crop],
    embeddings: Embeddings,
    expected: Embeddings,
    precision: Precision,
) -> str:
    """Name the mistake that explains a disagreement.

    `embeddings` and `expected` are what the model and the reference gave for `crops`.
    """
    crops = crops[:_CROPS]
    embeddings = embeddings[:_CROPS]
    expected = expected[:_CROPS]

    def agreement(a: Embeddings, b: Embeddings) -> float:
        return float(cosines(a, b).mean()) if a.shape == b.shape and are_usable(a) and are_usable(b) else -1

    now = agreement(embeddings, expected)
    if precision == "fp32" and now >= 0.99999:
        return "another output: the embeddings differ only in length, so only one model normalises them"
    # A remedy must close most of the gap, and come near to the limit.
    needed = max(1 - (1 - now) / 4, min(0.999, (1 + MIN_COSINE[precision]) / 2))
    for suspect, other in ((model, expected), (reference, embeddings)):
        best = needed
        cause = ""
        for found, explanation in _variants(suspect, crops):
            if (score := agreement(found, other)) > best:
                best = score
                cause = explanation
        if cause:
            return cause
    if embeddings.shape != expected.shape:
        return "another output or another network: class scores in place of features are the usual case"
    if model.network.size != reference.network.size:
        return f"the input sizes differ ({model.network.size} against {reference.network.size}), or the weights do"
    if precision != "fp32" and now > 0.7:
        return f"rounding to {precision}, or slightly other weights: no change of preprocessing or output helps"
    return "other weights or another network: no change of preprocessing or output makes the two agree"


def _variants(opened: LoadedNetwork, crops: Sequence[Crop]) -> Iterator[tuple[Embeddings, str]]:
    """Yield the embeddings under other preprocessing and from other outputs, each with what agreeing would mean."""
    name = opened.file.name
    used = opened.preprocessing.preprocess
    scalings = in_both_color_orders(used, PRESETS)
    # A host may swap the channels and leave the means as they are.
    swapped = [replace(one, color="bgr" if one.color == "rgb" else "rgb") for one in scalings]
    resized = (replace(used, resize=resize) for resize in FILTERS)
    tried = dict.fromkeys([*resized, *swapped, *scalings, *PRESETS.values()])
    for preprocessing, embeddings in embed_under_each(opened, (one for one in tried if one != used), crops):
        changes = {
            "swapped channels": preprocessing.color != used.color,
            "wrong scaling": sorted(preprocessing.mean) != sorted(used.mean)
            or sorted(preprocessing.std) != sorted(used.std),
            "another resize filter": preprocessing.resize != used.resize,
        }
        kinds = " and ".join(kind for kind, changed in changes.items() if changed)
        explanation = f"{kinds}: {name} agrees under the preprocessing '{preprocessing}', not '{used}'"
        yield embeddings, explanation
    for position, port in enumerate(opened.file.description.outputs):
        if position != opened.network.output_indices[0]:
            with suppress(ReIDError):
                options = replace(opened.options, preprocess=used, input_size=opened.network.size, output=position)
                embeddings = prepare(opened.file, options, REID).run(crops)
                yield embeddings, f"another output: {name} agrees with output='{port.name}'"


class GraphPair:
    def __init__(self, model: LoadedNetwork, reference: LoadedNetwork) -> None:
        self._sides = model, reference
        self._graphs = [load_onnx(side.file.path) for side in self._sides]

    def differences(self) -> tuple[str, ...]:
        """List the ways in which the model's inputs, outputs and operators differ from the reference's."""
        facts = []
        for side, graph in zip(self._sides, self._graphs, strict=True):
            description = side.file.description
            ports = {"inputs": description.inputs, "outputs": description.outputs}
            own: dict[str, object] = {name: ", ".join(map(str, ends)) for name, ends in ports.items()}
            own["opset"] = max(entry.version for entry in graph.opset_import)
            facts.append(own | dict(sorted(Counter(f"{node.op_type} nodes" for node in graph.graph.node).items())))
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
        reconverging = set()
        for name, values in ours.items():
            size = np.linalg.norm(values - values.mean())  # A flat tensor, such as a dead layer's, matches anything.
            if size and any(np.linalg.norm(values - other) <= tolerance * size for other in by_shape[values.shape]):
                reconverging.add(name)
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
    preprocess = opened.preprocessing.preprocess
    Preprocessor(preprocess, network.size, network.layout, source.dtype, source.quantisation).write(crop, images[0])
    images[1:] = images[0]
    found = with_outputs(model, sorted(pixel_dependent(model.graph)))(images)
    return {
        name: np.nan_to_num((values[:1] if values.shape[:1] == (batch,) else values).astype(np.float32))
        for name, values in found.items()
        if values.size and (values.dtype.kind == "f" or name == source.name)
    }
