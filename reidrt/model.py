"""ReIDModel, which joins loading, images and the scheduler."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from reidrt.arrays import Mask, Rows
from reidrt.checkpoints.zoo import hub_file
from reidrt.errors import InputError, check_choice, without_remedy
from reidrt.images.crops import Crop, as_crop, read_image, windows
from reidrt.images.figures import draw
from reidrt.images.frames import COLORS
from reidrt.images.preprocess import Preprocess
from reidrt.images.scene import BoxOptions, Scene, scenes_of
from reidrt.loading.info import ModelInfo
from reidrt.loading.options import Options
from reidrt.loading.sources import resolve
from reidrt.loading.start import start
from reidrt.runtime.lane import Fetch
from reidrt.runtime.rows import filler, finish, seeded_row

_Self = TypeVar("_Self", bound="ReIDModel")


class ReIDModel:
    """Turns people in images into unit-length embeddings. One model serves any number of threads.

    >>> model = ReIDModel("osnet_x0_25_msmt17")
    >>> model.embed_boxes(frame, [[10, 20, 60, 170], [200, 40, 255, 190]]).shape
    (2, 512)

    Args:
        weights: A model file or checkpoint, a zoo name, or "hf://owner/repo/file".
        device: "cpu", "cuda", "cuda:N", "intel-gpu" or "npu". One that cannot be used is an error. "auto" takes
            CUDA where the back end can, and else the CPU.
        backend: "onnxruntime", "openvino", "tflite", "tensorrt" or "opencv". By default the suffix decides.
        precision: "fp16" or "bf16" lets a runtime compute in that type. `info.precision` tells if it does.
        preprocess: A preset's name or a Preprocess. By default what the file points to, else "torchreid".
        input_size: (height, width) for a checkpoint, or a graph that leaves it open. Default (256, 128).
        architecture: What a checkpoint's tensors cannot tell, such as "resnet50_stride1".
        output: The name or position of the features, where the model has several outputs.
        max_batch: The most crops that a lane runs at once. By default one or two on a CPU, and 32 on a GPU.
        threads: The most cores to use. By default, all that the process may.
        cuda_graphs: Have TensorRT replay a CUDA graph for each of a few batch sizes.
        allow_host_code: Load a TensorRT engine even if that runs native code from the file.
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
    ) -> None:
        self._options = Options(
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
        )
        self._scheduler, self._info = start(resolve(weights, self._options), self._options)
        self._finalizer = weakref.finalize(self, self._scheduler.close)
        # Absolute, so that a pickled model finds its file from another working folder.
        self._source = weights if hub_file(weights) else Path(self._info.source).absolute()

    @property
    def info(self) -> ModelInfo:
        """The back end, device, precision and preprocessing that are really in use."""
        return self._info

    @property
    def embedding_dim(self) -> int:
        return self._info.embedding_dim

    @property
    def input_shape(self) -> tuple[int, int]:
        """(height, width) that crops are resized to."""
        return self._info.input_shape

    def embed(self, crops: Any, *, color: str = "bgr", normalize: bool = True) -> Rows:
        """One row a crop, as (N, D) float32.

        Args:
            crops: An (N, H, W, 3) array; a list or iterator of arrays of any sizes, paths or PIL images;
                or a single one of these.
            color: The channel order of arrays, "bgr" or "rgb". Files and PIL images know their own.
            normalize: False returns the network's raw features.
        """
        check_choice("color", color, COLORS)
        parts = [self._no_rows()]
        done = 0
        for window in windows(crops):
            parts.append(self._embed_window(window, done, color, normalize))
            done += len(window)
        return np.concatenate(parts)

    __call__ = embed

    @overload
    def embed_boxes(
        self,
        frame: ArrayLike,
        boxes: ArrayLike,
        *,
        box_format: str = ...,
        color: str = ...,
        normalize: bool = ...,
        on_invalid: str = ...,
        return_valid: Literal[False] = ...,
        masks: ArrayLike | None = ...,
    ) -> Rows: ...

    @overload
    def embed_boxes(
        self,
        frame: ArrayLike,
        boxes: ArrayLike,
        *,
        box_format: str = ...,
        color: str = ...,
        normalize: bool = ...,
        on_invalid: str = ...,
        return_valid: Literal[True],
        masks: ArrayLike | None = ...,
    ) -> tuple[Rows, Mask]: ...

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
    ) -> Rows | tuple[Rows, Mask]:
        """One row a box, as (N, D) float32. Row i is always box i.

        Args:
            boxes: (N, 4), also as a tensor on any device, or supervision's Detections. Further columns are ignored.
            box_format: "xyxy", "ltwh" or "cxcywh" in pixels, or "xyxyn" in fractions of the frame. "cxcywha" has
                a fifth column: the angle in radians, clockwise on the screen.
            color: The frame's channel order, "bgr" or "rgb". A PIL image knows its own.
            normalize: False returns the network's raw features.
            on_invalid: "warn", "raise" or "ignore", for a box with no pixels or a non-finite value. Such a
                box keeps its row, which holds a pseudo-random unit vector that matches nobody.
            return_valid: Return `(embeddings, mask)`, where the mask is False for invalid boxes.
            masks: One a box, of the frame's size or of the box's. What lies outside it is blanked.
        """
        scene = Scene(frame, boxes, BoxOptions(box_format, color, on_invalid), masks=masks, tall=is_tall(self))
        (rows,) = self._embed_scenes([scene], normalize)
        return (rows, scene.valid) if return_valid else rows

    @overload
    def embed_frames(
        self,
        frames: Iterable[ArrayLike],
        boxes_per_frame: Iterable[ArrayLike],
        *,
        box_format: str = ...,
        color: str = ...,
        normalize: bool = ...,
        on_invalid: str = ...,
        return_valid: Literal[False] = ...,
        masks: Iterable[ArrayLike | None] | None = ...,
    ) -> list[Rows]: ...

    @overload
    def embed_frames(
        self,
        frames: Iterable[ArrayLike],
        boxes_per_frame: Iterable[ArrayLike],
        *,
        box_format: str = ...,
        color: str = ...,
        normalize: bool = ...,
        on_invalid: str = ...,
        return_valid: Literal[True],
        masks: Iterable[ArrayLike | None] | None = ...,
    ) -> tuple[list[Rows], list[Mask]]: ...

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
    ) -> list[Rows] | tuple[list[Rows], list[Mask]]:
        """`embed_boxes` for several frames in one call, which keeps every core busy on sparse frames.

        Returns a list with one array a frame, or with `return_valid` that list and a list of masks.
        """
        scenes = scenes_of(frames, boxes_per_frame, BoxOptions(box_format, color, on_invalid), masks, is_tall(self))
        rows = self._embed_scenes(scenes, normalize)
        return (rows, [scene.valid for scene in scenes]) if return_valid else rows

    def get_features(self, xyxy: ArrayLike, frame: ArrayLike) -> Rows:
        """The call that StrongSORT and its kin make: corner boxes first, then a BGR frame."""
        return self.embed_boxes(frame, xyxy)

    def for_tracker(self, **options: Any) -> TrackerView:
        """An object whose `get_features` uses these `embed_boxes` options.

        >>> StrongSort(reid_model=model.for_tracker(color="rgb", on_invalid="ignore"))
        """
        return TrackerView(self, options)

    def warmup(self) -> None:
        """Run every lane, so that the first real frame pays for no allocation."""
        figure = draw(0)
        for count in (2 * self._info.threads * self._info.max_batch, 1):
            self._scheduler.run(lambda _: figure, count)

    def close(self) -> None:
        """Stop the threads and free the network, once running calls have finished. Later calls raise."""
        self._finalizer()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., ReIDModel], tuple[object, ...]]:
        return partial(type(self), **vars(self._options)), (self._source,)

    def __repr__(self) -> str:
        info = self._info
        return f"<ReIDModel {info.source!r}: {info.backend}, {info.device}, {info.precision}, {info.embedding_dim}-d>"

    def _run(self, fetch: Fetch, count: int, normalize: bool, label: Callable[[int], str]) -> Rows:
        if not count:
            return self._no_rows()
        return finish(self._scheduler.run(fetch, count), normalize=normalize, model=self._info.source, label=label)

    def _no_rows(self) -> Rows:
        self._scheduler.check_usable()
        return np.empty((0, self.embedding_dim), np.float32)

    def _embed_window(self, window: list[Any], first: int, color: str, normalize: bool) -> Rows:
        return self._run(
            lambda index: as_crop(window[index], color, f"Crop {first + index}"),
            len(window),
            normalize,
            lambda index: f"crop {first + index}",
        )

    def _embed_scenes(self, scenes: Sequence[Scene], normalize: bool, picks: Sequence[Mask] = ()) -> list[Rows]:
        picked = list(zip(scenes, picks or [scene.valid for scene in scenes], strict=True))
        wanted = [(scene, index) for scene, pick in picked for index in np.flatnonzero(pick).tolist()]
        computed = self._run(
            lambda row: Scene.crop(*wanted[row]), len(wanted), normalize, lambda row: Scene.label(*wanted[row])
        )
        results = []
        for scene, pick in picked:
            rows = np.empty((len(pick), self.embedding_dim), np.float32)
            count = int(pick.sum())
            rows[pick], computed = computed[:count], computed[count:]
            for index in np.flatnonzero(~scene.valid).tolist():
                rows[index] = filler(scene.pixels, scene.boxes[index], index, self.embedding_dim)
            results.append(rows)
        return results


class TrackerView:
    """A model with fixed `embed_boxes` options, as `ReIDModel.for_tracker` returns it."""

    def __init__(self, model: ReIDModel, options: dict[str, Any]) -> None:
        for name in options:  # Not return_valid: a tracker expects an array.
            check_choice("for_tracker option", name, ("box_format", "color", "normalize", "on_invalid"))
        BoxOptions(**{name: value for name, value in options.items() if name != "normalize"})
        self._model, self._options = model, options
        self.embedding_dim, self.input_shape = model.embedding_dim, model.input_shape

    def get_features(self, xyxy: ArrayLike, frame: ArrayLike) -> Rows:
        """One row a box. The boxes are in this view's `box_format`."""
        rows: Rows = self._model.embed_boxes(frame, xyxy, **self._options)
        return rows

    def warmup(self) -> None:
        self._model.warmup()


def is_tall(model: ReIDModel) -> bool:
    return model.input_shape[0] >= model.input_shape[1]


def embed_some(model: ReIDModel, scene: Scene, wanted: Mask) -> Rows:
    """A row for each of a scene's boxes. Those of the valid boxes that are not wanted hold anything."""
    return model._embed_scenes([scene], True, [wanted])[0]


def lane_seconds(model: ReIDModel) -> tuple[float, float]:
    """For the benchmark: the time spent so far in preparing crops, and in the network."""
    return model._scheduler.seconds()


def embed_files(model: ReIDModel, paths: Sequence[Path]) -> tuple[Rows, dict[int, str]]:
    """Like `embed`, but a file that cannot be read gets an invalid row, and its reason is returned by position."""
    problems: dict[int, str] = {}

    def fetch(index: int) -> Crop:
        try:
            return Crop(read_image(paths[index]), "bgr")
        except InputError as error:
            problems[index] = without_remedy(error)
            return draw(0)

    rows = model._run(fetch, len(paths), True, lambda index: str(paths[index]))
    for index in problems:
        rows[index] = seeded_row(os.fsencode("/".join(paths[index].parts[-2:])), model.embedding_dim)
    return rows, dict(sorted(problems.items()))


def origin_of(model: ReIDModel) -> tuple[str | os.PathLike[str], Options]:
    """For verification, which opens the file itself: what the model was loaded from, and how."""
    return model._source, model._options
