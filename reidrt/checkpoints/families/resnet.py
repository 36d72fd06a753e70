"""ResNet (He et al., 2016), under the tensor names that torchvision, timm and torchreid share."""

from __future__ import annotations

from reidrt.checkpoints.builder import Features, Graph

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def resnet(graph: Graph, *, depth: int, last_stride: int, features: int | None) -> Features:
    x = graph.max_pool(graph.relu(graph.conv(graph.input, "conv1", 64, 7, stride=2, norm="bn1")))
    for stage, (count, stride) in enumerate(zip(BLOCKS[depth], (1, 2, 2, last_stride), strict=True)):
        for position in range(count):
            x = _block(graph, x, f"layer{stage + 1}.{position}", 64 << stage, 1 if position else stride, depth >= 50)
    return graph.head(x, features)


def _block(graph: Graph, x: Features, name: str, width: int, stride: int, bottleneck: bool) -> Features:
    # Each layer is (channels, kernel, stride). A bottleneck strides in its 3x3 layer, as torchvision's does.
    layers = (
        [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else [(width, 3, stride), (width, 3, 1)]
    )
    y = x
    for number, (channels, kernel, step) in enumerate(layers, 1):
        y = graph.conv(y, f"{name}.conv{number}", channels, kernel, stride=step, norm=f"{name}.bn{number}")
        if number < len(layers):
            y = graph.relu(y)
    if x.channels != y.channels:
        x = graph.conv(x, f"{name}.downsample.0", y.channels, stride=stride, norm=f"{name}.downsample.1")
    return graph.relu(graph.op("Add", y, x))
