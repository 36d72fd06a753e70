"""A running model, as ReIDModel and everything built on it share it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

import numpy as np

from reidrt.arrays import Embeddings, Mask
from reidrt.errors import InputError, without_remedy
from reidrt.images import Crop, Scene, draw, first_views, read_image
from reidrt.loading.reid.info import ModelInfo
from reidrt.loading.starting import Running
from reidrt.parity import Fingerprint
from reidrt.scheduling import MAX_BATCH, Fetch, check_embeddings, filler, l2_normalize, seeded_embedding


class LoadedModel:
    """Embeds checked input. ReIDModel puts the users' arguments in front of it.

    Attributes:
        address: What loads it again, from any working folder.
        serving: The form that the lanes run.
    """

    def __init__(self, address: str | Path, running: Running) -> None:
        self.address = address
        self.options = running.form.options
        self.serving = running.form
        self.scheduler = running.scheduler
        self.info = _info(running)

    @property
    def is_tall(self) -> bool:
        height, width = self.info.input_shape
        return height >= width

    def embed_crops(self, fetch: Fetch, count: int, normalize: bool, label: Callable[[int], str]) -> Embeddings:
        """Embed crops 0 to `count` - 1. `label` names one for messages."""
        if not count:
            self.scheduler.check_usable()
            return np.empty((0, self.info.embedding_dim), np.float32)
        (embeddings,) = self.scheduler.run(fetch, count)
        lengths = check_embeddings(embeddings, self.info.source, label)
        if normalize:
            l2_normalize(embeddings, lengths)
        return embeddings

    def embed_scenes(self, scenes: Sequence[Scene], normalize: bool, picks: Sequence[Mask] = ()) -> list[Embeddings]:
        """Give each scene one row per box. With `picks`, the rows of valid boxes that are not picked hold anything."""
        width = self.info.embedding_dim
        picked = list(zip(scenes, picks or [scene.valid for scene in scenes], strict=True))
        wanted = [(scene, index) for scene, pick in picked for index in pick.nonzero()[0].tolist()]
        computed = self.embed_crops(
            lambda row: Scene.crop(*wanted[row]), len(wanted), normalize, lambda row: Scene.label(*wanted[row])
        )
        if len(scenes) == 1 and len(computed) == len(scenes[0].valid):  # The usual frame, whose boxes are all valid.
            return [computed]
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
            embeddings[index] = seeded_embedding(
                os.fsencode("/".join(paths[index].parts[-2:])), self.info.embedding_dim
            )
        return embeddings, dict(sorted(problems.items()))

    def fingerprint(self) -> Fingerprint:
        crops = first_views()
        embeddings = self.embed_crops(crops.__getitem__, len(crops), True, "test figure {}".format)
        preprocessing = self.info.preprocess
        resizing = preprocessing.resize + ", letterbox" * preprocessing.letterbox
        return Fingerprint(
            PurePath(self.info.source).name, self.info.precision in ("int8", "unknown"), embeddings, resizing
        )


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
