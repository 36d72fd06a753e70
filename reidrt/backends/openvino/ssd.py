"""Cutting an SSD's IR at its heads, so that any runtime can run it at any size.

What follows the heads is prior boxes, which depend on the size alone, and their decoding. `detection` does both.
"""

import json
from collections.abc import Iterator

import numpy as np

from reidrt.backends.openvino.document import Document, Layer, listed
from reidrt.errors import UnsupportedError, require

_CONVOLUTIONAL = {"Convolution", "GroupConvolution", "Add", "Multiply", "ReLU", "Clamp"}
_CONVOLUTIONAL |= {"Parameter", "Const", "Convert"}
_USUAL_DECODING = {
    "code_type": "caffe.priorboxparameter.center_size",
    "share_location": "true",
    "variance_encoded_in_target": "false",
    "normalized": "true",
}
_CHANNELS_LAST = [0, 2, 3, 1]


class _Graph:
    def __init__(self, document: Document) -> None:
        self.layers = {layer.id: layer for layer in document.layers}
        self._edges = document.edges

    def inputs(self, layer: Layer) -> list[Layer]:
        return [self.layers[self._edges[layer.id, port][0]] for port in layer.input_ports]

    def sources(self, layer: Layer, *passed: str) -> Iterator[Layer]:
        """Yield, in order, the layers whose values reach this one through joins and these kinds of layer."""
        if layer.kind == "Concat" or layer.kind in passed:
            for source in self.inputs(layer)[: None if layer.kind == "Concat" else 1]:
                yield from self.sources(source, *passed)
        else:
            yield layer

    def needed_for(self, ends: list[Layer]) -> list[Layer]:
        found: dict[str, Layer] = {}
        waiting = list(ends)
        while waiting:
            layer = waiting.pop()
            if layer.id not in found:
                found[layer.id] = layer
                waiting += self.inputs(layer)
        return list(found.values())


def class_count(document: Document) -> int | None:
    """Count the classes besides the background, if the IR has one DetectionOutput."""
    ends = [layer for layer in document.layers if layer.kind == "DetectionOutput"]
    if len(ends) != 1:
        return None
    boxes, scores = (_shape(layer)[-1] or 1 for layer in _Graph(document).inputs(ends[0])[:2])
    return 4 * scores // boxes - 1


def cut_at_heads(document: Document, weights: bytes) -> tuple[Document, str]:
    """Return the graph up to its box maps and then its score maps, and as JSON what decodes them.

    Raises:
        UnsupportedError: It is no fully convolutional SSD of one class with clustered prior boxes.
    """
    require(class_count(document) == 1, "it has no DetectionOutput of one class")
    graph = _Graph(document)
    (end,) = (layer for layer in document.layers if layer.kind == "DetectionOutput")
    written = {key: end.attributes.get(key, "").lower() for key in _USUAL_DECODING}
    stated = {key: {"1": "true", "0": "false"}.get(text, text) for key, text in written.items()}
    require(stated == _USUAL_DECODING and len(end.input_ports) == 3, "it codes its boxes in another way")
    boxes, scores, anchors = graph.inputs(end)
    require([layer.kind for layer in graph.sources(scores, "Reshape")] == ["SoftMax"], "its scores are no softmax")
    turns = [*graph.sources(boxes, "Reshape"), *graph.sources(scores, "Reshape", "SoftMax")]
    priors = list(graph.sources(anchors, "Unsqueeze"))
    require(len(turns) == 2 * len(priors), "its heads and prior boxes do not pair up")
    require(all(_moves_channels_last(graph, turn, weights) for turn in turns), "its heads are in another order")
    heads = [graph.inputs(turn)[0] for turn in turns]
    body = graph.needed_for(heads)
    require({layer.kind for layer in body} <= _CONVOLUTIONAL, "it may not take other sizes")

    results = [Layer(f"head {n}", f"head_{n}", "Result", "opset1", {}, ("0",), {}, {}) for n in range(len(heads))]
    edges = {(result.id, "0"): (head.id, next(iter(head.outputs))) for result, head in zip(results, heads, strict=True)}
    (source,) = (layer for layer in body if layer.kind == "Parameter")
    decoding = {
        "size": _shape(source)[2:],
        "person": int(end.attributes["background_label_id"] == "0"),
        "max_overlap": float(end.attributes["nms_threshold"]),
        "priors": list(map(_prior_boxes, priors)),
    }
    return document._replace(layers=body + results, edges=document.edges | edges), json.dumps(decoding)


def _shape(layer: Layer) -> tuple[int | None, ...]:
    return next(iter(layer.outputs.values()))


def _moves_channels_last(graph: _Graph, layer: Layer, weights: bytes) -> bool:
    order = graph.inputs(layer)[-1]
    if (layer.kind, order.kind) != ("Transpose", "Const"):
        return False
    dtype = "<i8" if order.attributes["element_type"] == "i64" else "<i4"
    return bool(np.frombuffer(weights, dtype, 4, int(order.attributes["offset"])).tolist() == _CHANNELS_LAST)


def _prior_boxes(layer: Layer) -> dict[str, list[float]]:
    if layer.kind != "PriorBoxClustered" or layer.attributes.get("clip") in ("1", "true"):
        raise UnsupportedError("its prior boxes are of another kind")
    keys = "step", "offset", "width", "height", "variance"
    values = {key: list(map(float, listed(layer.attributes.get(key, "")))) for key in keys}
    require(values["step"] > [0] and len(values["variance"]) == 4, "its prior boxes have no step or variance")
    return values
