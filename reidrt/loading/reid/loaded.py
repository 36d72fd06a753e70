"""A running model, as ReIDModel and everything built on it share it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np

from reidrt.arrays import Embeddings, Mask
from reidrt.errors import InputError, without_remedy
from reidrt.images import Boxes, Crop, Layout, Preprocess, Scene, draw, first_views, read_image
from reidrt.loading.network import Running
from reidrt.parity import Fingerprint
from reidrt.scheduling import MAX_BATCH, Fetch, check_embeddings, filler, l2_normalize, seeded_embedding
from reidrt.specs import Precision


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What is really in use, as opposed to what was asked for.

    Attributes:
        source: The path, zoo name or hub address.
        architecture: What a checkpoint was built as, also once exported. None for anyone else's graph.
        backend: "native", "onnxruntime", "openvino", "tflite", "tensorrt" or "opencv".
        device: "cpu", "cuda:N", "intel-gpu" or "npu".
        precision: What the runtime computes in: "fp32", "fp16", "bf16", or "int8" for a quantised model.
            "int16" is FP32 with the native engine's 16-bit integer products, proved to a cosine of 0.99999.
            "unknown" is for someone else's TensorRT engine that does not tell.
        stored_precision: How the graph stores its weights. Most CPUs run an FP16 file in FP32.
        preprocess_source: "argument", "metadata" (stored by `export`), "file" (evidence in it) or "default".
        preprocess_reason: The same in words.
        preprocess_assumed: Whether nothing confirms the preprocessing.
        input_shape: (height, width).
        layout: "nchw" or "nhwc".
        output: The name of the output that holds the features.
        batch_range: The smallest and largest batch that the file accepts. None means no limit.
        max_batch: The largest batch that the runtime is given.
        threads: How many cores it uses.
        optimizations: What was done to the file to give the form that serves. Empty if it runs as it is.
        passed_over: The faster ways to run it that were tried first, each with the reason why it does not serve.
        assumptions: What a checkpoint could not tell, each with the argument that settles it.
    """

    source: str
    architecture: str | None
    backend: str
    backend_version: str
    device: str
    precision: Precision
    stored_precision: Precision
    preprocess: Preprocess
    preprocess_source: str
    preprocess_reason: str
    input_shape: tuple[int, int]
    layout: Layout
    input_dtype: str
    output: str
    embedding_dim: int
    batch_range: tuple[int, int | None]
    max_batch: int
    threads: int
    optimizations: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    preprocess_assumed: bool = False
    passed_over: tuple[str, ...] = ()


class LoadedModel:
    """Embeds checked input. ReIDModel puts the users' arguments in front of it."""

    def __init__(self, address: str | Path, running: Running) -> None:
        self.address = address  # What loads it again, from any working folder.
        self.options = running.form.options
        self.serving = running.form  # The form that the lanes run.
        self.scheduler = running.scheduler
        self.info = _info(running)

    @property
    def is_tall(self) -> bool:
        height, width = self.info.input_shape
        return height >= width

    def embed_crops(
        self, fetch: Fetch, count: int, normalize: bool, label: Callable[[int], str], boxes: Boxes | None = None
    ) -> Embeddings:
        """Embed crops 0 to `count` - 1. `label` names one for messages, and `boxes` is for `Scheduler.run`."""
        if not count:
            self.scheduler.check_usable()
            return np.empty((0, self.info.embedding_dim), np.float32)
        (embeddings,) = self.scheduler.run(fetch, count, boxes)
        lengths = check_embeddings(embeddings, self.info.source, label)
        if normalize:
            l2_normalize(embeddings, lengths)
        return embeddings

    def embed_scenes(self, scenes: Sequence[Scene], normalize: bool, picks: Sequence[Mask] = ()) -> list[Embeddings]:
        """Give each scene one row per box. With `picks`, the rows of valid boxes that are not picked hold anything."""
        if len(scenes) == 1 and not picks and (boxes := scenes[0].plain_boxes()):  # The usual frame.
            return [self.embed_crops(scenes[0].crop, len(boxes.corners), normalize, scenes[0].label, boxes)]
        width = self.info.embedding_dim
        picked = list(zip(scenes, picks or [scene.valid for scene in scenes], strict=True))
        wanted = [(scene, index) for scene, pick in picked for index in pick.nonzero()[0].tolist()]
        computed = self.embed_crops(
            lambda row: Scene.crop(*wanted[row]), len(wanted), normalize, lambda row: Scene.label(*wanted[row])
        )
        results = []
        for scene, pick in picked:
            embeddings = np.empty((len(pick), width), np.float32)
            count = int(pick.sum())
            embeddings[pick] = computed[:count]
            computed = computed[count:]
            for index in np.flatnonzero(~scene.valid).tolist():
                embeddings[index] = filler(scene.pixels, scene.boxes[index], index, width)
            results.append(embeddings)
        return results

    def embed_files(self, paths: Sequence[Path]) -> tuple[Embeddings, dict[int, str]]:
        """Embed image files. One that cannot be read gets an invalid row, and its reason is returned by position."""
        problems: dict[int, str] = {}

        def fetch(index: int) -> Crop:
            try:
                return Crop(read_image(paths[index]), "bgr")
            except InputError as error:
                problems[index] = without_remedy(error)
                return draw(0)

        embeddings = self.embed_crops(fetch, len(paths), True, lambda index: str(paths[index]))
        for index in problems:
            seed = os.fsencode("/".join(paths[index].parts[-2:]))
            embeddings[index] = seeded_embedding(seed, self.info.embedding_dim)
        return embeddings, dict(sorted(problems.items()))

    def fingerprint(self) -> Fingerprint:
        crops = first_views()
        embeddings = self.embed_crops(crops.__getitem__, len(crops), True, "test figure {}".format)
        preprocessing = self.info.preprocess
        resizing = preprocessing.resize + ", letterbox" * preprocessing.letterbox
        is_quantised = self.info.precision in ("int8", "unknown")
        return Fingerprint(PurePath(self.info.source).name, is_quantised, embeddings, resizing)


def _info(running: Running) -> ModelInfo:
    """Describe the file by the form that it came in, and what runs by the form that serves."""
    serving = running.form
    network = (serving.source or serving).network
    return ModelInfo(
        source=serving.file.name,
        architecture=serving.file.architecture,
        backend=serving.backend.name,
        backend_version=serving.backend.version(),
        device=serving.placement.device,
        precision=serving.precision,
        stored_precision=serving.file.stored_precision or network.precision,
        preprocess=serving.preprocessing.preprocess,
        preprocess_source=serving.preprocessing.source,
        preprocess_reason=serving.preprocessing.reason,
        preprocess_assumed=serving.preprocessing.assumed,
        input_shape=network.size,
        layout=network.layout,
        input_dtype=network.input.dtype,
        output=network.outputs[0].name,
        embedding_dim=running.results.shape[1],
        batch_range=(network.batch.minimum, network.batch.maximum),
        max_batch=running.scheduler.batch.limit(MAX_BATCH),
        threads=running.scheduler.lanes,
        optimizations=serving.optimizations,
        passed_over=serving.passed_over,
        assumptions=serving.file.assumptions,
    )
