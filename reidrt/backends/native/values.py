"""What a graph's tensor is, while its nodes are lowered to layers. A constant is a plain array."""

from typing import NamedTuple, TypeAlias

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.native.layers import View
from reidrt.errors import UnsupportedError, require


class PixelNorm(NamedTuple):
    """An instance norm of the input. `gains` scale the input's own channels before it."""

    gains: Array
    epsilon: float


class Pixels(NamedTuple):
    """The input, before its first convolution. Channel i is gains[i] * (input channel order[i]) + offsets[i].

    With a `norm`, the input's channels have been through that.
    """

    layout: str
    order: Array
    gains: Array
    offsets: Array
    norm: PixelNorm | None = None


class Elements(NamedTuple):
    """Values of maps that have one pixel, in any arrangement. `ids` has the tensor's shape, and says which each is."""

    ids: Array


class Length(NamedTuple):
    """The Euclidean length of each crop's features."""

    of: Elements


class UnitLength(NamedTuple):
    """Features divided by their length."""

    of: Elements


Value: TypeAlias = Array | Pixels | View | Elements | Length | UnitLength | None


def constant(value: Value) -> Array:
    if not isinstance(value, np.ndarray):
        raise UnsupportedError("it needs a constant where the graph computes a value")
    return value


def per_channel(value: Value, shape: tuple[int, ...], axis: int = 1) -> Array:
    """Return the one value a channel that a constant has, when it is broadcast to a shape."""
    wanted = [side if position == axis else 1 for position, side in enumerate(shape)]
    values = constant(value)
    sides = zip(values.shape[::-1], wanted[::-1], strict=False)
    fits = values.ndim <= len(shape) and all(side in (1, allowed) for side, allowed in sides)
    require(fits, "its constant has more than one value per channel")
    return np.broadcast_to(values, wanted).ravel().astype(np.float64)
