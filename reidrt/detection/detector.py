"""`open_detector`, and the Detector that it gives."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

from numpy.typing import ArrayLike

from reidrt import zoo
from reidrt.arrays import Array, Pixels
from reidrt.backends import needs_translation
from reidrt.detection.family import MIN_SCORE, Family, Size, checked_boxes
from reidrt.detection.ssd import DetectionOutput, Ssd
from reidrt.detection.task import DetectionTask
from reidrt.detection.ultralytics import Ultralytics
from reidrt.errors import InputError, ModelError, ReIDError, as_model_error, listing
from reidrt.images import Crop, as_frame
from reidrt.loading import Located, ModelFile, Options, Running, describe, first_that_works, locate, start
from reidrt.specs import CLASS_COUNT_NOTE, SSD_NOTE, Precision


@dataclass(frozen=True, kw_only=True)
class DetectorInfo:
    """What is really in use. `classes` are those that count as people, and the rest is as in `ModelInfo`."""

    source: str
    backend: str
    backend_version: str
    device: str
    precision: Precision
    threads: int
    classes: tuple[str, ...]
    optimizations: tuple[str, ...]
    passed_over: tuple[str, ...]


def open_detector(
    source: str | os.PathLike[str] | None = None,
    *,
    backend: str | None = None,
    device: str = "auto",
    precision: str | None = None,
    threads: int | None = None,
    classes: Sequence[str] | None = None,
) -> Detector:
    """Open a person detector.

    >>> open_detector()(frame)  # (N, 5): left, top, right, bottom and score

    Args:
        source: A zoo name, an OpenVINO IR that ends in a DetectionOutput, or Ultralytics' export of a YOLO.
        backend, device, precision, threads: As for ReIDModel.
        classes: The names of the classes that are people, where the detector has several of its own.
    """
    options = Options(backend=backend, device=device, precision=precision, threads=threads, max_batch=1)
    wanted = [classes] if isinstance(classes, str) else list(map(str, classes)) if classes else None
    return Detector(zoo.DEFAULT_DETECTOR if source is None else source, options, wanted)


class Detector:
    """Finds people in BGR frames. One serves any number of threads, and pickles by its source and options.

    Attributes:
        sure_score: The score from which its boxes are mostly people.
        fingerprint: All that its results depend on.
    """

    def __init__(self, source: str | os.PathLike[str], options: Options, classes: Sequence[str] | None) -> None:
        located = locate(source, zoo.DETECTORS)
        self._arguments = located.address, options, classes
        self._file, self._options = _described(located, options)
        with as_model_error(f"Cannot load the detector {located.name}", "Copy, download or export it again."):
            self._family = _family_of(self._file, classes)
        self._lock = threading.Lock()
        self._running: dict[Size, Running] = {}
        self._owned = ExitStack()
        self._finalizer = weakref.finalize(self, self._owned.close)
        form, scheduler, _ = self._at(self._family.size)
        self.info = DetectorInfo(
            source=located.name,
            backend=form.backend.name,
            backend_version=form.backend.version(),
            device=form.placement.device,
            precision=form.precision,
            threads=scheduler.lanes,
            classes=self._family.classes,
            optimizations=form.optimizations,
            passed_over=form.passed_over,
        )
        self.sure_score = self._family.sure_score
        self.fingerprint = self._file.origin.digests, self.info.classes, self.info.backend, self.info.precision

    def __call__(self, frame: ArrayLike, pixel_aspect: float = 1.0) -> Array:
        """Return (N, 5): left, top, right, bottom and a score of at least 0.2.

        `pixel_aspect` is a pixel's width over its height, as a player shows it.
        """
        pixels = as_frame(frame, "bgr", "The frame")
        with as_model_error(f"The detector {self.info.source} failed", "Use another."):
            found = self._family.find(pixels, pixel_aspect, self._run)
        return checked_boxes(found, pixels.shape, self.info.source)

    def close(self) -> None:
        """Stop the threads and free the network. Later calls raise."""
        self._finalizer()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., Detector], tuple[object, ...]]:
        return Detector, self._arguments

    def _run(self, image: Pixels) -> Array:
        size = image.shape[0], image.shape[1]
        outputs = self._at(size).scheduler.run([Crop(image, "bgr")].__getitem__, 1)
        found = self._family.decode([output[0] for output in outputs], size, MIN_SCORE)
        DetectionTask(self._family, size).check_source(found, self._file.name)  # NMS would hide a NaN.
        return found

    def _at(self, size: Size) -> Running:
        """Return the running network for an input size, which is started at its first use."""
        if size not in self._running:
            with self._lock:
                if not self._finalizer.alive:
                    raise ReIDError(f"{self._file.name} has been closed. Load it again.")
                if size not in self._running:
                    task = DetectionTask(self._family, size)
                    start_one = partial(start, max_batch=self._file.description.batch.minimum)
                    running = first_that_works(self._file, self._options, task, start_one, optimize=True)
                    self._owned.callback(running.scheduler.close)
                    self._running[size] = running
        return self._running[size]


def _described(located: Located, options: Options) -> tuple[ModelFile, Options]:
    """Read a detector's file. An SSD is cut at its heads even for its own runtime, so that it takes any size."""
    if located.kind == "checkpoint":
        raise ModelError(
            f"Cannot use {located.name} as a detector, which must be an OpenVINO IR or an ONNX file. "
            "For Ultralytics' weights, run `yolo export format=onnx` first."
        )
    stays = not needs_translation(located.format, options.backend, options.device, names_runtime=located.names_runtime)
    if located.format.translates_to_onnx and stays:
        with suppress(ModelError):  # Then it runs as it is, or says why it cannot.
            file = describe(located, options, as_onnx=True)
            if SSD_NOTE in file.description.notes:
                return file, replace(options, backend=located.format.name)
    return describe(located, options), options


def _family_of(file: ModelFile, classes: Sequence[str] | None) -> Family:
    """Recognise a detector by its notes, or say what the file is."""
    description = file.description
    notes = description.notes
    if {"names", "imgsz"} <= notes.keys():
        return Ultralytics(file.name, notes, classes)
    if SSD_NOTE not in notes and (CLASS_COUNT_NOTE not in notes or len(description.outputs) > 1):
        raise ModelError(
            f"Cannot read the detector {file.name}: it gives {listing(description.outputs)}, and neither ends in a "
            "DetectionOutput nor has Ultralytics' metadata. Other detectors, such as YOLOX, do not record how they "
            "scale pixels and code their boxes. Run it in a function of your own, and pass that to find_people."
        )
    if classes and list(map(str.casefold, classes)) != ["person"]:
        raise InputError(f"The detector {file.name} does not name its classes. Leave --person-class (classes=) out.")
    if SSD_NOTE in notes:
        return Ssd(notes[SSD_NOTE])
    if notes[CLASS_COUNT_NOTE] != "1":
        raise ModelError(
            f"The detector {file.name} has {notes[CLASS_COUNT_NOTE]} classes, and does not say which is people. "
            "Use one for people alone."
        )
    height, width = (side for side in description.inputs[0].shape[1:] if side and side != 3)
    return DetectionOutput((height, width))
