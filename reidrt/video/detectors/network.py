"""A detector's network in OpenVINO, for several threads and input sizes."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

from reidrt.arrays import Array
from reidrt.backends.openvino.core import read_model, shared_core


class DetectorNetwork:
    """Runs one image per call, on one core. Each thread compiles a copy of its own for each input size."""

    def __init__(self, path: Path) -> None:
        self.model = read_model(path)
        self._settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": "NO"}
        self._settings |= {"NUM_STREAMS": "1", "INFERENCE_NUM_THREADS": "1"}
        if path.suffix.lower() == ".onnx":
            self._settings["LP_TRANSFORMS_MODE"] = "NO"  # Without VNNI, its integer kernels saturate on 8-bit weights.
        self._compiling = threading.Lock()
        self._local = threading.local()

    def __call__(self, image: Array) -> Array:
        """Return the first output for a batch of one."""
        requests: dict[tuple[int, ...], Any] = vars(self._local).setdefault("requests", {})
        if image.shape not in requests:
            with self._compiling:
                model = self.model.clone()
                model.reshape(list(image.shape))
                requests[image.shape] = shared_core().compile_model(model, "CPU", self._settings).create_infer_request()
        result: Array = requests[image.shape].infer(image)[0]
        return result
