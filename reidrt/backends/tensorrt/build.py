"""From an ONNX graph to a TensorRT plan."""

import logging
import math
import platform
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from reidrt import cache
from reidrt.arrays import Array
from reidrt.backends.interface import Converted, ExportJob
from reidrt.backends.onnx.write import exported_graph, graph_for_gpu
from reidrt.backends.tensorrt import toolkit
from reidrt.backends.tensorrt.format import write_engine
from reidrt.backends.tensorrt.version_8 import for_version_8, keep_fp32_layers
from reidrt.errors import ModelError
from reidrt.onnx_graphs import fixed_batch, standard_network
from reidrt.specs import METADATA_KEY, BatchRule, Network, Precision

_log = logging.getLogger(__name__)


class Built(NamedTuple):
    plan: bytes
    timings: bytes


def export_engine(job: ExportJob, path: Path) -> None:
    model = exported_graph(job)
    precision: Precision = "fp16" if job.fp16 else "fp32"
    if any(node.op_type == "DequantizeLinear" for node in model.graph.node):
        precision = "int8"
    plan, built_with = _build_on(job.device, model, job.name, precision, job.max_batch)
    write_engine(path, plan, job.metadata, precision, built_with)


def convert_to_engine(network: Network, images: Array, device: str, precision: Precision, max_batch: int) -> Converted:
    model = graph_for_gpu(network, images, fp16=precision == "fp16")
    plan, _ = _build_on(device, model, network.name, precision, max_batch)
    result = standard_network(network, model)
    batch = result.batch if result.batch.fixed else BatchRule(1, max_batch)
    engine = replace(result, format="tensorrt", batch=batch, precision=precision)
    return Converted(plan, engine, ("built as an engine",))


def _build_on(
    device: str, model: onnx.ModelProto, name: str, precision: Precision, max_batch: int
) -> tuple[bytes, str]:
    """Build a plan for this GPU, and say what it was built with. The kernels' timings are kept for later builds."""
    trt, gpu = toolkit.usable(device, building=True)
    built_with = f"{toolkit.title(trt)} on {gpu.name}"
    key = "timings", built_with, platform.system(), platform.machine()
    _log.info("Building an engine for %s in %s, with %s. This can take minutes.", name, precision, built_with)
    with gpu.current():
        built = build(trt, model, name, precision, max_batch, b"".join(cache.stored(key)), gpu.capability)
    if built.timings:
        with suppress(OSError):
            cache.store(key, built.timings)
    return built.plan, built_with


def build(
    trt: Any,
    model: onnx.ModelProto,
    name: str,
    precision: Precision,
    max_batch: int,
    timings: bytes = b"",
    capability: int | None = None,
) -> Built:
    """Build a plan from a graph that is in `precision` already. A dynamic batch goes from 1 to `max_batch`.

    `capability` is the GPU's, as 86 for 8.6. TensorRT-RTX builds for that, and TensorRT for the current device.
    """
    with toolkit.logged_errors() as errors:

        def refusal(step: str) -> ModelError:
            remedy = "Try another precision or a smaller batch, or run it on ONNX Runtime."
            return ModelError(f"{toolkit.title(trt)} cannot {step} {name}: {toolkit.reasons(errors)}. {remedy}")

        builder = trt.Builder(toolkit.logger(trt))
        flags = trt.NetworkDefinitionCreationFlag
        typed = hasattr(flags, "STRONGLY_TYPED")  # From version 10 on, the graph can decide each layer's type.
        network = builder.create_network(1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH))
        parser = trt.OnnxParser(network, toolkit.logger(trt))
        if not typed:
            model = for_version_8(model)
        if not parser.parse(model.SerializeToString()):
            errors[:] = [parser.get_error(index).desc() for index in range(parser.num_errors)] or errors
            raise refusal("parse")
        network.name = METADATA_KEY  # So that loading notices when the record beside the plan is missing.

        config = builder.create_builder_config()
        if precision == "fp32":
            config.clear_flag(trt.BuilderFlag.TF32)  # On by default, with 10 bits of precision.
        elif not typed:
            config.set_flag(getattr(trt.BuilderFlag, precision.upper()))
            if precision == "fp16":
                keep_fp32_layers(trt, network, config, model)
        if not fixed_batch(model):  # A profile would contradict a fixed batch, and fail the build.
            source = network.get_input(0)
            profile = builder.create_optimization_profile()
            sides = tuple(source.shape)[1:]
            profile.set_shape(source.name, (1, *sides), (math.ceil(max_batch / 2), *sides), (max_batch, *sides))
            if config.add_optimization_profile(profile) < 0:
                raise refusal(f"take batches of 1 to {max_batch} for")
        if capability and toolkit.is_rtx(trt):  # Left alone, it builds for several GPUs, and 7.5 is not among them.
            config.num_compute_capabilities = 1
            if not config.set_compute_capability(toolkit.rtx_target(trt, capability), 0):
                raise refusal("target this GPU for")
        timing_cache = None if toolkit.is_rtx(trt) else _attach_timings(config, timings)  # It times no kernels.
        errors.clear()  # Timings that were refused are no reason for a failed build.
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise refusal("build")
        return Built(bytes(plan), bytes(timing_cache.serialize() or b"") if timing_cache is not None else b"")


def _attach_timings(config: Any, timings: bytes) -> Any:
    """Give a build a timing cache, and return it. Stored timings that TensorRT refuses are dropped."""
    for content in dict.fromkeys((timings, b"")):
        candidate = config.create_timing_cache(content)
        if candidate is not None and config.set_timing_cache(candidate, False):
            return candidate
    return None
