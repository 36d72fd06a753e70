"""LiteRT, and the TFLite format."""

from reidrt.backends.tflite.backend import TFLite
from reidrt.backends.tflite.format import TFLiteFormat
