"""The FP16 graph that ONNX Runtime runs on CUDA in place of the file."""

from dataclasses import replace

from reidrt.arrays import Array
from reidrt.backends.interface import Converted
from reidrt.onnx_graphs import graph_for_gpu, standard_network
from reidrt.specs import Network


def convert_to_fp16(network: Network, images: Array) -> Converted:
    """Convert the graph for CUDA, where only the graph decides the precision."""
    model = graph_for_gpu(network, images, fp16=True)
    result = replace(standard_network(network, model), precision="fp16")
    return Converted(model.SerializeToString(), result, ("converted to FP16",))
