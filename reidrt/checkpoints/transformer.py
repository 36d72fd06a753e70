"""The layers of a vision transformer (Dosovitskiy et al., 2021), under any family's tensor names.

They are spelled in operators of opset 13, in the forms that the runtimes recognise and fuse.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reidrt.checkpoints.builder import Compute, Features, Graph

_HEAD_WIDTH = 64


class Style(NamedTuple):
    """How a family names and builds a block. A linear layer's name is what stands before `weight` and `bias`."""

    attention_norm: str
    qkv: str
    attention_output: str
    mlp_norm: str
    mlp_hidden: str
    mlp_output: str
    epsilon: float
    activation: Callable[[Graph, Features], Features]


def gelu(graph: Graph, x: Features) -> Features:
    doubled = graph.op("Add", graph.op("Erf", graph.op("Div", x, graph.constant(2**0.5))), graph.constant(1.0))
    return graph.op("Mul", graph.op("Mul", x, doubled), graph.constant(0.5))


def quick_gelu(graph: Graph, x: Features) -> Features:
    return graph.op("Mul", x, graph.op("Sigmoid", graph.op("Mul", x, graph.constant(1.702))))


def tokens(graph: Graph, patches: Features, additions: Compute) -> Features:
    """Turn a map of patches into a sequence with one more token in front, and add a (length, width) constant."""
    count = patches.size[0] * patches.size[1]
    x = graph.op("Transpose", graph.reshape(patches, patches.channels, count), perm=[0, 2, 1])
    x = graph.op("Pad", x, graph.constant([0, 1, 0, 0, 0, 0]))
    return graph.op("Add", x, graph.constant(additions))._replace(size=(1, count + 1))


def pick(graph: Graph, x: Features, positions: list[int]) -> Features:
    return graph.op("Gather", x, graph.constant(positions), axis=1)._replace(size=(1, len(positions)))


def layer_norm(graph: Graph, x: Features, name: str, epsilon: float) -> Features:
    centred = graph.op("Sub", x, graph.op("ReduceMean", x, axes=[-1]))
    variance = graph.op("ReduceMean", graph.op("Pow", centred, graph.constant(2.0)), axes=[-1])
    y = graph.op("Div", centred, graph.op("Sqrt", graph.op("Add", variance, graph.constant(epsilon))))
    y = graph.op("Mul", y, graph.stored(f"{name}.weight", x.channels))
    return graph.op("Add", y, graph.stored(f"{name}.bias", x.channels))


def block(graph: Graph, x: Features, name: str, style: Style, *, is_last: bool = False) -> Features:
    """Add attention and an MLP. Of the last block only the class token is read, so only that is computed."""
    width = x.channels
    normed = layer_norm(graph, x, f"{name}.{style.attention_norm}", style.epsilon)
    queries = pick(graph, normed, [0]) if is_last else normed
    attended = _attention(graph, queries, normed, f"{name}.{style.qkv}")
    x = pick(graph, x, [0]) if is_last else x
    x = graph.op("Add", x, _linear(graph, attended, f"{name}.{style.attention_output}", width))
    hidden = layer_norm(graph, x, f"{name}.{style.mlp_norm}", style.epsilon)
    hidden = style.activation(graph, _linear(graph, hidden, f"{name}.{style.mlp_hidden}", 4 * width))
    return graph.op("Add", x, _linear(graph, hidden, f"{name}.{style.mlp_output}", width))


def _attention(graph: Graph, asking: Features, x: Features, name: str) -> Features:
    width = x.channels
    heads = width // _HEAD_WIDTH if width % _HEAD_WIDTH == 0 else 1

    def by_head(source: Features, part: int, axes: list[int], scale: float = 1) -> Features:
        y = _linear(graph, source, name, width, part=(part, 3), scale=scale)
        return graph.op("Transpose", graph.reshape(y, source.size[1], heads, width // heads), perm=axes)

    queries = by_head(asking, 0, [0, 2, 1, 3], (width // heads) ** -0.5)
    shares = graph.op("Softmax", graph.op("MatMul", queries, by_head(x, 1, [0, 2, 3, 1])), axis=-1)
    y = graph.op("Transpose", graph.op("MatMul", shares, by_head(x, 2, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return graph.reshape(y, asking.size[1], width)


def _linear(
    graph: Graph, x: Features, name: str, channels: int, *, part: tuple[int, int] = (0, 1), scale: float = 1
) -> Features:
    """Add a linear layer. `part` is (i, n) for the i-th of n that the checkpoint stores as one."""
    number, count = part
    rows = slice(number * channels, (number + 1) * channels)
    graph.expected |= {f"{name}weight": (count * channels, x.channels), f"{name}bias": (count * channels,)}
    matrix = graph.constant(lambda w: w[f"{name}weight"][rows].T * np.float32(scale), f"{name}weight.{number}")
    bias = graph.constant(lambda w: w[f"{name}bias"][rows] * np.float32(scale), f"{name}bias.{number}")
    return graph.op("Add", graph.op("MatMul", x, matrix), bias)._replace(channels=channels)
