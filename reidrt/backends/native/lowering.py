"""Reading an ONNX graph as layers, one node at a time. It imports `onnx`, so a warm start must not import it."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from reidrt.arrays import Array
from reidrt.backends.interface import NotConvertibleError
from reidrt.backends.native import catalog
from reidrt.backends.native.layers import Layer, Layers, View, blend, pool, stem
from reidrt.backends.native.plan import Activation, Window
from reidrt.backends.native.values import Elements, Length, PixelNorm, Pixels, UnitLength, Value, constant, per_channel
from reidrt.errors import UnsupportedError, require
from reidrt.onnx_graphs import attributes_of, node_title
from reidrt.specs import Network

Attributes: TypeAlias = dict[str, Any]

_MOVEMENTS = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Concat", "Slice", "Split", "Gather")
_FLOAT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
_IDS_PER_LAYER = 1 << 32


def lower(model: onnx.ModelProto, network: Network, lanes: int) -> Layers:
    """Lower a tidy graph. Raise NotConvertibleError at the first node that does not fit."""
    lowering = _Lowering(model, network, lanes)
    for node in model.graph.node:
        try:
            lowering.add(node)
        except UnsupportedError as error:
            raise NotConvertibleError(f"{node_title(node)} is beyond its kernels: {error}") from None
    try:
        names = [output.name for output in model.graph.output]
        return lowering.as_vector(names[0]) if network.gives_vectors else lowering.as_maps(names)
    except UnsupportedError as error:
        raise NotConvertibleError(f"its output is beyond the kernels: {error}") from None


class _Lowering:
    def __init__(self, model: onnx.ModelProto, network: Network, lanes: int) -> None:
        self._network = network
        self._batch = network.batch.minimum
        self._lanes = lanes
        self._opsets = {entry.domain: entry.version for entry in model.opset_import}
        self._values: dict[str, Value] = {"": None}
        self._values |= {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self._values[network.input.name] = Pixels(network.layout, np.arange(3), np.ones(3), np.zeros(3))
        self._numbered: list[Layer] = []
        self._scaling: Array | None = None

    def add(self, node: onnx.NodeProto) -> None:
        kind = node.op_type
        require(node.domain in ("", "ai.onnx"), "it is no standard operator")
        require(not any(attribute.HasField("g") for attribute in node.attribute), "it holds a graph of its own")
        inputs = [self._values[name] for name in node.input]
        if kind == "Shape":
            inputs = [np.broadcast_to(np.float32(0), self._shape(inputs[0]))]
        results: list[Value]
        if all(value is None or isinstance(value, np.ndarray) for value in inputs):
            results = [*self._evaluate(node, inputs)]
        elif kind in _MOVEMENTS:
            results = self._move(node, inputs)
        else:
            require(kind in _OPERATORS, "there is none for this operator")
            results = [_OPERATORS[kind](self, kind, attributes_of(node), *inputs)]
        require(len(results) >= len(list(filter(None, node.output))), "it has further outputs")
        self._values.update(zip(node.output, results, strict=False))

    def as_vector(self, output: str) -> Layers:
        result = self._values[output]
        ids = self._elements(result.of if isinstance(result, UnitLength) else result).ids
        require(ids.size == self._batch * max(ids.shape[1:] or ids.shape), "it is not one vector per crop")
        numbers, channels = np.divmod(ids.reshape(self._batch, -1)[0], _IDS_PER_LAYER)
        features = [(self._numbered[n], channel) for n, channel in zip(numbers, channels.tolist(), strict=True)]
        assert self._scaling is not None, "every layer comes from the stem"
        return Layers(features, self._scaling, isinstance(result, UnitLength))

    def as_maps(self, outputs: list[str]) -> Layers:
        # Each is a copy, so that no layer reads a result. Where nothing else reads its source, fusion removes it.
        maps = [blend(self._view(self._values[name])) for name in outputs]
        assert self._scaling is not None, "every layer comes from the stem"
        return Layers([(layer, channel) for layer in maps for channel in range(layer.channels)], self._scaling, False)

    # From one kind of value to another.

    def _shape(self, value: Value) -> tuple[int, ...]:
        if isinstance(value, Pixels):
            sides = dict(zip("nchw", (self._batch, 3, *self._network.size), strict=True))
            return tuple(sides[axis] for axis in value.layout)
        if isinstance(value, View):
            return self._batch, *value.shape
        return (value.ids if isinstance(value, Elements) else constant(value)).shape

    def _elements(self, value: Value) -> Elements:
        if isinstance(value, Elements):
            return value
        if not isinstance(value, View) or value.shape[1:] != (1, 1):
            raise UnsupportedError("it takes a map apart")
        if value.layer.height > 1:
            value = blend(value).output
        if value.layer not in self._numbered:
            self._numbered.append(value.layer)
        ids = self._numbered.index(value.layer) * _IDS_PER_LAYER + np.array(value.channels)
        return Elements(np.tile(ids[:, None, None], (self._batch, 1, 1, 1)))

    def _view(self, value: Value) -> View:
        if isinstance(value, View):
            return value
        if not isinstance(value, Elements):
            raise UnsupportedError("it needs a map that a convolution has made")
        ids = value.ids
        require(ids.ndim > 1 and ids.size == self._batch * ids.shape[1], "its input is not one value per channel")
        ids = ids.reshape(self._batch, -1)[0]
        require((np.diff(ids) == 1).all(), "its input has been rearranged")
        number, first = divmod(int(ids[0]), _IDS_PER_LAYER)
        return self._aligned(View(self._numbered[number], range(first, first + len(ids)), range(1)))

    def _aligned(self, view: View) -> View:
        require(view.channels.start % self._lanes == 0, f"its channels do not start at a multiple of {self._lanes}")
        return view

    def _like(self, layer: Layer, source: Value) -> Value:
        """Return a layer's result, with as many axes as its source has."""
        if not isinstance(source, Elements):
            return layer.output
        return Elements(self._elements(layer.output).ids.reshape(self._batch, -1, *source.ids.shape[2:]))

    # Operators that compute nothing from the pixels.

    def _evaluate(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Array]:
        if node.op_type == "Identity":
            return inputs
        feeds = dict(zip(node.input, inputs, strict=True))
        graph = onnx.GraphProto(node=[node], output=[onnx.ValueInfoProto(name=name) for name in node.output])
        return list(map(np.asarray, ReferenceEvaluator(graph, opsets=self._opsets).run(None, feeds)))

    def _move(self, node: onnx.NodeProto, inputs: list[Value]) -> list[Value]:
        source = inputs[0]
        if isinstance(source, Pixels):
            return [self._move_pixels(node, source, inputs[1:])]
        if isinstance(source, View) and source.shape[1:] != (1, 1):
            require(node.op_type in ("Slice", "Split"), "it takes a map apart")
            return [*self._slices(node, source, inputs[1:])]
        moved = inputs if node.op_type == "Concat" else inputs[:1]
        settings = [value if value is None else constant(value) for value in inputs[len(moved) :]]
        results = self._evaluate(node, [*(self._elements(value).ids for value in moved), *settings])
        return [Elements(ids) for ids in results]

    def _moved_positions(self, node: onnx.NodeProto, source: Value, settings: list[Value]) -> list[Array]:
        """Apply a movement to an array whose values say where in the source they were."""
        shape = self._shape(source)
        positions = np.arange(np.prod(shape)).reshape(shape)
        return self._evaluate(node, [positions, *(value if value is None else constant(value) for value in settings)])

    def _move_pixels(self, node: onnx.NodeProto, source: Pixels, settings: list[Value]) -> Pixels:
        """Follow a change of layout or of channel order."""
        if node.op_type == "Transpose":
            axes = attributes_of(node).get("perm", (3, 2, 1, 0))
            return source._replace(layout="".join(source.layout[axis] for axis in axes))
        require(node.op_type in ("Gather", "Slice"), "it takes the input apart")
        (moved,) = self._moved_positions(node, source, settings)
        shape = self._shape(source)
        require(moved.shape == shape, "it takes the input apart")
        axis = source.layout.index("c")
        order = np.unravel_index(np.moveaxis(moved, axis, 0)[:, 0, 0, 0], shape)[axis]
        is_reordering = np.array_equal(moved, np.arange(moved.size).reshape(shape).take(order, axis))
        require(is_reordering and sorted(order) == [0, 1, 2], "it takes the input apart")
        return source._replace(order=source.order[order], gains=source.gains[order], offsets=source.offsets[order])

    def _slices(self, node: onnx.NodeProto, source: View, settings: list[Value]) -> list[View]:
        """Follow a cut into runs of channels and rows."""
        views = []
        shape = self._shape(source)
        for moved in self._moved_positions(node, source, settings):
            require(moved.size, "it leaves nothing")
            _, channel, row, _ = map(int, np.unravel_index(moved.flat[0], shape))
            channels = slice(channel, channel + moved.shape[1])
            rows = slice(row, row + moved.shape[2])
            is_a_run = np.array_equal(moved, np.arange(np.prod(shape)).reshape(shape)[:, channels, rows])
            require(is_a_run, "it cuts a map by more than channels and rows")
            views.append(self._aligned(View(source.layer, source.channels[channels], source.rows[rows])))
        return views

    def unchanged(self, kind: str, attributes: Attributes, source: Value, *settings: Value) -> Value:
        if kind == "Cast":
            require(attributes["to"] in _FLOAT_TYPES, "it casts to integers")
        elif kind == "Pad":
            require(not np.any(constant(settings[0]) if settings else attributes["pads"]), "it pads")
        elif kind == "Expand":
            require(isinstance(source, Length), "it repeats values")
        return source

    # Convolutions.

    def convolution(self, _: str, attributes: Attributes, source: Value, taps: Value, bias: Value = None) -> Value:
        weights = constant(taps).astype(np.float64)
        require(weights.ndim == 4, "it is not two-dimensional")
        window = _window(attributes, weights.shape[2:])
        groups = attributes.get("group", 1)
        biases = np.zeros(len(weights)) if bias is None else constant(bias)
        if isinstance(source, Pixels):
            require(groups == 1, "it is grouped")
            return self._stem(source, window, weights, biases)
        view = self._view(source)
        channels, height, width = view.shape
        require(weights.shape[1] * groups == channels, "its weights do not fit its input")
        is_depthwise = groups == channels == len(weights)
        if window == Window() and groups == 1:
            kernel = catalog.POINTWISE
        elif is_depthwise and window == Window(height, width):
            kernel = catalog.GLOBAL_DEPTHWISE
        else:
            require(is_depthwise and window in catalog.DEPTHWISE_WINDOWS, "it is neither 1x1 nor depthwise 3x3")
            kernel = catalog.DEPTHWISE
        rows = np.column_stack([biases, weights.reshape(len(weights), -1)])
        return Layer(kernel, len(weights), *window.output_size(height, width), {0: view}, rows, window).output

    def _stem(self, source: Pixels, window: Window, weights: Array, biases: Array) -> View:
        """Lower the first convolution. A 5x5 window is a 7x7 one with a rim of zeros."""
        side = window.height
        fits = side in (3, 5, 7) and window == Window(side, side, 2, 2, side // 2) and weights.shape[1] == 3
        require(fits and source.layout == "nchw", "the first convolution must be 3x3 to 7x7, padded, with stride 2")
        require(self._scaling is None, "a second convolution reads the input")
        to_input_order = np.argsort(source.order)
        gains = source.gains[to_input_order]
        offsets = source.offsets[to_input_order]
        self._scaling = np.array([source.norm.gains, np.zeros(3)] if source.norm else [gains, offsets])
        norm = np.column_stack([offsets, gains, np.full(3, source.norm.epsilon)]) if source.norm else None
        rim = int(side == 5)
        taps = np.pad(weights[:, to_input_order].transpose(0, 2, 3, 1), [(0, 0), (rim, rim), (rim, rim), (0, 0)])
        rows = np.column_stack([biases, taps.reshape(len(taps), -1)])
        return stem(rows, self._network.size, self._lanes, norm).output

    def dense(self, _: str, attributes: Attributes, source: Value, matrix: Value, bias: Value = None) -> Value:
        weights = constant(matrix).astype(np.float64)
        require(len(self._shape(source)) == weights.ndim == 2 and not attributes.get("transA"), "it is no dense layer")
        weights = attributes.get("alpha", 1) * (weights if attributes.get("transB") else weights.T)
        view = self._view(source)
        require(weights.shape[1] == len(view.channels), "its weights do not fit its input")
        biases = per_channel(np.zeros(()) if bias is None else bias, (1, len(weights))) * attributes.get("beta", 1)
        rows = np.column_stack([biases, weights])
        return self._like(Layer(catalog.POINTWISE, len(weights), 1, 1, {0: view}, rows), source)

    # Arithmetic, value by value.

    def _scaled(self, source: Value, gain: Array | float, bias: Array | float) -> Value:
        if isinstance(source, Pixels):
            return source._replace(gains=source.gains * gain, offsets=source.offsets * gain + bias)
        return self._like(blend(self._view(source), gain=gain, bias=bias), source)

    def arithmetic(self, kind: str, _: Attributes, left: Value, right: Value) -> Value:
        if isinstance(right, Length):
            is_own_length = np.array_equal(self._elements(left).ids, right.of.ids)
            require(kind == "Div" and is_own_length, "it uses a length for more than normalising")
            return UnitLength(right.of)
        if kind in ("Add", "Mul") and isinstance(left, np.ndarray):
            left, right = right, left
        if isinstance(right, np.ndarray):
            values = per_channel(right, self._shape(left), left.layout.index("c") if isinstance(left, Pixels) else 1)
            require(kind != "Div" or values.all(), "it divides by zero")
            if kind in ("Add", "Sub"):
                return self._scaled(left, 1, values if kind == "Add" else -values)
            return self._scaled(left, values if kind == "Mul" else 1 / values, 0)
        require(len(self._shape(left)) == len(self._shape(right)), "it broadcasts across channels")
        smaller, larger = sorted([self._view(left), self._view(right)], key=lambda view: view.shape)
        if kind == "Add" and smaller.shape == larger.shape:
            return self._like(blend(smaller, larger), left)
        require(kind == "Mul" and smaller.shape == (len(larger.channels), 1, 1), "it is neither a sum nor a gate")
        gated = blend(larger, factors=smaller)
        return self._like(gated, left) if larger.shape == smaller.shape else gated.output

    def activation(self, kind: str, attributes: Attributes, source: Value, *limits: Value) -> Value:
        if kind == "Clip":
            given = [None if value is None else float(constant(value).item()) for value in (*limits, None, None)[:2]]
            low = attributes.get("min", given[0])
            high = attributes.get("max", given[1])
            if isinstance(source, Length) and high is None and (low or 0) < 1e-6:  # A guard against dividing by zero.
                return source
            require(low == 0 and high in (6, None), "it is no ReLU or ReLU6")
            kind = "Relu6" if high else "Relu"
        view = self._view(source)
        if kind == "Sigmoid":
            return self._like(Layer(catalog.SIGMOID, *view.shape, {0: view}), source)
        return self._like(blend(view, activation=Activation[kind.upper()]), source)

    def batch_norm(self, _: str, attributes: Attributes, source: Value, *statistics: Value) -> Value:
        require(not attributes.get("training_mode"), "it is in training mode")
        require(not isinstance(source, Pixels) or source.layout == "nchw", "it normalises the input by rows")
        scale, shift, mean, variance = (constant(values).astype(np.float64) for values in statistics)
        gain = scale / np.sqrt(variance + attributes.get("epsilon", 1e-5))
        return self._scaled(source, gain, shift - mean * gain)

    def instance_norm(self, _: str, attributes: Attributes, source: Value, scale: Value, shift: Value) -> Value:
        gains = constant(scale).astype(np.float64)
        biases = constant(shift).astype(np.float64)
        epsilon = attributes.get("epsilon", 1e-5)
        require(gains.shape == biases.shape == self._shape(source)[1:2], "its weights do not fit its input")
        if isinstance(source, Pixels):
            require(source.layout == "nchw" and not source.norm, "it normalises the input by rows, or twice")
            norm = PixelNorm(source.gains[np.argsort(source.order)], epsilon)
            return source._replace(gains=gains, offsets=biases, norm=norm)
        weights = np.column_stack([biases, gains, np.full(len(gains), epsilon)])
        if isinstance(source, Elements):  # A group norm: one pixel's channels have been reshaped to groups.
            view = self._view(Elements(source.ids.reshape(self._batch, -1)))
            size = len(view.channels) // len(gains)
            layer = Layer(catalog.GROUP_NORM, *view.shape, {0: view}, weights.repeat(size, axis=0), Window(1, size))
            return Elements(self._elements(layer.output).ids.reshape(source.ids.shape))
        view = self._view(source)
        channels, height, _width = view.shape
        moments = Layer(catalog.ROW_MOMENTS, channels, height, 2, {0: view})
        factors = Layer(catalog.NORM_FACTORS, channels, 1, 2, {0: moments.output}, weights)
        return blend(view, factors=factors.output).output

    def leaky_activation(self, _: str, __: Attributes, source: Value, slope: Value) -> Value:
        """Lower PRelu, as ReLU(x) - slope * ReLU(-x)."""
        view = self._view(source)
        below = blend(view, gain=-1, activation=Activation.RELU)
        leak = blend(below.output, gain=-per_channel(slope, self._shape(source)))
        return self._like(blend(blend(view, activation=Activation.RELU).output, leak.output), source)

    # Pools.

    def pooling(self, kind: str, attributes: Attributes, source: Value) -> Value:
        view = self._view(source)
        _, height, width = view.shape
        kernel = catalog.MAX_POOL if "Max" in kind else catalog.MEAN_POOL
        window = _window(attributes, (height, width) if "Global" in kind else attributes["kernel_shape"])
        is_padded = window.padding > 0
        require(not is_padded or (kernel == catalog.MAX_POOL and window.padding < min(window[:2])), "it is padded")
        require(min(window.output_size(height, width)) > 0, "its window is larger than its input")
        if attributes.get("ceil_mode"):
            with_slack = window.output_size(height + window.stride_height - 1, width + window.stride_width - 1)
            require(with_slack == window.output_size(height, width), "it rounds its size up")
        if window.width == width > 1 and not is_padded:  # Rows first, which can be done band by band.
            view = pool(kernel, view, Window(1, width)).output
            window = Window(window.height, 1, window.stride_height)
        return pool(kernel, view, window).output

    def reduction(self, kind: str, attributes: Attributes, source: Value, axes_input: Value = None) -> Value:
        rank = len(self._shape(source))
        axes = attributes.get("axes", ()) if axes_input is None else constant(axes_input).tolist()
        axes = sorted(axis % rank for axis in axes)
        keeps_axes = attributes.get("keepdims", 1)
        if kind == "ReduceL2":
            require(axes == [1] and rank == 2 and keeps_axes, "it is not the length of a crop's features")
            return Length(self._elements(source))
        require(axes == [2, 3] and rank == 4, "it reduces other axes than height and width")
        pooled = self.pooling(f"Global{kind}", {}, source)
        return pooled if keeps_axes else Elements(self._elements(pooled).ids[:, :, 0, 0])


_OPERATORS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("Identity", "Dropout", "Cast", "Pad", "Expand"), _Lowering.unchanged),
    "Conv": _Lowering.convolution,
    **dict.fromkeys(("Gemm", "MatMul"), _Lowering.dense),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), _Lowering.arithmetic),
    **dict.fromkeys(("Relu", "Clip", "Sigmoid"), _Lowering.activation),
    "PRelu": _Lowering.leaky_activation,
    "BatchNormalization": _Lowering.batch_norm,
    "InstanceNormalization": _Lowering.instance_norm,
    **dict.fromkeys(("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _Lowering.pooling),
    **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceL2"), _Lowering.reduction),
}


def _window(attributes: Attributes, sides: tuple[int, ...]) -> Window:
    pads = set(attributes.get("pads", [0]))
    require(len(sides) == 2, "it is not two-dimensional")
    require(len(pads) == 1 and attributes.get("auto_pad", "NOTSET") in ("NOTSET", "VALID"), "its padding is uneven")
    require(set(attributes.get("dilations", [1])) == {1}, "it is dilated")
    stride_height, stride_width = attributes.get("strides", (1, 1))
    return Window(sides[0], sides[1], stride_height, stride_width, pads.pop())
