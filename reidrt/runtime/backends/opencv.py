"""OpenCV's DNN module, which runs ONNX files where no other runtime is installed."""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from reidrt.arrays import Array
from reidrt.runtime.protocol import Backend, BatchRule, Network, Runner, Wishes


class OpenCV(Backend):
    precision = "fp32"

    def __init__(self, network: Network, wishes: Wishes) -> None:
        self._network = network
        self.version = cv2.__version__
        if network.side_files:  # OpenCV 4 does not read them.
            import onnx

            content = onnx.load(network.path, format="protobuf").SerializeToString()
        else:
            content = network.path.read_bytes()
        self._content = np.frombuffer(content, np.uint8)

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        # `threads` cannot be applied: OpenCV has one pool for the whole process, and that is the host's to set.
        return [partial(self._run, cv2.dnn.readNetFromONNX(self._content)) for _ in range(count)]

    def _run(self, net: cv2.dnn.Net, images: Array) -> Array:
        net.setInput(images)
        return net.forward(self._network.output.name)
