"""Importing the optional libraries, with an error that says what to install."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from reidrt.errors import BackendUnavailableError, reason

# NVIDIA's `tensorrt_rtx` and `tensorrt_lean` only re-export their bindings, which can be installed without them.
_BUILDERS = ("tensorrt", "tensorrt_bindings", "tensorrt_rtx", "tensorrt_rtx_bindings")

# Per library: its title, the extra that brings it, and the modules that can serve, best first.
_LIBRARIES = {
    "onnxruntime": ("ONNX Runtime", "onnx", ("onnxruntime",)),
    "openvino": ("OpenVINO", "openvino", ("openvino",)),
    "tflite": ("LiteRT", "tflite", ("ai_edge_litert.interpreter", "tflite_runtime.interpreter")),
    "tflite-schema": (
        "LiteRT, whose schema is needed to write TFLite,",
        "tflite",
        ("ai_edge_litert.schema_py_generated",),
    ),
    "tensorrt": ("TensorRT", "tensorrt", (*_BUILDERS, "tensorrt_lean", "tensorrt_lean_bindings")),
    "tensorrt-builder": ("TensorRT with its builder", "tensorrt", _BUILDERS),
    "cuda": ("cuda-bindings", "tensorrt", ("cuda.bindings.driver",)),
    "onnx-quantiser": ("ONNX Runtime's quantiser", "quantize", ("onnxruntime.quantization",)),
    "openvino-quantiser": ("NNCF", "quantize", ("nncf",)),
    "tflite-quantiser": ("LiteRT's quantiser", "quantize", ("litert_quantizer.quantizer",)),
    "pyarrow": ("PyArrow", "parquet", ("pyarrow",)),
    "parquet": ("PyArrow", "parquet", ("pyarrow.parquet",)),
    "ray": ("Ray", "ray", ("ray",)),
    "ray-data": ("Ray Data", "ray", ("ray.data",)),
    "torch": ("PyTorch", "torch", ("torch",)),
}


def library(key: str) -> Any:
    """The imported module."""
    title, extra, modules = _LIBRARIES[key]
    causes: list[str] = []
    for name in modules:
        try:
            module = importlib.import_module(name)
        except Exception as error:  # A broken binary wheel raises more than ImportError.
            if not causes or getattr(error, "name", None) not in (name, name.partition(".")[0]):
                causes.append(reason(error))
            continue
        if name.startswith("tflite_runtime") and not np.__version__.startswith("1."):
            # It imports, then fails with a SystemError on first use.
            causes.append(f"tflite-runtime needs 'numpy<2', not {np.__version__}")
            continue
        return module
    raise BackendUnavailableError(
        f"{title} is not available ({'; '.join(causes)}). Install the '{extra}' extra: "
        f'pip install "reidrt[{extra}]", or ".[{extra}]" in a clone.'
    )


def installed_version(distribution: str) -> str | None:
    from importlib import metadata  # Slow to import, and only GPU set-ups are asked about.

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
