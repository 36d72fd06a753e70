"""Person detectors: Open Model Zoo's SSDs, and Ultralytics' ONNX exports. They run on the CPU."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from reidrt import zoo
from reidrt.errors import ModelError, as_model_error
from reidrt.files import user_path
from reidrt.loading import identify
from reidrt.video.detectors.detector import Detector
from reidrt.video.detectors.ssd import SsdDetector
from reidrt.video.detectors.ultralytics import UltralyticsDetector

__all__ = ["Detector", "open_detector"]

_BY_SUFFIX: dict[str, Callable[[Path], Detector]] = {".xml": SsdDetector, ".onnx": UltralyticsDetector}


def open_detector(source: str | os.PathLike[str] | None = None) -> Detector:
    """Open a file, or else the zoo's detector."""
    is_default = source is None or source == zoo.DETECTOR.stem
    path, _ = identify(zoo.download(zoo.DETECTOR, zoo.DETECTOR.stem) if is_default else user_path(source or ""))
    if kind := _BY_SUFFIX.get(path.suffix.lower()):
        with as_model_error(f"Cannot load the detector {path}", "Copy, download or export it again."):
            return kind(path)
    raise ModelError(
        f"Cannot use {path} as a detector, which must be an OpenVINO IR or an ONNX file. "
        "For Ultralytics' weights, run `yolo export format=onnx` first."
    )
