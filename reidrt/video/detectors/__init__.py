"""Person detectors: Open Model Zoo's SSDs, and Ultralytics' ONNX exports. They run on the CPU."""

from __future__ import annotations

import os

from reidrt import zoo
from reidrt.errors import ModelError, as_model_error
from reidrt.files import user_path
from reidrt.loading import identify
from reidrt.video.detectors.detector import Detector
from reidrt.video.detectors.ssd import SsdDetector
from reidrt.video.detectors.ultralytics import UltralyticsDetector

__all__ = ["Detector", "open_detector"]


def open_detector(source: str | os.PathLike[str] | None = None) -> Detector:
    """Open a file, or else the zoo's detector."""
    if source is None or source == zoo.DETECTOR.stem:
        path, kind = identify(zoo.download(zoo.DETECTOR, zoo.DETECTOR.stem))
    else:
        path, kind = identify(user_path(source))
    with as_model_error(f"Cannot load the detector {path}", "Copy, download or export it again."):
        if kind == "openvino":
            return SsdDetector(path)
        if kind == "onnx":
            return UltralyticsDetector(path)
    raise ModelError(
        f"Cannot use {path} as a detector, which must be an OpenVINO IR or an ONNX file. "
        "For Ultralytics' weights, run `yolo export format=onnx` first."
    )
