"""TensorRT, and its engine files."""

from reidrt.backends.tensorrt.backend import TensorRT
from reidrt.backends.tensorrt.format import EngineFormat
