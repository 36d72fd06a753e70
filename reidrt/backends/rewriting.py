"""What the back ends share that run rewritten ONNX graphs on a CPU."""

from __future__ import annotations

import platform
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reidrt.arrays import Array
from reidrt.backends.interface import Backend, Conversion, Converted, NotConvertibleError
from reidrt.network import BatchRule, Network


def rewriting(backend: Backend, rewrite: Callable[[Network, Array], Converted]) -> Conversion | None:
    """Return `rewrite` as a conversion, if the network is a plain FP32 graph that will run a crop at a time."""
    network = backend.network
    is_plain_graph = (network.format, network.layout, network.input.dtype) == ("onnx", "nchw", "float32")
    is_fp32_on_cpu = (backend.device, backend.precision, network.precision) == ("cpu", "fp32", "fp32")
    runs_single_crops = network.batch.minimum == 1 and backend.options.max_batch in (None, 1)
    if network.is_large or not (is_plain_graph and is_fp32_on_cpu and runs_single_crops):
        return None
    return Conversion("to a faster form", (backend.version, _processor()), ".onnx", rewrite, exact=True)


def rewritten(source: Network, content: bytes, steps: list[str], *, sideways: bool) -> Converted:
    """Describe a rewritten graph. One to which nothing was done is declined."""
    if not steps:
        raise NotConvertibleError("no rewrite applies")
    network = replace(source, layout="ncwh" if sideways else "nchw", batch=BatchRule(1, 1), output_index=0)
    return Converted(content, network, tuple(steps))


def _processor() -> str:
    """Return what tells this kind of processor from others that share the cache."""
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        return next(line for line in lines if line.startswith(("flags", "Features")))
    return f"{platform.machine()} {platform.node()}"
