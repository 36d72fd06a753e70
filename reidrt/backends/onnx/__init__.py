"""The ONNX format, which several runtimes read."""

from reidrt.backends.onnx.format import OnnxFormat
