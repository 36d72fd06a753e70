"""ONNX Runtime."""

from reidrt.backends.onnxruntime.backend import OnnxRuntime
