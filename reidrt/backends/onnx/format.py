"""The ONNX format. Importing `onnx` is slow, so what it finds out is cached, and it is imported only on a miss."""

from dataclasses import asdict
from pathlib import Path

from reidrt import cache
from reidrt.arrays import Array
from reidrt.backends.interface import ExportJob, Format
from reidrt.errors import warn
from reidrt.files import HashedFiles
from reidrt.libraries import ONNX_QUANTISER
from reidrt.scheduling import BackendOptions
from reidrt.specs import Description, ModelStats, Network


class OnnxFormat(Format):
    name = "onnx"
    suffixes = (".onnx",)
    signature = rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x3a]"
    advice = "an ONNX model. Rename it to end in .onnx"
    needs_runtime = False
    quantiser = ONNX_QUANTISER

    def side_files(self, source: HashedFiles) -> tuple[str, ...]:
        def find(path: Path) -> list[str]:
            from reidrt.backends.onnx.describe import external_files

            return external_files(path, source.name)

        return tuple(cache.cached_json(source, ("side files",), find, keep=lambda _: True))

    def self_contained(self, source: HashedFiles) -> HashedFiles:
        def embed_weights(path: Path) -> tuple[bytes, None]:
            import onnx

            return onnx.load(path, format="protobuf").SerializeToString(), None

        if not source.side_files:
            return source
        return cache.cached_file(source, ("single file",), ".onnx", embed_weights)[0]

    def runnable(self, source: HashedFiles, output: str | int | None) -> HashedFiles:
        description = self.describe(source, BackendOptions())
        if not description.doubts_batch:
            return source

        def mend(path: Path) -> tuple[bytes, int | None]:
            from reidrt.onnx_graphs.batch import with_edited_batch_undone

            return with_edited_batch_undone(path, description.inputs[0])

        mended, declared = cache.cached_file(source, ("edited batch",), ".onnx", mend)
        if declared is None:
            return source
        warn(
            f"The input of {source.name} declares a batch of {declared}, but the graph was made for a batch of 1: "
            "it seems to have been edited by hand. It is read as batch 1. `reidrt export` repairs it for any size."
        )
        return mended

    def describe(self, source: HashedFiles, options: BackendOptions) -> Description:
        def find(path: Path) -> object:
            from reidrt.backends.onnx.describe import describe_onnx

            return asdict(describe_onnx(path))

        return Description.from_json(cache.cached_json(source, ("description",), find))

    def statistics(self, network: Network, images: Array) -> ModelStats:
        from reidrt.backends.onnx.describe import count_onnx

        return count_onnx(network, images)

    def write(self, job: ExportJob, path: Path) -> None:
        from reidrt.backends.onnx.write import exported_graph

        path.write_bytes(exported_graph(job).SerializeToString())
