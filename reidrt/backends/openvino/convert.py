"""The form of an ONNX graph that OpenVINO runs in place of the file."""

from __future__ import annotations

from reidrt.arrays import Array
from reidrt.backends.interface import Converted, NotConvertibleError
from reidrt.backends.rewriting import rewritten
from reidrt.graph import (
    clone,
    find_gates,
    single_crop_graph,
    turned_sideways,
    with_merged_gates,
    without_negligible_weights,
)
from reidrt.network import Network


def rewrite_for_cpu(network: Network, images: Array) -> Converted:
    """Apply the rewrites that measured faster on OpenVINO. Turning a graph pays only for those with gates."""
    model = single_crop_graph(network)
    if model is None:
        raise NotConvertibleError("it has branches or loops")
    steps = []
    if cleaned := without_negligible_weights(model):
        model = cleaned
        steps.append("negligible weights zeroed")
    turned = turned_sideways(model) if find_gates(clone(model)) else None
    if turned:
        model = turned
        steps.append("turned sideways")
    if merged := with_merged_gates(model):
        model = merged
        steps.append("gates merged")
    return rewritten(network, model.SerializeToString(), steps, sideways=turned is not None)
