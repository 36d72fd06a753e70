"""The Multi-Level Factorisation Net (Chang et al., 2018), under torchreid's tensor names."""

import numpy as np

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.family import Architecture, Family, Words

_FACTORS = 32
# Each stage's channels and blocks, and the widths of the two hidden layers that select its factors.
_STAGES = ((256, 3, (128, 64)), (512, 4, (256, 128)), (1024, 6, (512, 128)), (2048, 3, (512, 128)))


def _mlfn(graph: Graph, _: Words) -> Features:
    """Write down MLFN. Its features are the mean of what the last map says and what the gates say."""
    x = graph.max_pool(graph.relu(graph.conv(graph.input, "conv1", 64, 7, stride=2, bias=True, norm="bn1")))
    gates: list[Features] = []
    for stage, (channels, count, hidden) in enumerate(_STAGES):
        for position in range(count):
            name = f"feature.{len(gates)}"
            gates.append(_factor_gates(graph, x, f"{name}.fsm", hidden))
            x = _block(graph, x, gates[-1], name, channels, 2 if stage and not position else 1)
    from_map = graph.relu(graph.conv(graph.global_pool(x), "fc_x.0", 1024, norm="fc_x.1"))
    from_gates = graph.relu(graph.conv(graph.join(*gates), "fc_s.0", 1024, norm="fc_s.1"))
    return graph.flatten(graph.op("Mul", graph.op("Add", from_map, from_gates), graph.constant(0.5)))


def _factor_gates(graph: Graph, x: Features, name: str, hidden: tuple[int, int]) -> Features:
    x = graph.relu(graph.conv(graph.global_pool(x), f"{name}.1", hidden[0], bias=True, norm=f"{name}.2"))
    x = graph.relu(graph.conv(x, f"{name}.4", hidden[1], bias=True, norm=f"{name}.5"))
    return graph.op("Sigmoid", graph.conv(x, f"{name}.7", _FACTORS, bias=True, norm=f"{name}.8"))


def _block(graph: Graph, x: Features, gates: Features, name: str, channels: int, stride: int) -> Features:
    inner = channels // 2
    y = graph.relu(graph.conv(x, f"{name}.fm_conv1", inner, norm=f"{name}.fm_bn1"))
    y = graph.relu(graph.conv(y, f"{name}.fm_conv2", inner, 3, stride=stride, groups=_FACTORS, norm=f"{name}.fm_bn2"))
    factor_of_channel = graph.constant(np.arange(inner) // (inner // _FACTORS))
    y = graph.op("Mul", y, graph.op("Gather", gates, factor_of_channel, axis=1))
    y = graph.relu(graph.conv(y, f"{name}.fm_conv3", channels, norm=f"{name}.fm_bn3"))
    if x.channels != channels:
        x = graph.conv(x, f"{name}.downsample.0", channels, stride=stride, norm=f"{name}.downsample.1")
    return graph.relu(graph.op("Add", y, x))


MLFN = Family("MLFN", r"feature\.0\.fm_conv1\.weight", lambda _: [Architecture("mlfn", _mlfn)])
