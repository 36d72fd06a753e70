"""ResNet (He et al., 2016), under the tensor names that torchvision, timm and torchreid share."""

from collections.abc import Iterator
from functools import partial

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.family import Architecture, Choice, Family, Shapes, Words, either

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def last_stride(default: int) -> Choice:
    return either("stride", f"stride{default}", {f"stride{n}": f"a last stride of {n}" for n in (1, 2)})


def stage_strides(words: Words) -> tuple[int, ...]:
    return 1, 2, 2, int(words["stride"].removeprefix("stride"))


def residual_block(
    graph: Graph, x: Features, name: str, width: int, stride: int, *, bottleneck: bool, ibn: bool = False
) -> Features:
    """Add a block. With `ibn`, its first norm is IBN-Net's: by instance on half of the channels."""
    # Each layer is (channels, kernel, stride). A bottleneck strides in its 3x3 layer, as torchvision's does.
    basic = [(width, 3, stride), (width, 3, 1)]
    layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)] if bottleneck else basic
    y = x
    for number, (channels, kernel, step) in enumerate(layers, 1):
        norm = f"{name}.bn{number}"
        is_split = ibn and number == 1
        y = graph.conv(y, f"{name}.conv{number}", channels, kernel, stride=step, norm=None if is_split else norm)
        if is_split:
            by_instance = graph.instance_norm(graph.cut(y, 1, 0, channels // 2), f"{norm}.IN")
            y = graph.join(by_instance, graph.batch_norm(graph.cut(y, 1, channels // 2, channels), f"{norm}.BN"))
        if number < len(layers):
            y = graph.relu(y)
    if x.channels != y.channels:
        x = graph.conv(x, f"{name}.downsample.0", y.channels, stride=stride, norm=f"{name}.downsample.1")
    return graph.relu(graph.op("Add", y, x))


def stages(graph: Graph, x: Features, depth: int, strides: tuple[int, ...]) -> Features:
    for stage, (count, stride) in enumerate(zip(BLOCKS[depth], strides, strict=True)):
        for position in range(count):
            name = f"layer{stage + 1}.{position}"
            x = residual_block(graph, x, name, 64 << stage, 1 if position else stride, bottleneck=depth >= 50)
    return x


def _resnet(graph: Graph, words: Words, *, depth: int, features: int | None) -> Features:
    x = graph.max_pool(graph.relu(graph.conv(graph.input, "conv1", 64, 7, stride=2, norm="bn1")))
    return graph.head(stages(graph, x, depth, stage_strides(words)), features)


def _architectures(_: Shapes) -> Iterator[Architecture]:
    for depth in BLOCKS:
        yield Architecture(f"resnet{depth}", partial(_resnet, depth=depth, features=None), (last_stride(2),))
        yield Architecture(f"resnet{depth}_fc512", partial(_resnet, depth=depth, features=512), (last_stride(1),))


# torchreid's classifier, and torchvision's and timm's.
RESNET = Family("ResNet", r"layer4\.0\.conv1\.weight", _architectures, ignored=r"classifier\.|fc\.(weight|bias)$")
