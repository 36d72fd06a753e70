"""Writing a network down once, to learn which tensors it needs and then to build it as ONNX."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from reidrt.arrays import Array
from reidrt.graph import NEGLIGIBLE

# onnx's defaults are newer than the runtimes read. These suit all of them, TensorRT 8 and OpenCV 4 included.
_OPSET = 13
_IR_VERSION = 7
_EPSILON = 1e-5  # PyTorch's default for both norms. A checkpoint does not record it.

Weights = Mapping[str, Array]


class Features(NamedTuple):
    """A tensor in the graph, and its channel count."""

    name: str
    channels: int


class Graph:
    """Layers record the checkpoint tensors that they expect. No weight is touched before `to_onnx`."""

    def __init__(self) -> None:
        self.input = Features("images", 3)
        self.expected: dict[str, tuple[int, ...]] = {}
        self._nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self._constants: dict[str, Callable[[Weights], Array]] = {}

    def op(self, kind: str, x: Features, *others: Features | str, **attributes: Any) -> Features:
        """Add an ONNX operator that keeps the channel count."""
        name = f"{kind.lower()}_{len(self._nodes)}"
        inputs = [x.name, *(other if isinstance(other, str) else other.name for other in others)]
        self._nodes.append((kind, inputs, name, attributes))
        return Features(name, x.channels)

    def conv(
        self,
        x: Features,
        name: str,
        channels: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        depthwise: bool = False,
        bias: bool = False,
        norm: str | None = None,
    ) -> Features:
        """Add a padded convolution, with the batch norm `norm` folded into it."""
        shape = (channels, 1 if depthwise else x.channels, kernel, kernel)
        y = self.op(
            "Conv",
            x,
            *self._affine(name, shape, bias, norm),
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2] * 4,
            group=channels if depthwise else 1,
        )
        return y._replace(channels=channels)

    def dense(self, x: Features, name: str, channels: int, *, norm: str) -> Features:
        y = self.op("Gemm", x, *self._affine(name, (channels, x.channels), True, norm), transB=1)
        return y._replace(channels=channels)

    def instance_norm(self, x: Features, name: str) -> Features:
        scale = self._stored(f"{name}.weight", x.channels)
        shift = self._stored(f"{name}.bias", x.channels)
        return self.op("InstanceNormalization", x, scale, shift, epsilon=_EPSILON)

    def relu(self, x: Features) -> Features:
        return self.op("Relu", x)

    def relu6(self, x: Features) -> Features:
        self._constants.update(zero=lambda _: np.array(0.0), six=lambda _: np.array(6.0))
        return self.op("Clip", x, "zero", "six")

    def max_pool(self, x: Features) -> Features:
        return self.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def head(self, x: Features, width: int | None) -> Features:
        """Average to one vector a crop, then torchreid's `fc` block if there is a `width`."""
        x = self.op("Flatten", self.op("GlobalAveragePool", x), axis=1)
        return self.relu(self.dense(x, "fc.0", width, norm="fc.1")) if width else x

    def _stored(self, key: str, *shape: int) -> str:
        self.expected[key] = shape
        self._constants[key] = lambda weights: weights[key]
        return key

    def _affine(self, name: str, shape: tuple[int, ...], bias: bool, norm: str | None) -> list[str]:
        """Declare a layer's weight and bias constants, and return their names."""
        names = [self._stored(f"{name}.weight", *shape)]
        if bias:
            names.append(self._stored(f"{name}.bias", shape[0]))
        if norm is None:
            return names
        self.expected |= {f"{norm}.{part}": shape[:1] for part in ("weight", "bias", "running_mean", "running_var")}

        def gain(weights: Weights) -> Array:
            deviation = np.sqrt(weights[f"{norm}.running_var"].astype(np.float64) + _EPSILON)
            return np.asarray(weights[f"{norm}.weight"] / deviation)

        def folded_weight(weights: Weights) -> Array:
            return np.asarray(weights[f"{name}.weight"] * gain(weights).reshape(-1, *[1] * (len(shape) - 1)))

        def folded_bias(weights: Weights) -> Array:
            centre = weights[f"{norm}.running_mean"].astype(np.float64) - (weights[f"{name}.bias"] if bias else 0)
            return np.asarray(weights[f"{norm}.bias"] - centre * gain(weights))

        self._constants |= {f"{name}.weight": folded_weight, f"{name}.bias": folded_bias}
        return [f"{name}.weight", f"{name}.bias"]

    def to_onnx(self, name: str, output: Features, weights: Weights, size: tuple[int, int]) -> onnx.ModelProto:
        """Build the network in float32 with a dynamic batch: `images` in, `features` out."""
        nodes = [
            helper.make_node(kind, inputs, ["features" if result == output.name else result], result, **attributes)
            for kind, inputs, result, attributes in self._nodes
        ]
        source = helper.make_tensor_value_info(self.input.name, onnx.TensorProto.FLOAT, ["batch", 3, *size])
        result = helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["batch", output.channels])
        model = helper.make_model(
            helper.make_graph(nodes, name, [source], [result]),
            producer_name="reidrt",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        for key, compute in self._constants.items():
            values = compute(weights).astype(np.float32)
            values[np.abs(values) < NEGLIGIBLE] = 0
            model.graph.initializer.append(numpy_helper.from_array(values, key))
        return model
