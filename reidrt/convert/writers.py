"""A standardised FP32 graph into each format, at each precision."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper

from reidrt.arrays import Array
from reidrt.convert import graphs, tflite
from reidrt.convert.int8 import quantisers
from reidrt.convert.int8.plan import Plan
from reidrt.convert.passes.precision import halve
from reidrt.convert.tensorrt import build_on
from reidrt.runtime.formats import metadata, tensorrt
from reidrt.runtime.formats.openvino import shared_core
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import GPU_BATCH


@dataclass(frozen=True)
class Job:
    """`images` are a few preprocessed crops, to run the graph on. With a `plan` the file is INT8.

    `device` and `max_batch` concern engines only.
    """

    name: str
    model: onnx.ModelProto
    images: Array
    metadata: metadata.Metadata
    half: bool = False
    plan: Plan | None = None
    device: str = "auto"
    max_batch: int = GPU_BATCH


def write(job: Job, file_format: str, path: Path) -> None:
    {"onnx": _onnx, "openvino": _openvino, "tflite": _tflite, "tensorrt": _tensorrt}[file_format](job, path)


def as_onnx(job: Job) -> onnx.ModelProto:
    model = graphs.copy(job.model)
    if job.half:
        halve(model, graphs.cycled(job.images, graphs.fixed_batch(model) or 1))
    if job.plan:
        model = quantisers.quantise_onnx(model, job.plan)
    kept = {entry.key: entry.value for entry in job.model.metadata_props}
    helper.set_model_props(model, kept | {metadata.KEY: job.metadata.to_json()})
    return onnx.shape_inference.infer_shapes(model)


def _onnx(job: Job, path: Path) -> None:
    path.write_bytes(as_onnx(job).SerializeToString())


def _tensorrt(job: Job, path: Path) -> None:
    model = as_onnx(job)
    quantised = any(node.op_type == "DequantizeLinear" for node in model.graph.node)
    precision = "int8" if quantised else "fp16" if job.half else "fp32"
    plan, built_with = build_on(job.device, model, job.name, precision, job.max_batch)
    tensorrt.write(path, plan, job.metadata, precision, built_with)


def _openvino(job: Job, path: Path) -> None:
    openvino = library("openvino")
    model = shared_core().read_model(job.model.SerializeToString())
    if job.plan:
        model = quantisers.quantise_openvino(model, job.plan)
    model.set_rt_info(job.metadata.to_json(), metadata.KEY)
    openvino.save_model(model, str(path), compress_to_fp16=job.half)


def _tflite(job: Job, path: Path) -> None:
    content = tflite.lower(
        job.model, job.images, job.name, half=job.half, metadata={metadata.KEY: job.metadata.to_json()}
    )
    path.write_bytes(quantisers.quantise_tflite(content, job.plan) if job.plan else content)
