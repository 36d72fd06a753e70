"""OSNet, OSNet-IBN and OSNet-AIN (Zhou et al., 2019 and 2021), under torchreid's tensor names."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial, reduce

from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.family import Architecture, Family, Shapes, Words, side

# The blocks, as (stage, position), that normalise by instance. AIN's came from an architecture search.
_INSTANCE_NORMED = {"": set(), "ibn": {(2, 0), (2, 1)}, "ain": {(2, 0), (2, 1), (3, 1), (4, 0)}}


def _osnet(graph: Graph, _: Words, *, variant: str, stem: int, features: int | None) -> Features:
    """Write down OSNet. `stem` is the first convolution's channel count: 64 at width 1.0."""
    x = graph.conv(graph.input, "conv1.conv", stem, 7, stride=2, norm=None if variant else "conv1.bn")
    if variant:
        x = graph.instance_norm(x, "conv1.bn")
    x = graph.max_pool(graph.relu(x))
    for stage in (2, 3, 4):
        for position in (0, 1):
            normed = (stage, position) in _INSTANCE_NORMED[variant]
            x = omni_scale_block(graph, x, f"conv{stage}.{position}", 2 * stage * stem, variant, normed)
        if stage < 4:
            x = pointwise(graph, x, f"pool{stage}.0" if variant == "ain" else f"conv{stage}.2.0", x.channels)
            x = graph.mean_pool(x, 2, 2)
    return graph.head(pointwise(graph, x, "conv5", x.channels), features)


def pointwise(graph: Graph, x: Features, name: str, channels: int) -> Features:
    return graph.relu(graph.conv(x, f"{name}.conv", channels, norm=f"{name}.bn"))


def omni_scale_block(
    graph: Graph, x: Features, name: str, channels: int, variant: str = "", normed: bool = False
) -> Features:
    """Add four streams of depth 1 to 4, weighted by one shared gate and summed, beside a shortcut."""
    narrow = pointwise(graph, x, f"{name}.conv1", channels // 4)
    streams = (_gated(graph, _stream(graph, narrow, name, depth, variant), f"{name}.gate") for depth in (1, 2, 3, 4))
    y = reduce(lambda total, stream: graph.op("Add", total, stream), streams)
    inside = normed and variant == "ain"  # AIN normalises before the shortcut joins, and IBN after.
    y = graph.conv(y, f"{name}.conv3.conv", channels, norm=None if inside else f"{name}.conv3.bn")
    if inside:
        y = graph.instance_norm(y, f"{name}.IN")
    if x.channels != channels:
        x = graph.conv(x, f"{name}.downsample.conv", channels, norm=f"{name}.downsample.bn")
    y = graph.op("Add", y, x)
    return graph.relu(graph.instance_norm(y, f"{name}.IN") if normed and not inside else y)


def _stream(graph: Graph, x: Features, block: str, depth: int, variant: str) -> Features:
    for layer in range(depth):
        if variant == "ain":
            name = f"{block}.conv2.{depth - 1}.layers.{layer}"
        else:
            name = f"{block}.conv2a" if depth == 1 else f"{block}.conv2{'abcd'[depth - 1]}.{layer}"
        x = graph.conv(x, f"{name}.conv1", x.channels)
        x = graph.relu(graph.conv(x, f"{name}.conv2", x.channels, 3, groups=x.channels, norm=f"{name}.bn"))
    return x


def _gated(graph: Graph, x: Features, name: str) -> Features:
    gate = graph.relu(graph.conv(graph.global_pool(x), f"{name}.fc1", x.channels // 16, bias=True))
    return graph.op("Mul", x, graph.op("Sigmoid", graph.conv(gate, f"{name}.fc2", x.channels, bias=True)))


def _architectures(shapes: Shapes) -> Iterator[Architecture]:
    """List the variants. The feature count, and a width beyond the usual four, come from the tensors."""
    head = Counter(shape[0] for key, shape in shapes.items() if key.startswith("fc.") and math.prod(shape) > 1)
    features = head.most_common(1)[0][0] if head else 512
    for variant in _INSTANCE_NORMED:
        for stem in sorted({16, 32, 48, 64, max(16, side(shapes, "conv1.conv.weight", 0, 16))}):
            name = "_".join(filter(None, ["osnet", variant, f"x{stem / 64}".replace(".", "_")]))
            yield Architecture(name, partial(_osnet, variant=variant, stem=stem, features=features))


OSNET = Family("OSNet", r"conv4\.1\.gate\.fc1\.weight", _architectures)
