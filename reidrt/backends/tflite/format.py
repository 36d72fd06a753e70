"""The TFLite format."""

from __future__ import annotations

from pathlib import Path

from reidrt.arrays import Array
from reidrt.backends.interface import BackendOptions, ExportJob, Format
from reidrt.files import HashedFiles
from reidrt.libraries import Library
from reidrt.network import Description, ModelStats, Network


class TFLiteFormat(Format):
    name = "tflite"
    suffixes = (".tflite",)
    signature = rb"....TFL3"
    advice = "a TFLite model. Rename it to end in .tflite"
    quantiser = Library("LiteRT's quantiser", "quantize", ("litert_quantizer.quantizer",))

    def describe(self, source: HashedFiles, options: BackendOptions) -> Description:
        from reidrt.backends.tflite.describe import describe_tflite

        return describe_tflite(source.path)

    def statistics(self, network: Network, images: Array) -> ModelStats:
        from reidrt.backends.tflite.statistics import count_tflite

        return count_tflite(network)

    def write(self, job: ExportJob, path: Path) -> None:
        from reidrt.backends.tflite.write import exported_content

        path.write_bytes(exported_content(job))
