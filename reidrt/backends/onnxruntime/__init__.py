"""ONNX Runtime, and the ONNX format."""

from reidrt.backends.onnxruntime.backend import OnnxRuntime
from reidrt.backends.onnxruntime.format import OnnxFormat

__all__ = ["OnnxFormat", "OnnxRuntime"]
