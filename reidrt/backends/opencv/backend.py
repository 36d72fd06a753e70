"""OpenCV's DNN module, which runs ONNX files where no other runtime is installed."""

from functools import partial

import cv2
import numpy as np

from reidrt.arrays import Array
from reidrt.backends.interface import Backend
from reidrt.scheduling import Placement, Runner, RunnerRequest


class OpenCV(Backend):
    name = "opencv"
    reads = ("onnx",)
    reads_side_files = False  # OpenCV 4 does not.
    last_resort = "OpenCV's DNN module"

    def version(self) -> str:
        return cv2.__version__

    def runners(self, placement: Placement, request: RunnerRequest) -> list[Runner]:
        # The threads cannot be set: OpenCV has one pool for the whole process, and that is the host's.
        content = np.frombuffer(placement.network.path.read_bytes(), np.uint8)
        names = [port.name for port in placement.network.outputs]
        return [partial(_run, cv2.dnn.readNetFromONNX(content), names) for _ in range(request.count)]


def _run(net: cv2.dnn.Net, names: list[str], images: Array) -> list[Array]:
    net.setInput(images)
    return list(net.forward(names))
