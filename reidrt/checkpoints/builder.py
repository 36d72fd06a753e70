"""Writing a network down once, to learn which tensors it needs and then to build it as ONNX."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidrt.arrays import Array
from reidrt.onnx_graphs import NEGLIGIBLE

# onnx's defaults are newer than the runtimes read. These suit all of them, TensorRT 8 and OpenCV 4 included.
_OPSET = 13
_IR_VERSION = 7
_EPSILON = 1e-5  # PyTorch's default for both norms. A checkpoint does not record it.

INPUT = "images"
OUTPUT = "features"

Weights: TypeAlias = Mapping[str, Array]
Compute: TypeAlias = Callable[[Weights], Array]


class Features(NamedTuple):
    """A tensor in the graph. A map has a (height, width), and a sequence of tokens has (1, length)."""

    name: str
    channels: int
    size: tuple[int, int] = (1, 1)


class Graph:
    """Layers record the checkpoint tensors that they expect. No weight is touched before `to_onnx`."""

    def __init__(self, size: tuple[int, int] = (256, 128)) -> None:
        self.input = Features(INPUT, 3, size)
        self.expected: dict[str, tuple[int, ...]] = {}
        self.unused: list[str] = []  # The starts of the names of tensors that may be there, and take no part.
        self.size_fault: str | None = None  # Why the network cannot be built for this input size, and the remedy.
        self._nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self._constants: dict[str, Compute] = {}

    # Operators and constants.

    def op(self, kind: str, x: Features, *others: Features | str, **attributes: Any) -> Features:
        """Add an ONNX operator. Its result is taken to have the shape of its first input."""
        name = f"{kind.lower()}_{len(self._nodes)}"
        inputs = [x.name, *(other if isinstance(other, str) else other.name for other in others)]
        self._nodes.append((kind, inputs, name, attributes))
        return x._replace(name=name)

    def constant(self, values: Compute | Array | Sequence[int] | float, name: str | None = None) -> str:
        """Add a constant, given as it is or as a function of the weights. Whole numbers stay whole."""
        name = name or f"constant_{len(self._constants)}"
        self._constants[name] = values if callable(values) else lambda _: np.asarray(values)
        return name

    def stored(self, key: str, *shape: int) -> str:
        """Add a checkpoint's tensor as it is."""
        self.expected[key] = shape
        self._constants[key] = lambda weights: weights[key]
        return key

    def reshape(self, x: Features, *sides: int) -> Features:
        """Give each crop's values another shape."""
        return self.op("Reshape", x, self.constant([-1, *sides]))

    def cut(self, x: Features, axis: int, start: int, stop: int) -> Features:
        """Keep a run of a map's channels (axis 1) or rows (axis 2)."""
        y = self.op("Slice", x, self.constant([start]), self.constant([stop]), self.constant([axis]))
        return y._replace(channels=stop - start) if axis == 1 else y._replace(size=(stop - start, x.size[1]))

    def join(self, *parts: Features) -> Features:
        """Concatenate channels."""
        return self.op("Concat", *parts, axis=1)._replace(channels=sum(part.channels for part in parts))

    # Layers with weights.

    def conv(
        self,
        x: Features,
        name: str,
        channels: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        padded: bool = True,
        bias: bool = False,
        norm: str | None = None,
    ) -> Features:
        """Add a convolution, with the batch norm `norm` folded into it."""
        padding = dilation * (kernel // 2) if padded else 0
        weights = self._affine(name, (channels, x.channels // groups, kernel, kernel), bias, norm)
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
        window |= {"dilations": [dilation] * 2} if dilation > 1 else {}
        y = self.op("Conv", x, *weights, group=groups, **window)
        return Features(y.name, channels, _slid(x.size, dilation * (kernel - 1) + 1, stride, 2 * padding))

    def dense(self, x: Features, name: str, channels: int, *, norm: str | None = None) -> Features:
        y = self.op("Gemm", x, *self._affine(name, (channels, x.channels), True, norm), transB=1)
        return y._replace(channels=channels)

    def batch_norm(self, x: Features, name: str, *, is_map: bool = True) -> Features:
        """Add a batch norm that follows no layer which it could be folded into."""
        gain, shift = self.norm_terms(name, x.channels)
        shape = (-1, 1, 1) if is_map else (-1,)
        scaled = self.op("Mul", x, self.constant(lambda weights: gain(weights).reshape(shape)))
        return self.op("Add", scaled, self.constant(lambda weights: shift(weights).reshape(shape)))

    def instance_norm(self, x: Features, name: str) -> Features:
        scale = self.stored(f"{name}.weight", x.channels)
        shift = self.stored(f"{name}.bias", x.channels)
        return self.op("InstanceNormalization", x, scale, shift, epsilon=_EPSILON)

    def norm_terms(self, name: str, channels: int) -> tuple[Compute, Compute]:
        """Expect a batch norm's tensors, and return what computes its gain and its shift."""
        self.expected |= {f"{name}.{part}": (channels,) for part in ("weight", "bias", "running_mean", "running_var")}

        def gain(weights: Weights) -> Array:
            deviation = np.sqrt(weights[f"{name}.running_var"].astype(np.float64) + _EPSILON)
            return np.asarray(weights[f"{name}.weight"] / deviation)

        def shift(weights: Weights) -> Array:
            return np.asarray(weights[f"{name}.bias"] - weights[f"{name}.running_mean"] * gain(weights))

        return gain, shift

    def _affine(self, name: str, shape: tuple[int, ...], bias: bool, norm: str | None) -> list[str]:
        """Declare a layer's weight and bias constants, and return their names."""
        names = [self.stored(f"{name}.weight", *shape)]
        if bias:
            names.append(self.stored(f"{name}.bias", shape[0]))
        if norm is None:
            return names
        gain, shift = self.norm_terms(norm, shape[0])

        def folded_weight(weights: Weights) -> Array:
            return np.asarray(weights[f"{name}.weight"] * gain(weights).reshape(-1, *[1] * (len(shape) - 1)))

        def folded_bias(weights: Weights) -> Array:
            return np.asarray(shift(weights) + (weights[f"{name}.bias"] * gain(weights) if bias else 0))

        self._constants |= {f"{name}.weight": folded_weight, f"{name}.bias": folded_bias}
        return [f"{name}.weight", f"{name}.bias"]

    # Layers without.

    def relu(self, x: Features) -> Features:
        return self.op("Relu", x)

    def relu6(self, x: Features) -> Features:
        self._constants.update(zero=lambda _: np.array(0.0), six=lambda _: np.array(6.0))
        return self.op("Clip", x, "zero", "six")

    def max_pool(self, x: Features, *, padded: bool = True) -> Features:
        """Pool 3x3 with stride 2. Without padding it rounds its size up, as PyTorch's `ceil_mode` does."""
        pads = [1] * 4 if padded else [0, 0, *(1 - side % 2 for side in x.size)]
        y = self.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=pads)
        return y._replace(size=_slid(x.size, 3, 2, 2 if padded else 1))

    def mean_pool(self, x: Features, kernel: int, stride: int, *, round_up: bool = False) -> Features:
        """Average under a window. An odd one is padded with zeros that count, and what rounding up adds does not."""
        padding = kernel // 2 if kernel % 2 else 0
        pads = [0, 0, *(side % stride for side in x.size)] if round_up else [padding] * 4
        options = {"pads": pads, "count_include_pad": int(not round_up)} if any(pads) else {}
        y = self.op("AveragePool", x, kernel_shape=[kernel] * 2, strides=[stride] * 2, **options)
        return y._replace(size=_slid(x.size, kernel, stride, stride - 1 if round_up else 2 * padding))

    def global_pool(self, x: Features, kind: str = "Average") -> Features:
        return self.op(f"Global{kind}Pool", x)._replace(size=(1, 1))

    def flatten(self, x: Features) -> Features:
        return self.op("Flatten", x, axis=1)

    def unit_length(self, x: Features) -> Features:
        return self.op("Div", x, self.op("ReduceL2", x, axes=[1]))

    def head(self, x: Features, width: int | None) -> Features:
        """Average to one vector per crop, then torchreid's `fc` block if there is a `width`."""
        x = self.flatten(self.global_pool(x))
        return self.relu(self.dense(x, "fc.0", width, norm="fc.1")) if width else x

    def to_onnx(self, name: str, output: Features, weights: Weights) -> bytearray:
        """Serialise the network in float32 with a dynamic batch: `images` in, `features` out."""
        nodes = [
            helper.make_node(kind, inputs, [OUTPUT if result == output.name else result], result, **attributes)
            for kind, inputs, result, attributes in self._nodes
        ]
        source = helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, ["batch", 3, *self.input.size])
        result = helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, ["batch", output.channels])
        graph = helper.make_graph(nodes, name, [source], [result])
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, producer_name="reidrt", ir_version=_IR_VERSION, opset_imports=opsets)
        # Protobuf merges messages that follow each other. With one for each tensor, the weights are in memory once.
        content = bytearray(model.SerializeToString())
        for key, compute in self._constants.items():
            values = np.asarray(compute(weights))
            if values.dtype.kind == "f":
                values = values.astype(np.float32)
                values[np.abs(values) < NEGLIGIBLE] = 0
            tensor = numpy_helper.from_array(values if values.dtype.kind == "f" else values.astype(np.int64), key)
            content += onnx.ModelProto(graph=onnx.GraphProto(initializer=[tensor])).SerializeToString()
        return content


def _slid(size: tuple[int, int], window: int, stride: int, padding: int) -> tuple[int, int]:
    """Return the size that a sliding window leaves. `padding` is that of both ends together."""
    height, width = ((side + padding - window) // stride + 1 for side in size)
    return height, width
