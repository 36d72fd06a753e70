"""OpenVINO's IR format: an .xml file with its weights in a .bin."""

from __future__ import annotations

from pathlib import Path

from reidrt.arrays import Array
from reidrt.backends.interface import BackendOptions, ExportJob, Format
from reidrt.backends.openvino.core import weights_file
from reidrt.files import HashedFiles
from reidrt.libraries import OPENVINO_QUANTISER
from reidrt.network import Description, ModelStats, Network


class IrFormat(Format):
    name = "openvino"
    suffixes = (".xml",)
    signature = rb"(\xef\xbb\xbf)?\s*<(\?xml|net )"
    advice = "XML. If it is an OpenVINO model, name it .xml"
    quantiser = OPENVINO_QUANTISER

    def side_files(self, source: HashedFiles) -> tuple[str, ...]:
        weights = weights_file(source.path)
        return (weights.name,) if weights.exists() else ()

    def describe(self, source: HashedFiles, options: BackendOptions) -> Description:
        from reidrt.backends.openvino.describe import describe_ir

        return describe_ir(source.path)

    def statistics(self, network: Network, images: Array) -> ModelStats:
        from reidrt.backends.openvino.statistics import count_openvino

        return count_openvino(network)

    def written_files(self, path: Path) -> list[Path]:
        return [path.with_suffix(".bin"), path]

    def write(self, job: ExportJob, path: Path) -> None:
        from reidrt.backends.openvino.write import write_ir
        from reidrt.child import call_in_child

        if job.int8:
            call_in_child(write_ir, job, path)  # NNCF prints tables and progress bars.
        else:
            write_ir(job, path)
