"""The state of one lowering: which TFLite tensor holds each ONNX tensor, and in what order of axes."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from reidrt.arrays import Array
from reidrt.backends.tflite.writer.flatbuffer import Builder, Shape
from reidrt.errors import UnsupportedError
from reidrt.onnx_graphs import computed_tensors, cycled, fixed_batch, survey

Order = tuple[int, ...]  # TFLite's axis i is ONNX's axis `order[i]`.

NHWC: Order = (0, 2, 3, 1)


class Lowering:
    """ONNX's transposes only relabel a tensor here. Data moves when an operator needs another order, and not before."""

    def __init__(self, model: onnx.ModelProto, images: Array, builder: Builder) -> None:
        self.builder = builder
        graph = model.graph
        batch = fixed_batch(model)
        # Shapes come from running the graph. A side that grows from batch 1 to batch 2 is dynamic.
        shapes, values = survey(model, cycled(images, batch or 1))
        grown, later = (shapes, values) if batch else survey(model, cycled(images, 2))
        self.shapes: dict[str, Shape] = {
            name: tuple(a if a == b else -a for a, b in zip(shape, grown[name], strict=False))
            for name, shape in shapes.items()
        }
        self.values = values
        computed = set(computed_tensors(graph)) & set(values)
        self._varying = {name for name in computed if not np.array_equal(values[name], later[name])}
        self._readers = Counter(name for node in graph.node for name in node.input)
        self._readers[graph.output[0].name] += 1
        self._held: dict[str, tuple[int, Order]] = {}
        self._names: Counter[int] = Counter()

    def bind(self, name: str, index: int, order: Sequence[int] | None = None) -> None:
        self._held[name] = index, tuple(order or range(len(self.shapes[name])))
        self._names[index] += 1

    def order(self, name: str) -> Order:
        return self._held[name][1] if name in self._held else tuple(range(len(self.shapes[name])))

    def shape(self, name: str, order: Sequence[int]) -> Shape:
        return tuple(self.shapes[name][axis] for axis in order)

    def constant(self, node: onnx.NodeProto, position: int, default: Any = ...) -> Any:
        """Return an input that must be known now. `default` stands in for an optional one that is left out."""
        name = node.input[position] if position < len(node.input) else ""
        if not name and default is not ...:
            return default
        return self._known(name)

    def get(self, name: str, order: Sequence[int] | None = None) -> int:
        """Return a tensor in the given order, or in ONNX's own.

        A longer order adds leading axes, as broadcasting does.
        """
        order = tuple(range(len(self.shapes[name])) if order is None else order)
        extra = len(order) - len(self.shapes[name])
        logical = (1,) * extra + self.shapes[name]
        if name not in self._held:
            return self.builder.constant(self._known(name).reshape(logical).transpose(order))
        index, held = self._held[name]
        held = (*range(extra), *(axis + extra for axis in held))
        shape = [logical[axis] for axis in order]
        if [axis for axis in held if logical[axis] != 1] == [axis for axis in order if logical[axis] != 1]:
            return self.builder.reshape(index, shape)
        index = self.builder.reshape(index, [logical[axis] for axis in held])
        return self.builder.op("TRANSPOSE", [index, self.builder.indices([held.index(axis) for axis in order])], shape)

    def as_held(self, name: str) -> tuple[int, Order]:
        return self.get(name, self.order(name)), self.order(name)

    def fuse(self, name: str, activation: str) -> bool:
        """Apply an activation in place, if nothing else reads the tensor."""
        index = self._held[name][0]
        return self._readers[name] == 1 and self._names[index] == 1 and self.builder.fuse(index, activation)

    def _known(self, name: str) -> Array:
        if name in self._varying:
            raise UnsupportedError("it depends on the batch size, which TFLite needs fixed here (set `batch`)")
        if name not in self.values:
            raise UnsupportedError(f"its input '{name}' is computed from the image, and TFLite needs a constant")
        return self.values[name]


Rule = Callable[[Lowering, onnx.NodeProto], None]
