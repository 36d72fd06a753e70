"""Recognising a checkpoint's architecture from its tensors, and building it as an ONNX graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx

from reidrt.checkpoints.builder import Features, Graph, Weights
from reidrt.checkpoints.families.mobilenet import mobilenet_v2
from reidrt.checkpoints.families.osnet import VARIANTS, osnet
from reidrt.checkpoints.families.resnet import BLOCKS, resnet
from reidrt.errors import InputError, ModelError, listing

_FAMILIES = "OSNet (plain, IBN, AIN) and MobileNetV2 from torchreid, and ResNet 18 to 152 with or without fc512"

_Definition = Callable[[Graph], Features]


class Built(NamedTuple):
    model: onnx.ModelProto
    architecture: str
    last_stride: int | None
    """A ResNet's last stride, which its tensors cannot confirm."""


class _Fit(NamedTuple):
    architecture: str
    graph: Graph
    output: Features
    missing: list[str]
    extra: list[str]
    misshapen: list[str]

    @property
    def faults(self) -> int:
        return len(self.missing) + len(self.extra) + len(self.misshapen)


def is_classifier(key: str) -> bool:
    return key.startswith("classifier.") or key in ("fc.weight", "fc.bias")  # torchreid's; torchvision's and timm's.


def build(weights: Weights, name: str, architecture: str | None, size: tuple[int, int]) -> Built:
    """Build the one architecture that uses every tensor, or name the tensors that do not fit the nearest."""
    weights = {
        key: value
        for key, value in weights.items()
        if not is_classifier(key) and not key.endswith(".num_batches_tracked")
    }
    definitions = _definitions(weights)
    if architecture is None:
        # Strides do not show in the tensors, so only each ResNet's usual one competes.
        candidates = [key for key in definitions if "_stride" not in key]
    elif architecture in definitions:
        candidates = [architecture]
    else:
        usual = ", ".join(key for key in definitions if "_stride" not in key)
        raise InputError(
            f"Unknown architecture {architecture!r}. Use one of: {usual}. A ResNet's may end in _stride1 or _stride2."
        )
    fit = min((_fit(key, definitions[key], weights) for key in candidates), key=lambda fit: fit.faults)
    if fit.faults:
        raise ModelError(_misfit_message(name, fit, weights, chosen=architecture is not None))
    for key, values in weights.items():
        if values.dtype.kind != "f" or not np.isfinite(values).all() or (key.endswith("_var") and values.min() < 0):
            raise ModelError(
                f"Tensor '{key}' of {name} holds non-finite, integer or impossible values. "
                "The training diverged or the file is damaged: use another checkpoint."
            )
    model = fit.graph.to_onnx(fit.architecture, fit.output, weights, size)
    return Built(model, fit.architecture, definitions[fit.architecture].keywords.get("last_stride"))


def _definitions(weights: Weights) -> dict[str, partial[Features]]:
    """Return every architecture by name.

    OSNet's feature count, and a width beyond the usual four, come from the tensors.
    """
    head = Counter(value.shape[0] for key, value in weights.items() if key.startswith("fc.") and value.size > 1)
    features = head.most_common(1)[0][0] if head else 512
    first = weights.get("conv1.conv.weight", np.empty(0))
    stems = {16, 32, 48, 64} | ({len(first)} if first.ndim == 4 and len(first) >= 16 else set())
    found = {}
    for variant in VARIANTS:
        for stem in sorted(stems):
            key = "_".join(filter(None, ["osnet", variant, f"x{stem / 64}".replace(".", "_")]))
            found[key] = partial(osnet, variant=variant, stem=stem, features=features)
    for depth in BLOCKS:
        for key, width, usual in ((f"resnet{depth}", None, 2), (f"resnet{depth}_fc512", 512, 1)):
            for suffix, stride in (("", usual), ("_stride1", 1), ("_stride2", 2)):
                found[key + suffix] = partial(resnet, depth=depth, last_stride=stride, features=width)
    found["mobilenetv2_x1_0"] = partial(mobilenet_v2, width=1.0)
    found["mobilenetv2_x1_4"] = partial(mobilenet_v2, width=1.4)
    return found


def _fit(architecture: str, definition: _Definition, weights: Weights) -> _Fit:
    """Hold a checkpoint's tensors against those that one architecture expects."""
    graph = Graph()
    output = definition(graph)
    return _Fit(
        architecture,
        graph,
        output,
        missing=[key for key in graph.expected if key not in weights],
        extra=[key for key in weights if key not in graph.expected],
        misshapen=[
            f"{key} is {weights[key].shape}, not {shape}"
            for key, shape in graph.expected.items()
            if key in weights and weights[key].shape != shape
        ],
    )


def _misfit_message(name: str, fit: _Fit, weights: Weights, *, chosen: bool) -> str:
    if not chosen and len(fit.missing) + len(fit.misshapen) > len(fit.graph.expected) / 2:
        return (
            f"{name} matches no architecture that reidrt builds. Its tensors are {listing(weights, 4) or 'none'}. "
            f"Known: {_FAMILIES}. Export any other model to ONNX and load that file."
        )
    groups = (("Missing", fit.missing), ("Unexpected", fit.extra), ("Misshapen", fit.misshapen))
    details = " ".join(f"{title}: {listing(keys, 6)}." for title, keys in groups if keys)
    remedy = "Check `architecture`" if chosen else "Use the complete checkpoint"
    return f"{name} does not fit {fit.architecture}. {details} {remedy}, or export a modified network to ONNX."
