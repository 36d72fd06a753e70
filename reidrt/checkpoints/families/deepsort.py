"""The small residual network in deep_sort_pytorch's ckpt.t7."""

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.families.resnet import stages
from reidrt.checkpoints.family import Architecture, Family, Words


def _deepsort(graph: Graph, _: Words) -> Features:
    x = graph.max_pool(graph.relu(graph.conv(graph.input, "conv.0", 64, 3, bias=True, norm="conv.1")))
    return graph.unit_length(graph.head(stages(graph, x, 18, (1, 2, 2, 2)), None))


DEEPSORT = Family("DeepSORT", r"conv\.0\.weight", lambda _: [Architecture("deepsort", _deepsort, (), (128, 64))])
