"""Finding the preprocessing that a graph does itself, and so the input that it expects.

Each format translates its first few operators into Steps. They are followed from the input for as long
as every channel stays `scale * pixel + offset` of one input channel.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.images import IMAGENET_MEAN, IMAGENET_STD, Preprocess
from reidrt.network.description import Evidence
from reidrt.network.records import TensorSpec


class Step(NamedTuple):
    """An operator in neutral terms. `inputs` and `outputs` are the format's own keys for tensors.

    Kinds: "pass" (casts), "transpose", "mul", "div", "add", "sub" (by the constant `value`), "pick" (the
    channels in `value`), "reverse" (the axes in `value`), "split", "concat", "range" (a quantiser for
    `value` = low, high), and "other".
    """

    kind: str
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]
    value: Array | None = None


@dataclass(frozen=True)
class InputScaling:
    """`channels` has a row (input channel, scale, offset) for each channel that the network proper gets."""

    channels: Array = field(default_factory=lambda: np.array([[0.0, 1, 0], [1, 1, 0], [2, 1, 0]]))
    input_range: tuple[float, float] | None = None

    @property
    def rescales(self) -> bool:
        return not np.allclose(self.channels[:, 1:], (1, 0))

    @property
    def reverses(self) -> bool:
        return np.array_equal(self.channels[:, 0], [2, 1, 0])


def quantised_range(dtype: str, scale: float, zero_point: int) -> tuple[float, float]:
    limits = np.iinfo(dtype)
    return (limits.min - zero_point) * scale, (limits.max - zero_point) * scale


def batch_norm(source: Hashable, result: Hashable, mean: Array | None, variance: Array | None) -> list[Step]:
    """Turn a batch norm's statistics into steps. Its learned scale and shift are the network's own."""
    deviation = None if variance is None else np.sqrt(np.abs(variance) + 1e-5)
    return [Step("sub", [source], [result], mean), Step("div", [result], [result], deviation)]


def reversal(source: Hashable, result: Hashable, strides: Array | None, axes: Array | None = None) -> Step:
    """Turn a slice into a step, if it runs backwards. Without `axes`, there is a stride for each axis."""
    if strides is None or (axes is not None and axes.shape != strides.shape):
        return Step("other", [source], [result])
    return Step("reverse", [source], [result], (np.arange(strides.size) if axes is None else axes)[strides == -1])


def trace_scaling(source: Hashable, port: TensorSpec, steps: Iterable[Step]) -> InputScaling:
    """Follow `steps`, which are in running order, from the tensor `source` up to the network proper."""
    scaling = InputScaling(input_range=quantised_range(port.dtype, *port.quantisation) if port.quantisation else None)
    known = {source: scaling.channels}
    axis = 3 if port.shape[-1:] == (3,) else 1  # Of the channels. Reversing another one mirrors the picture.
    for step in steps:
        operands = [known[key] for key in step.inputs if key in known]
        if not operands:
            continue
        if step.kind == "transpose":
            axis = 4 - axis
        elif step.kind == "reverse" and step.value is not None and (step.value % 4).tolist() == [axis]:
            step = step._replace(kind="pick", value=np.array([2, 1, 0]))
        results = _apply(step, operands)
        if results is None or len(results) != len(step.outputs):
            break
        known.update(zip(step.outputs, results, strict=True))
        if step.kind == "range" and step.value is not None and not scaling.rescales and not scaling.input_range:
            scaling = replace(scaling, input_range=(float(step.value[0]), float(step.value[1])))
        if sorted(results[0][:, 0]) == [0, 1, 2]:
            scaling = replace(scaling, channels=results[0])
    return scaling


def _apply(step: Step, operands: list[Array]) -> list[Array] | None:
    """Apply one step to the channels that it reads. None if they do not stay scaled copies of the input's."""
    channels = operands[0].copy()
    if step.kind in ("pass", "transpose", "range"):
        return [channels]
    if step.kind == "split" and len(step.outputs) == len(channels):
        return [row[None] for row in channels]
    if step.kind == "concat" and len(operands) == len(step.inputs):
        return [np.concatenate(operands)]
    if step.value is None or step.value.size not in (1, len(channels)):
        return None
    value = step.value.astype(np.float64).ravel()
    if not np.isfinite(value).all():
        return None
    if step.kind == "pick" and (np.abs(value) < len(channels)).all():
        return [channels[value.astype(int)]]
    if step.kind in ("mul", "div") and value.all():
        channels[:, 1:] *= (value if step.kind == "mul" else 1 / value)[:, None]
    elif step.kind in ("add", "sub"):
        channels[:, 2] += value if step.kind == "add" else -value
    else:
        return None
    return [channels]


def scaling_evidence(scaling: InputScaling, port: TensorSpec) -> Evidence | None:
    """Return the recipe that a scaling implies, if it implies one."""
    _, scale, offset = scaling.channels[np.argsort(scaling.channels[:, 0])].T
    mean = -offset / scale  # What the graph subtracts from each input channel.
    low, high = scaling.input_range or (np.nan, np.nan)
    if ((mean > 20) & (mean < 235)).all() or (np.abs(scale) < 1 / 40).all():
        peak = 255
        why = "the graph scales 0..255 pixels itself"
    elif ((mean > 0.2) & (mean < 0.8) & (scale > 0.99)).all() or (scale > 100).all():
        peak = 1
        why = "the graph scales 0..1 pixels itself"
    elif 200 < high < 300:
        peak = 255
        why = "the input is quantised for 0..255"
    elif abs(low) < 0.02 and abs(high - 1) < 0.1:
        peak = 1
        why = "the input is quantised for 0..1"
    elif port.dtype == "uint8" and not port.quantisation:
        peak = 255
        why = "the input is 8-bit pixels"
    elif scaling.reverses:
        recipe = Preprocess(color="bgr", mean=IMAGENET_MEAN[::-1], std=IMAGENET_STD[::-1])
        return Evidence(recipe, "the graph reverses the channels itself; ImageNet values are assumed")
    else:
        return None
    color, color_why = _color(mean * 255 / peak, scaling.reverses)
    return Evidence(Preprocess(color=color, std=(255 / peak,) * 3), f"{why}; {color_why}")


def _color(mean: Array, reverses: bool) -> tuple[str, str]:
    for color, expected in (("rgb", IMAGENET_MEAN), ("bgr", IMAGENET_MEAN[::-1])):
        if np.allclose(mean, expected, atol=3):
            return color, f"its means are in {color.upper()} order"
    return ("bgr", "it reverses the channels") if reverses else ("rgb", "RGB is assumed")
