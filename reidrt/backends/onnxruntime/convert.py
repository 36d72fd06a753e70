"""The forms of a graph that ONNX Runtime runs in place of the file."""

from __future__ import annotations

from dataclasses import replace

from reidrt.arrays import Array
from reidrt.backends.interface import Converted, NotConvertibleError
from reidrt.backends.onnxruntime.blocked import with_blocked_gates
from reidrt.backends.rewriting import rewritten
from reidrt.graph import graph_for_gpu, single_crop_graph, standard_network, turned_sideways, without_negligible_weights
from reidrt.network import Network


def rewrite_for_cpu(network: Network, images: Array) -> Converted:
    """Apply the rewrites that measured faster on ONNX Runtime."""
    model = single_crop_graph(network)
    if model is None:
        raise NotConvertibleError("it has branches or loops")
    steps = []
    if cleaned := without_negligible_weights(model):
        model = cleaned
        steps.append("negligible weights zeroed")
    if turned := turned_sideways(model):
        model = turned
        steps.append("turned sideways")
    if blocked := with_blocked_gates(model):
        model = blocked
        steps.append("gates in the blocked layout")
    return rewritten(network, model.SerializeToString(), steps, sideways=turned is not None)


def convert_to_fp16(network: Network, images: Array) -> Converted:
    """Convert the graph for CUDA, where only the graph decides the precision."""
    model = graph_for_gpu(network, images, fp16=True)
    result = replace(standard_network(network, model), precision="fp16")
    return Converted(model.SerializeToString(), result, ("converted to FP16",))
