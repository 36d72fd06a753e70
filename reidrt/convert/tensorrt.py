"""From an ONNX graph to a TensorRT plan."""

from __future__ import annotations

import logging
import platform
from typing import Any, NamedTuple

import onnx

from reidrt.checkpoints import cache
from reidrt.convert import graphs
from reidrt.errors import ModelError
from reidrt.runtime.formats.metadata import KEY
from reidrt.runtime.nvidia import toolkit

_log = logging.getLogger(__name__)


class Built(NamedTuple):
    plan: bytes
    timings: bytes


def build_on(device: str, model: onnx.ModelProto, name: str, precision: str, max_batch: int) -> tuple[bytes, str]:
    """A plan for this GPU, and what it was built with. The kernels' timings are kept for later builds."""
    trt, gpu = toolkit.usable(device, building=True)
    built_with = f"{toolkit.title(trt)} on {gpu.name}"
    key = "timings", built_with, platform.system(), platform.machine()
    _log.info("Building an engine for %s in %s, with %s. This can take minutes.", name, precision, built_with)
    with gpu.current():
        built = build(trt, model, name, precision, max_batch, cache.stored(key))
    if built.timings:
        cache.store(key, built.timings)
    return built.plan, built_with


def build(trt: Any, model: onnx.ModelProto, name: str, precision: str, max_batch: int, timings: bytes = b"") -> Built:
    """The graph must be in `precision` already. A dynamic batch gets a profile from 1 to `max_batch`."""
    with toolkit.logged_errors() as errors:

        def refusal(step: str) -> ModelError:
            return ModelError(
                f"{toolkit.title(trt)} cannot {step} {name}: {toolkit.reasons(errors)}. "
                "Try another precision or a smaller batch, or run it on ONNX Runtime."
            )

        builder = trt.Builder(toolkit.logger(trt))
        flags = trt.NetworkDefinitionCreationFlag
        typed = hasattr(flags, "STRONGLY_TYPED")  # From version 10 on, the graph can decide each layer's type.
        network = builder.create_network(1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH))
        parser = trt.OnnxParser(network, toolkit.logger(trt))
        if not parser.parse(model.SerializeToString()):
            errors[:] = [parser.get_error(index).desc() for index in range(parser.num_errors)] or errors
            raise refusal("parse")
        network.name = KEY  # So that loading notices when the recipe beside the plan has been left behind.

        config = builder.create_builder_config()
        if precision == "fp32":
            config.clear_flag(trt.BuilderFlag.TF32)  # On by default, with 10 bits of precision.
        elif not typed:
            config.set_flag(getattr(trt.BuilderFlag, precision.upper()))
        if not graphs.fixed_batch(model):  # A profile would contradict a fixed batch, and fail the build.
            source, profile = network.get_input(0), builder.create_optimization_profile()
            sides = tuple(source.shape)[1:]
            profile.set_shape(source.name, (1, *sides), (-(-max_batch // 2), *sides), (max_batch, *sides))
            if config.add_optimization_profile(profile) < 0:
                raise refusal(f"take batches of 1 to {max_batch} for")
        timing_cache = None if "rtx" in trt.__name__ else _attach_timings(config, timings)  # It times no kernels.
        errors.clear()  # Timings that were refused are no reason for a failed build.
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise refusal("build")
        return Built(bytes(plan), bytes(timing_cache.serialize() or b"") if timing_cache is not None else b"")


def _attach_timings(config: Any, timings: bytes) -> Any:
    """The timing cache in use. Stored timings that TensorRT refuses are dropped."""
    for content in dict.fromkeys((timings, b"")):
        candidate = config.create_timing_cache(content)
        if candidate is not None and config.set_timing_cache(candidate, False):
            return candidate
    return None
