"""Detecting people at one input size, as a task for the loader."""

from dataclasses import dataclass

import numpy as np

from reidrt.arrays import Array
from reidrt.detection.family import Family, Size
from reidrt.errors import ModelError
from reidrt.images import Crop, first_views
from reidrt.loading import ChosenPreprocessing, ModelFile, Options
from reidrt.parity import MAX_DETECTION_ERROR
from reidrt.specs import Network, Precision, input_layout

_COMPARED_SCORES = 32


@dataclass(frozen=True)
class DetectionTask:
    family: Family
    size: Size
    results_name: str = "detections"

    def network(self, file: ModelFile, options: Options) -> Network:
        description = file.description
        outputs = description.outputs
        layout = input_layout(file.name, description)
        ports = description.inputs[0], outputs, tuple(range(len(outputs)))
        limits = self.size, description.batch, description.precision
        return Network(file.files, file.format.name, *ports, layout, *limits, gives_vectors=False)

    def preprocessing(self, file: ModelFile, options: Options, network: Network) -> ChosenPreprocessing:
        return ChosenPreprocessing(self.family.preprocess, "file", "it is its family's")

    def examples(self, *, for_proof: bool) -> list[Crop]:
        """Return scenes of the drawn figures: some of them large, and for a proof also all of them small."""
        figures = first_views()
        scenes = [(figures[:4], 32), (figures, 200)][: 1 + for_proof]
        rows = [(np.hstack([one.pixels for one in some]), margin) for some, margin in scenes]
        return [Crop(np.pad(row, [(margin,), (0,), (0,)], "edge"), figures[0].color) for row, margin in rows]

    def results(self, outputs: list[Array]) -> Array:
        """Return each image's best scores, and its mean box by score. Neither depends on the order of near ties."""
        results = np.zeros((len(outputs[0]), _COMPARED_SCORES + 4))
        for result, own in zip(results, zip(*outputs, strict=True), strict=True):
            found = self.family.decode(list(own), self.size, 0)
            best = -np.sort(-found[:, 4])[:_COMPARED_SCORES]
            weights = found[:, 4] ** 4
            result[: len(best)] = best
            result[-4:] = weights @ (found[:, :4] / np.tile(self.size[::-1], 2)) / (weights.sum() + 0.01)
        return results

    def check_source(self, results: Array, name: str) -> None:
        if not np.isfinite(results).all():
            raise ModelError(f"The detector {name} gives boxes or scores that are not finite. Use another.")

    def mismatch(self, results: Array, expected: Array, precision: Precision, max_error: float | None) -> str | None:
        error = np.abs(results - expected).max()
        limit = MAX_DETECTION_ERROR[precision]
        return None if error <= limit else f"a score or a box is off by {error:.3f}, where {limit} is allowed"
