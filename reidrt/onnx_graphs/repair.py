"""Repairing the constants that tie a graph to one batch size.

At batch 1 no constant says whether it means "the batch" or just "one". So the graph is run node by node
at its old size and at another, side by side. That shows where the batch lies in each tensor, and so
which constants to rewrite. It also checks each node: one crop is in both batches, and must come out the same.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidrt.arrays import Array
from reidrt.errors import reason
from reidrt.onnx_graphs import editing
from reidrt.onnx_graphs.editing import Editor, attributes_of, inputs_of, node_title, value_info
from reidrt.onnx_graphs.running import Feeds, cycled, reference_session
from reidrt.parity import MAX_REPAIR_ERROR

_RESHAPES = ("Reshape", "Squeeze", "Flatten", "Unsqueeze")
_BROADCASTS = ("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean", "Where")
_TO_THE_END = 2**63 - 1


class UnrepairableError(Exception):
    """Says which node ties the graph to its batch size."""


class _Batched(NamedTuple):
    """Along `axis`, a tensor holds `copies` blocks, each with an equal share for every crop in order."""

    axis: int
    copies: int


def roughly_equal(a: Array, b: Array) -> bool:
    """Tell whether two tensors are equal but for rounding."""
    if a.shape != b.shape:
        return False
    a, b = (np.nan_to_num(values.astype(np.float32)).astype(np.float64) for values in (a, b))
    return bool(np.linalg.norm(a - b) <= MAX_REPAIR_ERROR * np.linalg.norm(b) + 1e-6)


class Repair:
    """Rewrites a copy of `model` to take any batch size. `single` says that its file only ever took one crop."""

    def __init__(self, model: onnx.ModelProto, images: Array, *, single: bool) -> None:
        model = editing.clone(model)
        self._single = single
        self._model = model
        self._editor = Editor(model.graph)
        source = model.graph.input[0]
        self._source: str = source.name
        self._size = editing.fixed_batch(model)
        self._trial = 2 if self._size == 3 else 3
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        # Image 0 is first in the old batch and last in the new one.
        self._old = constants | {source.name: cycled(images, self._size)}
        self._new = constants | {source.name: images[[-1, -2, 0][-self._trial :]]}
        self._batched = {source.name: _Batched(0, 1)}

    def run(self) -> tuple[onnx.ModelProto, list[str]]:
        """Return the repaired model, and the nodes that were tied to the old size."""
        graph = self._model.graph
        editor = self._editor
        repairs = []
        live = editing.pixel_dependent(graph)
        last_use = {name: node.name for node in graph.node for name in inputs_of(node)}
        for node in graph.node:
            self._execute(node, self._old)
            if node.output[0] not in live:  # Shape arithmetic becomes constants too, so all are repaired alike.
                for name in node.output:
                    self._new[name] = self._old[name]
                    editor.constant(self._old[name], name)
                continue
            first = len(editor.nodes)
            original = node_title(node)
            reads = inputs_of(node)
            copies = [self._batched[name].copies for name in reads if name in self._batched]
            try:
                if self._rewrite(node):
                    repairs.append(original)
                editor.nodes.append(node)
                for added in editor.nodes[first:]:
                    self._execute(added, self._new)
            except UnrepairableError as error:
                raise UnrepairableError(f"{original} {error}") from None
            except Exception as error:  # The runtime's own, about shapes that do not fit.
                raise UnrepairableError(f"{original} fails at another batch size ({reason(error)})") from error
            for name in filter(None, node.output):
                self._batched[name] = self._locate(name, copies, original)
            for name in live.intersection(reads) - {self._source}:
                if last_use[name] == node.name:
                    del self._old[name], self._new[name]
        editing.replace_items(graph.node, editor.nodes)
        return editing.pruned(self._model), repairs

    def _execute(self, node: onnx.NodeProto, values: Feeds) -> None:
        feeds = {name: values[name] for name in inputs_of(node) if name in values}
        names = [name for name in node.output if name]
        inputs = [value_info(name, value.dtype, value.shape) for name, value in feeds.items()]
        graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=name) for name in names])
        model = helper.make_model(graph, ir_version=self._model.ir_version, opset_imports=self._model.opset_import)
        values.update(zip(names, reference_session(model)(feeds), strict=True))

    def _locate(self, name: str, inherited: list[int], node: str) -> _Batched:
        """Find where the batch lies in a node's result, and check that the crops have stayed apart."""
        old = self._old[name]
        new = self._new[name]
        changed = [axis for axis in range(old.ndim) if old.ndim == new.ndim and old.shape[axis] != new.shape[axis]]
        if len(changed) != 1 or old.shape[changed[0]] * self._trial != new.shape[changed[0]] * self._size:
            raise UnrepairableError(f"{node} does not keep one share of its result for each crop")
        share = old.shape[changed[0]] // self._size
        before = math.prod(old.shape[: changed[0]])
        for copies in (*inherited[:1], sum(inherited), *range(1, share + 1)):
            if copies and share % copies == 0:
                ours = new.reshape(before * copies, self._trial, -1)
                theirs = old.reshape(before * copies, self._size, -1)
                if roughly_equal(ours[:, -1], theirs[:, 0]):
                    return _Batched(changed[0], copies)
        raise UnrepairableError(f"{node} mixes the crops of a batch")

    def _rewrite(self, node: onnx.NodeProto) -> bool:
        """Free one node from the old size. True if it was tied to it."""
        if node.op_type == "Concat":
            return self._concat(node)
        if node.op_type in _BROADCASTS:
            return self._broadcast(node)
        if node.input[0] not in self._batched:
            return False
        axis, copies = self._batched[node.input[0]]
        if node.op_type in _RESHAPES:
            return self._reshape(node, axis, copies)
        if node.op_type.startswith("Reduce"):
            return self._reduce(node, axis)
        rule = {"Slice": self._slice, "Split": self._split, "Expand": self._expand, "Resize": self._resize}
        return node.op_type in rule and rule[node.op_type](node, axis, copies)

    def _reshape(self, node: onnx.NodeProto, axis: int, copies: int) -> bool:
        """Replace a reshape that is tied to the old size by one with an open side where the batch lies."""
        before = self._old[node.input[0]].shape
        after = self._old[node.output[0]].shape
        if node.op_type == "Unsqueeze" and before[axis] == copies * self._size:
            return False
        runs = math.prod(before[:axis]) * copies  # How many runs of the whole batch there are in memory.
        fitting = [
            place
            for place in range(len(after))
            if runs % math.prod(after[:place]) == 0 and math.prod(after[: place + 1]) % (runs * self._size) == 0
        ]
        if not fitting:
            raise UnrepairableError("spreads the batch over several axes")
        place = next((p for p in fitting if after[p] == self._size and math.prod(after[:p]) == runs), fitting[0])
        wanted = [-1 if position == place else side for position, side in enumerate(after)]
        with suppress(Exception):  # If it fails at the new size, it is tied to the old one.
            self._execute(node, self._new)
            trial = self._new[node.output[0]].shape
            if [-1 if a != b else b for a, b in zip(trial, after, strict=True)] == wanted:
                return False
        node.op_type = "Reshape"
        del node.attribute[:]
        node.input[1:] = [self._constant(wanted)]
        return True

    def _slice(self, node: onnx.NodeProto, axis: int, copies: int) -> bool:
        """Make the bounds of a slice along the batch grow with it."""
        shape = self._old[node.input[0]].shape
        starts, ends, axes, steps = (self._old.get(name) for name in (*node.input, "", "")[1:5])
        assert starts is not None and ends is not None
        sides = [side % len(shape) for side in (range(len(starts)) if axes is None else axes.tolist())]
        if axis not in sides:
            return False
        place = sides.index(axis)
        if steps is not None and steps[place] != 1:
            raise UnrepairableError("steps through the batch")
        start, end, _ = slice(int(starts[place]), int(ends[place])).indices(shape[axis])
        if start == 0 and ends[place] >= 2**31 - 1:
            return False
        self._whole_blocks([start, end], shape[axis] // copies)
        node.input[1] = self._sizes(starts.tolist(), {place: start})
        if end == shape[axis]:
            node.input[2] = self._constant([_TO_THE_END if n == place else e for n, e in enumerate(ends.tolist())])
        else:
            node.input[2] = self._sizes(ends.tolist(), {place: end})
        for position in range(3, len(node.input)):  # All of a slice's indices must have one type.
            node.input[position] = node.input[position] and self._constant(self._old[node.input[position]].tolist())
        return True

    def _split(self, node: onnx.NodeProto, axis: int, copies: int) -> bool:
        shape = self._old[node.input[0]].shape
        if attributes_of(node).get("axis", 0) % len(shape) != axis:
            return False
        sizes = [self._old[name].shape[axis] for name in node.output]
        self._whole_blocks(sizes, shape[axis] // copies)
        if len(node.input) < 2 or not node.input[1]:  # Equal parts, at any size.
            return False
        node.input[1] = self._sizes(sizes, dict(enumerate(sizes)))
        return True

    def _expand(self, node: onnx.NodeProto, axis: int, copies: int) -> bool:
        shape = self._old[node.input[0]].shape
        target = self._old[node.input[1]].tolist()
        place = axis + len(target) - len(shape)
        if place < 0 or target[place] == 1:
            return False
        if target[place] != shape[axis]:  # A batch of one is being repeated.
            repeats = [target[place] if side == axis else 1 for side in range(len(shape))]
            node.input[0] = self._editor.op("Tile", node.input[0], self._constant(repeats))
        node.input[1] = self._constant([1 if position == place else side for position, side in enumerate(target)])
        return True

    def _resize(self, node: onnx.NodeProto, axis: int, copies: int) -> bool:
        sizes = self._old.get((*node.input, "", "", "")[3])
        if sizes is None or sizes.size != self._old[node.input[0]].ndim:
            return False
        node.input[3] = self._sizes(sizes.tolist(), {axis: int(sizes[axis])})
        return True

    def _reduce(self, node: onnx.NodeProto, axis: int) -> bool:
        """Take the batch out of a whole crop's statistic. Where it was always 1, converters count it among the axes."""
        shape = self._old[node.input[0]].shape
        options = attributes_of(node)
        given = self._old.get((*node.input, "")[1], options.get("axes", range(len(shape))))
        axes = [int(side) % len(shape) for side in given]
        if not self._single or axis not in axes or len(axes) < 2 or shape[axis] > 1 or options.get("keepdims") == 0:
            return False
        axes.remove(axis)
        opset = next(entry.version for entry in self._model.opset_import if entry.domain in ("", "ai.onnx"))
        if opset >= 18 or node.op_type == "ReduceSum":
            node.input[1:] = [self._constant(axes)]
        else:
            editing.replace_items(node.attribute, [helper.make_attribute("axes", axes)])
        return True

    def _concat(self, node: onnx.NodeProto) -> bool:
        """Make a constant beside batched tensors, such as a class token, grow with the batch."""
        axis = next(self._batched[name].axis for name in node.input if name in self._batched)
        if attributes_of(node)["axis"] % self._old[node.output[0]].ndim == axis:
            return False
        constants = [position for position, name in enumerate(node.input) if name not in self._batched]
        for position in constants:
            values = self._old[node.input[position]]
            target = self._sizes(list(values.shape), {axis: values.shape[axis]})
            node.input[position] = self._editor.op("Expand", self._one_row(values, axis), target)
        return bool(constants)

    def _broadcast(self, node: onnx.NodeProto) -> bool:
        first = next(name for name in node.input if name in self._batched)
        # Counted from the end.
        axis = self._batched[first].axis - self._old[first].ndim
        tied = False
        for position, name in enumerate(node.input):
            values = self._old[name]
            if name not in self._batched and values.ndim >= -axis and values.shape[axis] > 1:
                node.input[position] = self._one_row(values, axis)
                tied = True
        return tied

    def _one_row(self, values: Array, axis: int) -> str:
        row = values.take([0], axis)
        if not (values == row).all():
            raise UnrepairableError("treats each position in the batch differently")
        name = self._editor.constant(row)
        self._new[name] = row
        return name

    def _whole_blocks(self, cuts: list[int], block: int) -> None:
        if any(cut % block for cut in cuts):
            raise UnrepairableError("picks single crops out of the batch")

    def _constant(self, values: list[int]) -> str:
        name = self._editor.constant(np.array(values, np.int64))
        self._new[name] = np.array(values, np.int64)
        return name

    def _sizes(self, values: list[int], scaled: dict[int, int]) -> str:
        """Make a tensor of `values`, but for the entries in `scaled`, which grow in step with the batch."""
        fixed = self._constant([0 if place in scaled else value for place, value in enumerate(values)])
        if not any(scaled.values()):
            return fixed
        op = self._editor.op
        batch = op("Gather", op("Shape", self._source), self._constant([0]))
        each = self._constant([scaled.get(place, 0) // self._size for place in range(len(values))])
        return op("Add", op("Mul", batch, each), fixed)
