"""The TFLite format."""

from pathlib import Path

from reidrt import cache
from reidrt.arrays import Array
from reidrt.backends.interface import ExportJob, Format
from reidrt.backends.tflite.interpreter import interpreter_module
from reidrt.backends.tflite.reader import read_signatures, with_main_subgraph
from reidrt.errors import ModelError, listing
from reidrt.files import HashedFiles
from reidrt.libraries import LITERT_QUANTISER
from reidrt.scheduling import BackendOptions
from reidrt.specs import Description, ModelStats, Network


class TFLiteFormat(Format):
    name = "tflite"
    suffixes = (".tflite",)
    signature = rb"....TFL3"
    advice = "a TFLite model. Rename it to end in .tflite"
    quantiser = LITERT_QUANTISER

    def runnable(self, source: HashedFiles, output: str | int | None) -> HashedFiles:
        signatures = _entry_points(source)
        if not signatures:
            return source
        key = str(output).partition("/")[0]
        if key not in signatures:
            raise ModelError(
                f"{source.name} has {len(signatures)} signatures. Set `output` to the one that gives the features: "
                f"{listing(map(repr, signatures))}."
            )

        def select(path: Path) -> tuple[bytes, None]:
            return with_main_subgraph(path.read_bytes(), signatures[key]), None

        return cache.cached_file(source, ("signature", key), ".tflite", select)[0]

    def own_output(self, source: HashedFiles, output: str | int | None) -> str | int | None:
        """Leave out the signature, in "signature" or "signature/output"."""
        return str(output).partition("/")[2] or None if _entry_points(source) else output

    def describe(self, source: HashedFiles, options: BackendOptions) -> Description:
        from reidrt.backends.tflite.describe import describe_tflite

        return describe_tflite(source.path)

    def statistics(self, network: Network, images: Array) -> ModelStats:
        from reidrt.backends.tflite.describe import count_tflite

        return count_tflite(network)

    def write(self, job: ExportJob, path: Path) -> None:
        from reidrt.backends.tflite.write import exported_content

        path.write_bytes(exported_content(job))


def _entry_points(source: HashedFiles) -> dict[str, int]:
    """Return the signatures' subgraphs, if there are several to choose from."""
    content = source.path.read_bytes()
    interpreter_module().Interpreter(model_content=content)  # It verifies the offsets that the reader follows.
    signatures = read_signatures(content)
    return signatures if len(set(signatures.values())) > 1 else {}
