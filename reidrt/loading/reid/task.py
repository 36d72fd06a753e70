"""Embedding people, as a task for the loader."""

from reidrt.arrays import Array
from reidrt.images import Crop, drawn_crops, first_views
from reidrt.loading.network import ChosenPreprocessing
from reidrt.loading.options import Options
from reidrt.loading.reid.preprocessing import choose_preprocessing
from reidrt.loading.sources import ModelFile
from reidrt.parity import are_usable, compare, relative_errors
from reidrt.scheduling import check_embeddings
from reidrt.specs import Network, Precision, resolve_network


class _ReidTask:
    results_name = "embeddings"

    def network(self, file: ModelFile, options: Options) -> Network:
        recorded = file.metadata.input_size if file.metadata else None
        output = file.format.own_output(file.origin, options.output)
        choices = options.input_size, recorded, output, options.flatten
        return resolve_network(file.files, file.format.name, file.description, *choices)

    def preprocessing(self, file: ModelFile, options: Options, network: Network) -> ChosenPreprocessing:
        return choose_preprocessing(file, options, self, network)

    def examples(self, *, for_proof: bool) -> list[Crop]:
        return [*first_views(), *(drawn_crops() if for_proof else ())]

    def results(self, outputs: list[Array]) -> Array:
        return outputs[0]

    def check_source(self, results: Array, name: str) -> None:
        check_embeddings(results, name, "test figure {}".format)

    def mismatch(self, results: Array, expected: Array, precision: Precision, max_error: float | None) -> str | None:
        if results.shape != expected.shape or not are_usable(results):
            return "its output is unusable"
        if max_error is None:
            return "; ".join(compare(results, expected, precision).shortfalls) or None
        if (error := relative_errors(results, expected).max()) > max_error:
            return f"one is off by {error:.1e} of its length, where {max_error:.1e} is allowed"
        return None


REID = _ReidTask()
