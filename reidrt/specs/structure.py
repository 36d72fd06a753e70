"""A graph's operators in the same terms for every format, and what their arrangement shows."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

_MAX_FRONT_WEIGHTS = 9  # A 3 x 3 matrix can scale and reorder colours, and learn nothing else.
_OSNET_DEPTHWISE_LAYERS = (60, 130)  # OSNet's, and LMBN's.


class Node(NamedTuple):
    """One operator. Tensors go by the format's own keys."""

    # "shape" reads no values, and "pass" may stand between a dense layer and the output, as its bias does.
    kind: Literal["conv", "dense", "shape", "pass", "other"]
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]
    # A convolution's as (outputs, inputs a group, height, width), and a dense layer's as (outputs, inputs).
    weights: tuple[int, ...] = ()
    names: str = ""  # Its own name and those of its weights, joined.


def cuts_of_front(nodes: Sequence[Node], source: Hashable, result: Hashable) -> list[tuple[Hashable, int]]:
    """List the tensors that carry the whole image, up to the one that the first learned layer reads.

    Each comes with the number of nodes that it takes to compute it.
    """
    last_reads = {key: position for position, node in enumerate(nodes) if node.kind != "shape" for key in node.inputs}
    last_reads[result] = len(nodes)
    live = {source}
    cuts = [(source, 0)]
    for position, node in enumerate(nodes):
        read = [key for key in node.inputs if key in live]
        if read and math.prod(node.weights) > _MAX_FRONT_WEIGHTS:
            return cuts if cuts[-1][0] == read[0] else [*cuts, (read[0], position)]
        if read and node.kind != "shape":
            live = {key for key in (*live, *node.outputs) if last_reads.get(key, -1) > position}
            cuts += [(key, position + 1) for key in live if len(live) == 1]
    return cuts


def is_osnet(nodes: Sequence[Node]) -> bool:
    """Tell whether the convolutions are OSNet's, which is torchreid's own network."""
    learned = (node for node in nodes if math.prod(node.weights) > _MAX_FRONT_WEIGHTS)
    convolutions = [node.weights for node in learned if node.kind == "conv"]
    depthwise = sum(weights[1:] == (1, 3, 3) for weights in convolutions)
    others = [weights[1:] for weights in convolutions if weights[1:] != (1, 3, 3) and weights[2:] != (1, 1)]
    return depthwise in _OSNET_DEPTHWISE_LAYERS and others == [(3, 7, 7)]


def before_classifier(nodes: Sequence[Node], output: Hashable, name: str) -> Hashable | None:
    """Return the tensor that a classifier reads, if an output seems to be its class scores.

    That goes by names, or by a last dense layer whose width is a count of classes and no choice of a designer's.
    """
    makers = {key: node for node in nodes for key in node.outputs}
    node = makers.get(output)
    for _ in nodes:
        if node is None or node.kind != "pass":
            break
        node = next((makers[key] for key in node.inputs if key in makers), None)
    if node is None or node.kind not in ("dense", "conv") or not node.weights:
        return None
    width = node.weights[0]
    is_named = re.search("logit|classifier", f"{name} {node.names}", re.IGNORECASE)
    return node.inputs[0] if is_named or (width > 100 and width % 16 and width % 50) or width == 1000 else None
