"""TensorRT's engine files."""

from pathlib import Path

from reidrt.backends.interface import ExportJob, Format
from reidrt.backends.tensorrt import toolkit
from reidrt.backends.tensorrt.describe import describe_engine, record_path
from reidrt.files import HashedFiles
from reidrt.libraries import ONNX_QUANTISER
from reidrt.scheduling import BackendOptions
from reidrt.specs import Description


class EngineFormat(Format):
    name = "tensorrt"
    suffixes = (".engine", ".plan", ".trt")
    signature = rb"ptrt|ftrt"
    advice = "a TensorRT engine. Rename it to end in .engine"
    default_device = "auto"
    is_slow_to_write = True
    bounds_dynamic_batch = True
    quantiser = ONNX_QUANTISER

    def describe(self, source: HashedFiles, options: BackendOptions) -> Description:
        return describe_engine(source.name, source.path, options)

    def require_writer(self, device: str) -> None:
        if device.startswith(("auto", "cuda")):
            toolkit.usable(device, building=True)

    def written_files(self, path: Path) -> list[Path]:
        return [record_path(path), path]

    def write(self, job: ExportJob, path: Path) -> None:
        from reidrt.backends.tensorrt.build import export_engine

        export_engine(job, path)
