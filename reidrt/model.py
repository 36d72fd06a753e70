"""ReIDModel, the public face of a loaded model."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Embeddings, Mask
from reidrt.errors import check_choice
from reidrt.images import COLORS, BoxOptions, Crop, Preprocess, Scene, as_crop, draw, scenes_of, windows
from reidrt.loading import Options
from reidrt.loading.reid import ModelInfo, load
from reidrt.parity import Fingerprint

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Self = TypeVar("_Self", bound="ReIDModel")
_Arrays = Iterable[ArrayLike]


class _BoxKeywords(TypedDict, total=False):
    box_format: str
    color: str
    normalize: bool
    on_invalid: str
    masks: Any


class ReIDModel:
    """Turns people in images into unit-length embeddings. One model serves any number of threads.

    >>> model = ReIDModel("omz_0288")
    >>> model.embed_boxes(frame, [[10, 20, 60, 170], [200, 40, 255, 190]]).shape
    (2, 256)

    Args:
        weights: A model file or checkpoint, a zoo name, or "hf://owner/repo/file".
        device: "cpu", "cuda", "cuda:N", "intel-gpu" or "npu". One that cannot be used is an error. "auto" takes
            CUDA where the back end can, and else the CPU.
        backend: "native", "onnxruntime", "openvino", "tflite", "tensorrt" or "opencv". By default the suffix decides,
            and a checkpoint gets the fastest that can run it.
        precision: "fp16" or "bf16" lets a runtime compute in that type, and "fp32" keeps the native engine from
            using 16-bit integer products. `info.precision` tells what runs.
        preprocess: A preset's name or a Preprocess. By default what the file points to, else "torchreid"
            with a warning.
        input_size: (height, width) for a checkpoint, or a graph that leaves it open. Default (256, 128).
        architecture: What a checkpoint's tensors cannot tell, such as "resnet50_stride1".
        output: The name or position of the features, where the model has several outputs or signatures.
        max_batch: The most crops that a core or GPU runs at once. By default up to four on a CPU, and 32 on a GPU.
        threads: The most cores to use. By default, all that the process may.
        cuda_graphs: Have TensorRT replay a CUDA graph for each of a few batch sizes.
        allow_host_code: Load a TensorRT engine even if that runs native code from the file.
        flatten: Join an output of several vectors per crop, such as (N, C, parts), into one.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str],
        *,
        device: str = "auto",
        backend: str | None = None,
        precision: str | None = None,
        preprocess: str | Preprocess | None = None,
        input_size: tuple[int, int] | None = None,
        architecture: str | None = None,
        output: str | int | None = None,
        max_batch: int | None = None,
        threads: int | None = None,
        cuda_graphs: bool = False,
        allow_host_code: bool = False,
        flatten: bool = False,
    ) -> None:
        options = Options(
            device=device,
            backend=backend,
            precision=precision,
            preprocess=preprocess,
            input_size=input_size,
            architecture=architecture,
            output=output,
            max_batch=max_batch,
            threads=threads,
            cuda_graphs=cuda_graphs,
            allow_host_code=allow_host_code,
            flatten=flatten,
        )
        self.loaded = load(weights, options)
        """The running model, for reidrt's other parts. It is not part of the public API."""
        self._finalizer = weakref.finalize(self, self.loaded.scheduler.close)

    @property
    def info(self) -> ModelInfo:
        """The back end, device, precision and preprocessing that are really in use."""
        return self.loaded.info

    @property
    def embedding_dim(self) -> int:
        return self.loaded.info.embedding_dim

    @property
    def input_shape(self) -> tuple[int, int]:
        """(height, width) that crops are resized to."""
        return self.loaded.info.input_shape

    def embed(self, crops: Any, *, color: str = "bgr", normalize: bool = True) -> Embeddings:
        """Embed crops: one row per crop, as (N, D) float32.

        Args:
            crops: An (N, H, W, 3) array; a list or iterator of arrays of any sizes, paths, PIL images or the
                bytes of image files; or a single one of these.
            color: The channel order of arrays, "bgr" or "rgb". Files and PIL images know their own.
            normalize: False returns the network's raw features.
        """
        check_choice("color", color, COLORS)
        parts = [self._embed_window([], 0, color, normalize)]
        done = 0
        for window in windows(crops):
            parts.append(self._embed_window(window, done, color, normalize))
            done += len(window)
        return np.concatenate(parts)

    __call__ = embed

    @overload
    def embed_boxes(
        self, frame: ArrayLike, boxes: ArrayLike, *, return_valid: Literal[False] = ..., **options: Unpack[_BoxKeywords]
    ) -> Embeddings: ...

    @overload
    def embed_boxes(
        self, frame: ArrayLike, boxes: ArrayLike, *, return_valid: Literal[True], **options: Unpack[_BoxKeywords]
    ) -> tuple[Embeddings, Mask]: ...

    def embed_boxes(
        self,
        frame: ArrayLike,
        boxes: ArrayLike,
        *,
        box_format: str = "xyxy",
        color: str = "bgr",
        normalize: bool = True,
        on_invalid: str = "warn",
        return_valid: bool = False,
        masks: ArrayLike | None = None,
    ) -> Embeddings | tuple[Embeddings, Mask]:
        """Embed a frame's boxes: one row per box, as (N, D) float32. Row i is always box i.

        Args:
            boxes: (N, 4), also as a tensor on any device, or supervision's Detections. Further columns are ignored.
            box_format: "xyxy", "ltwh" or "cxcywh" in pixels, or "xyxyn" in fractions of the frame. "cxcywha" has
                a fifth column: the angle in radians, clockwise on the screen.
            color: The frame's channel order, "bgr" or "rgb". A PIL image knows its own.
            normalize: False returns the network's raw features.
            on_invalid: "warn", "raise" or "ignore", for a box with no pixels or a non-finite value. Such a
                box keeps its row, which holds a pseudo-random unit vector that matches nobody.
            return_valid: Return `(embeddings, mask)`, where the mask is False for invalid boxes.
            masks: One per box, of the frame's size or of the box's. What lies outside it is blanked.
        """
        scene = Scene(frame, boxes, BoxOptions(box_format, color, on_invalid), masks=masks, tall=self.loaded.is_tall)
        (embeddings,) = self.loaded.embed_scenes([scene], normalize)
        return (embeddings, scene.valid) if return_valid else embeddings

    @overload
    def embed_frames(
        self,
        frames: _Arrays,
        boxes_per_frame: _Arrays,
        *,
        return_valid: Literal[False] = ...,
        **options: Unpack[_BoxKeywords],
    ) -> list[Embeddings]: ...

    @overload
    def embed_frames(
        self, frames: _Arrays, boxes_per_frame: _Arrays, *, return_valid: Literal[True], **options: Unpack[_BoxKeywords]
    ) -> tuple[list[Embeddings], list[Mask]]: ...

    def embed_frames(
        self,
        frames: Iterable[ArrayLike],
        boxes_per_frame: Iterable[ArrayLike],
        *,
        box_format: str = "xyxy",
        color: str = "bgr",
        normalize: bool = True,
        on_invalid: str = "warn",
        return_valid: bool = False,
        masks: Iterable[ArrayLike | None] | None = None,
    ) -> list[Embeddings] | tuple[list[Embeddings], list[Mask]]:
        """Embed the boxes of several frames in one call, which keeps every core busy on sparse frames.

        Returns a list with one array per frame, or with `return_valid` that list and a list of masks.
        """
        options = BoxOptions(box_format, color, on_invalid)
        scenes = scenes_of(frames, boxes_per_frame, options, masks, self.loaded.is_tall)
        embeddings = self.loaded.embed_scenes(scenes, normalize)
        return (embeddings, [scene.valid for scene in scenes]) if return_valid else embeddings

    def get_features(self, xyxy: ArrayLike, frame: ArrayLike) -> Embeddings:
        """Embed boxes as StrongSORT and its kin ask: corner boxes first, then a BGR frame."""
        return self.embed_boxes(frame, xyxy)

    def for_tracker(self, **options: Any) -> TrackerView:
        """Return an object whose `get_features` uses these `embed_boxes` options.

        >>> StrongSort(reid_model=model.for_tracker(color="rgb", on_invalid="ignore"))
        """
        return TrackerView(self, options)

    def warmup(self) -> None:
        """Run the network on every core, so that the first real frame pays for no allocation."""
        figure = draw(0)
        for count in (2 * self.loaded.info.threads * self.loaded.info.max_batch, 1):
            self.loaded.scheduler.run(lambda _: figure, count)

    def close(self) -> None:
        """Stop the threads and free the network, once running calls have finished. Later calls raise."""
        self._finalizer()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., ReIDModel], tuple[object, ...]]:
        return partial(type(self), **vars(self.loaded.options)), (self.loaded.address,)

    def __repr__(self) -> str:
        info = self.loaded.info
        return f"<ReIDModel {info.source!r}: {info.backend}, {info.device}, {info.precision}, {info.embedding_dim}-d>"

    # For reidrt's other parts. These are not part of the public API.

    @property
    def digest(self) -> tuple[object, ...]:
        """All that its embeddings depend on, for a key in the cache."""
        info = self.info
        reading = repr(info.preprocess), info.input_shape, info.output, info.architecture, self.loaded.options.output
        return self.loaded.serving.file.origin.digests, *reading, info.backend, info.precision

    def fingerprint(self) -> Fingerprint:
        """Embed the drawn figures, whose embeddings tell one model from another."""
        return self.loaded.fingerprint()

    def scene(self, frame: ArrayLike, boxes: ArrayLike, options: BoxOptions) -> Scene:
        """Check a frame and its boxes, for `embed_picked`."""
        return Scene(frame, boxes, options, tall=self.loaded.is_tall)

    def embed_picked(self, scene: Scene, picks: Mask) -> Embeddings:
        """Return one row per box. Those of valid boxes that are not picked hold anything."""
        return self.loaded.embed_scenes([scene], True, [picks])[0]

    def embed_files(self, paths: Sequence[Path]) -> tuple[Embeddings, dict[int, str]]:
        """Embed image files. One that cannot be read gets an invalid row, and its reason is returned by position."""
        return self.loaded.embed_files(paths)

    def _embed_window(self, window: list[Any], first: int, color: str, normalize: bool) -> Embeddings:
        def fetch(index: int) -> Crop:
            return as_crop(window[index], color, f"Crop {first + index}")

        return self.loaded.embed_crops(fetch, len(window), normalize, lambda index: f"crop {first + index}")


class TrackerView:
    """A model with fixed `embed_boxes` options, as `ReIDModel.for_tracker` returns it."""

    def __init__(self, model: ReIDModel, options: dict[str, Any]) -> None:
        for name in options:  # Not return_valid: a tracker expects an array.
            check_choice("for_tracker option", name, ("box_format", "color", "normalize", "on_invalid"))
        BoxOptions(**{name: value for name, value in options.items() if name != "normalize"})
        self._model = model
        self._options = options
        self.embedding_dim = model.embedding_dim
        self.input_shape = model.input_shape

    def get_features(self, xyxy: ArrayLike, frame: ArrayLike) -> Embeddings:
        """Return one row per box. The boxes are in this view's `box_format`."""
        embeddings: Embeddings = self._model.embed_boxes(frame, xyxy, **self._options)
        return embeddings

    def warmup(self) -> None:
        self._model.warmup()
