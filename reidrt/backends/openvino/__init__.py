"""OpenVINO, and its IR format."""

from reidrt.backends.openvino.backend import OpenVINO
from reidrt.backends.openvino.format import IrFormat
