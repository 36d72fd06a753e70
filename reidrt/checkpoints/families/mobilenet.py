"""MobileNetV2 (Sandler et al., 2018), under torchreid's tensor names."""

from collections.abc import Iterator
from functools import partial

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.family import Architecture, Family, Shapes, Words

# Table 2 of the paper: expansion, channels, blocks and stride of each stage.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def _mobilenet_v2(graph: Graph, _: Words, *, width: float) -> Features:
    """Write down MobileNetV2 at a width multiplier."""

    def unit(x: Features, name: str, channels: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> Features:
        y = graph.conv(x, f"{name}.conv", channels, kernel, stride=stride, groups=groups, norm=f"{name}.bn")
        return graph.relu6(y)

    x = unit(graph.input, "conv1", int(32 * width), 3, 2)
    for stage, (expansion, channels, count, first_stride) in enumerate(_STAGES, 2):
        for position in range(count):
            name = f"conv{stage}.{position}"
            stride = 1 if position else first_stride
            y = unit(x, f"{name}.conv1", x.channels * expansion)
            y = unit(y, f"{name}.dwconv2", y.channels, 3, stride, groups=y.channels)
            y = graph.conv(y, f"{name}.conv3.0", int(channels * width), norm=f"{name}.conv3.1")
            x = graph.op("Add", x, y) if position else y
    return graph.head(unit(x, "conv9", int(1280 * max(1, width))), None)


def _architectures(_: Shapes) -> Iterator[Architecture]:
    for width in (1.0, 1.4):
        yield Architecture(f"mobilenetv2_x{width}".replace(".", "_"), partial(_mobilenet_v2, width=width))


MOBILENET = Family("MobileNetV2", r"conv8\.0\.dwconv2\.conv\.weight", _architectures)
