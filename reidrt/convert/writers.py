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
from reidrt.runtime.formats import metadata
from reidrt.runtime.libraries import library


@dataclass(frozen=True)
class Job:
    """`images` are a few preprocessed crops, to run the graph on. With a `plan` the file is INT8."""

    name: str
    model: onnx.ModelProto
    images: Array
    metadata: metadata.Metadata
    half: bool = False
    plan: Plan | None = None


def write(job: Job, file_format: str, path: Path) -> None:
    {"onnx": _onnx, "openvino": _openvino, "tflite": _tflite}[file_format](job, path)


def _onnx(job: Job, path: Path) -> None:
    model = graphs.copy(job.model)
    if job.half:
        halve(model, graphs.cycled(job.images, graphs.fixed_batch(model) or 1))
    if job.plan:
        model = quantisers.quantise_onnx(model, job.plan)
    kept = {entry.key: entry.value for entry in job.model.metadata_props}
    helper.set_model_props(model, kept | {metadata.KEY: job.metadata.to_json()})
    path.write_bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())


def _openvino(job: Job, path: Path) -> None:
    openvino = library("openvino")
    model = openvino.Core().read_model(job.model.SerializeToString())
    if job.plan:
        model = quantisers.quantise_openvino(model, job.plan)
    model.set_rt_info(job.metadata.to_json(), metadata.KEY)
    openvino.save_model(model, str(path), compress_to_fp16=job.half)


def _tflite(job: Job, path: Path) -> None:
    content = tflite.lower(
        job.model, job.images, job.name, half=job.half, metadata={metadata.KEY: job.metadata.to_json()}
    )
    path.write_bytes(quantisers.quantise_tflite(content, job.plan) if job.plan else content)
