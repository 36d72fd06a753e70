"""OpenCV's DNN module, which runs ONNX files where no other runtime is installed."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from reidrt.arrays import Array
from reidrt.backends.interface import Backend
from reidrt.network import BatchRule
from reidrt.runtime import Runner


class OpenCV(Backend):
    name = "opencv"
    reads = ("onnx",)
    reads_side_files = False  # OpenCV 4 does not.
    last_resort = "OpenCV's DNN module"
    version = cv2.__version__

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        # `threads` cannot be applied: OpenCV has one pool for the whole process, and that is the host's to set.
        content = np.frombuffer(self.network.path.read_bytes(), np.uint8)
        return [partial(self._run, cv2.dnn.readNetFromONNX(content)) for _ in range(count)]

    def _run(self, net: cv2.dnn.Net, images: Array) -> Array:
        net.setInput(images)
        return net.forward(self.network.output.name)
