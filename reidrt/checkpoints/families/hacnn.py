"""The Harmonious Attention CNN (Li et al., 2018), under torchreid's tensor names."""

from functools import reduce

import numpy as np

from reidrt.arrays import Array
from reidrt.checkpoints.builder import Features, Graph
from reidrt.checkpoints.family import Architecture, Family, Words, either

_SIZE = (160, 64)
_REGIONS = 4
# Each level's channels, and the size at which it looks at a region.
_LEVELS = ((128, (24, 28)), (256, (12, 14)), (384, (6, 7)))
_CORNERS = {"unaligned": "sampling without align_corners, as in PyTorch 1.3 and later", "aligned": "align_corners"}


def _hacnn(graph: Graph, words: Words) -> Features:
    """Write down HACNN: a global branch, and a local one that follows four regions which the global one picks."""
    if graph.input.size != _SIZE:
        graph.size_fault = f"HACNN is made for crops of {_SIZE[0]} x {_SIZE[1]} alone. Leave `input_size` out."
        graph.input = graph.input._replace(size=_SIZE)
    x = _unit(graph, graph.input, "conv", 32, 3, 2)
    regions: list[Features] = []
    for level, (channels, size) in enumerate(_LEVELS, 1):
        y = _inception(graph, x, f"inception{level}.0", channels)
        y = _shrinking_inception(graph, y, f"inception{level}.1", channels)
        shifts = graph.dense(graph.flatten(graph.global_pool(y)), f"ha{level}.hard_attn.fc", 2 * _REGIONS)
        shifts = graph.op("Tanh", shifts)
        seen = [_region(graph, x, shifts, number, size, words["corners"] == "aligned") for number in range(_REGIONS)]
        if regions:
            seen = [graph.op("Add", *pair) for pair in zip(seen, regions, strict=True)]
        regions = [_shrinking_inception(graph, region, f"local_conv{level}", channels) for region in seen]
        x = graph.op("Mul", y, _soft_attention(graph, y, f"ha{level}.soft_attn"))
    halves = []
    for name, maps in (("fc_global", [x]), ("fc_local", regions)):
        pooled = graph.flatten(graph.join(*map(graph.global_pool, maps)))
        halves.append(graph.unit_length(graph.relu(graph.dense(pooled, f"{name}.0", 512, norm=f"{name}.1"))))
    return graph.join(*halves)


def _unit(graph: Graph, x: Features, name: str, channels: int, kernel: int = 1, stride: int = 1) -> Features:
    return graph.relu(graph.conv(x, f"{name}.conv", channels, kernel, stride=stride, bias=True, norm=f"{name}.bn"))


def _stream(graph: Graph, x: Features, name: str, channels: int, strides: tuple[int, ...]) -> Features:
    """Add a 1x1 convolution, and a 3x3 one for each stride."""
    x = _unit(graph, x, f"{name}.0", channels)
    return reduce(lambda y, n: _unit(graph, y, f"{name}.{n + 1}", channels, 3, strides[n]), range(len(strides)), x)


def _inception(graph: Graph, x: Features, name: str, channels: int) -> Features:
    streams = [_stream(graph, x, f"{name}.stream{number}", channels // 4, (1,)) for number in (1, 2, 3)]
    return graph.join(*streams, _unit(graph, graph.mean_pool(x, 3, 1), f"{name}.stream4.1", channels // 4))


def _shrinking_inception(graph: Graph, x: Features, name: str, channels: int) -> Features:
    short = _stream(graph, x, f"{name}.stream1", channels // 4, (2,))
    long = _stream(graph, x, f"{name}.stream2", channels // 4, (1, 2))
    return graph.join(short, long, _unit(graph, graph.max_pool(x), f"{name}.stream3.1", channels // 2))


def _soft_attention(graph: Graph, x: Features, name: str) -> Features:
    where = graph.op("ReduceMean", x, axes=[1])._replace(channels=1)
    where = _unit(graph, where, f"{name}.spatial_attn.conv1", 1, 3, 2)
    for axis in (1, 0):
        where = _resampled(graph, where, axis, graph.constant(_stretch(where.size[axis], x.size[axis])), x.size[axis])
    where = _unit(graph, where, f"{name}.spatial_attn.conv2", 1)
    what = _unit(graph, graph.global_pool(x), f"{name}.channel_attn.conv1", x.channels // 16)
    what = _unit(graph, what, f"{name}.channel_attn.conv2", x.channels)
    both = graph.op("Mul", where, what)._replace(channels=x.channels)
    return graph.op("Sigmoid", _unit(graph, both, f"{name}.conv", x.channels))


def _region(graph: Graph, x: Features, shifts: Features, number: int, size: tuple[int, int], aligned: bool) -> Features:
    """Sample a shifted strip of the full width and a quarter of the height, and resize it.

    The authors use grid_sample, which many runtimes lack. With no rotation, it is a matrix product along each axis.
    """
    for axis, scale, position in ((0, 1 / 4, 2 * number + 1), (1, 1, 2 * number)):
        length = x.size[axis]
        centre = (length - 1) / 2
        pixels = np.arange(length)
        # How far each source pixel (a row) is from where each sample (a column) lies before the shift.
        offsets = (pixels - centre) * scale + centre - pixels[:, None]
        shift = graph.reshape(graph.cut(shifts, 1, position, position + 1), 1, 1)
        shift = graph.op("Mul", shift, graph.constant(centre if aligned else length / 2))
        distances = graph.op("Abs", graph.op("Add", shift, graph.constant(offsets)))
        weights = graph.relu(graph.op("Add", graph.op("Neg", distances), graph.constant(1.0)))
        matrix = graph.op("MatMul", weights, graph.constant(_stretch(length, size[axis])))
        x = _resampled(graph, x, axis, matrix, size[axis])
    return x


def _stretch(old: int, new: int) -> Array:
    """Make the (old, new) matrix of a linear resize that keeps both ends in place."""
    return np.asarray((1 - np.abs(np.linspace(0, old - 1, new) - np.arange(old)[:, None])).clip(0))


def _resampled(graph: Graph, x: Features, axis: int, matrix: Features | str, length: int) -> Features:
    """Multiply a map's columns (axis 0) or rows (axis 1) by a matrix, which gives them a new length."""
    other = x.size[1 - axis]
    y = graph.op("Transpose", x, perm=[0, 1, 3, 2]) if axis == 0 else x
    y = graph.op("MatMul", graph.reshape(y, x.channels * other, x.size[axis]), matrix)
    y = graph.reshape(y, x.channels, other, length)
    if axis == 0:
        return graph.op("Transpose", y, perm=[0, 1, 3, 2])._replace(size=(length, other))
    return y._replace(size=(other, length))


HACNN = Family(
    "HACNN",
    r"ha1\.hard_attn\.fc\.weight",
    lambda _: [Architecture("hacnn", _hacnn, (either("corners", "unaligned", _CORNERS),), _SIZE)],
    ignored=r"classifier_(global|local)\.",
)
