"""Importing the optional libraries, with an error that says what to install."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from reidrt.errors import BackendUnavailableError, reason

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
    "onnx-quantiser": ("ONNX Runtime's quantiser", "quantize", ("onnxruntime.quantization",)),
    "openvino-quantiser": ("NNCF", "quantize", ("nncf",)),
    "tflite-quantiser": ("LiteRT's quantiser", "quantize", ("litert_quantizer.quantizer",)),
    "torch": ("PyTorch", "torch", ("torch",)),
}


def library(key: str) -> Any:
    """The imported module."""
    title, extra, modules = _LIBRARIES[key]
    causes = []
    for name in modules:
        try:
            module = importlib.import_module(name)
        except Exception as error:  # A broken binary wheel raises more than ImportError.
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
