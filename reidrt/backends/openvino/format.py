"""OpenVINO's IR format: an .xml file with its weights in a .bin."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from reidrt import cache
from reidrt.arrays import Array
from reidrt.backends.interface import ExportJob, Format, Translated
from reidrt.backends.openvino.core import OPENVINO, shared_core, weights_file
from reidrt.backends.openvino.record import has_ultralytics_notes
from reidrt.files import HashedFiles
from reidrt.libraries import OPENVINO_QUANTISER
from reidrt.scheduling import BackendOptions
from reidrt.specs import METADATA_KEY, Description, ModelStats, Network


class IrFormat(Format):
    name = "openvino"
    suffixes = (".xml",)
    signature = rb"(\xef\xbb\xbf)?\s*<(\?xml|net )"
    advice = "XML. If it is an OpenVINO model, name it .xml"
    translates_to_onnx = True
    quantiser = OPENVINO_QUANTISER

    def side_files(self, source: HashedFiles) -> tuple[str, ...]:
        weights = weights_file(source.path)
        return (weights.name,) if weights.exists() else ()

    def describe(self, source: HashedFiles, options: BackendOptions) -> Description:
        from reidrt.backends.openvino.describe import describe_ir

        return describe_ir(source.path, source.name)

    def as_onnx(self, source: HashedFiles) -> Translated:
        by_ultralytics = has_ultralytics_notes(source.path)

        def translate(path: Path) -> tuple[bytes, dict[str, Any]]:
            from reidrt.backends.openvino.reader import translate_ir

            content, description, precision = translate_ir(path, source.name, by_ultralytics)
            return content, {"description": asdict(description), "precision": precision}

        files, facts = cache.cached_file(source, ("IR as ONNX", by_ultralytics), ".onnx", translate)
        return Translated(files, Description.from_json(facts["description"]), facts["precision"])

    def statistics(self, network: Network, images: Array) -> ModelStats:
        from reidrt.backends.openvino.describe import count_openvino

        return count_openvino(network)

    def written_files(self, path: Path) -> list[Path]:
        return [path.with_suffix(".bin"), path]

    def write(self, job: ExportJob, path: Path) -> None:
        from reidrt.child import call_in_child

        if job.int8:
            call_in_child(write_ir, job, path)  # NNCF prints tables and progress bars.
        else:
            write_ir(job, path)


def write_ir(job: ExportJob, path: Path) -> None:
    model = shared_core().read_model(job.model.SerializeToString())
    if job.int8:
        model = _quantise(model, job.int8)
    model.set_rt_info(job.metadata.to_json(), METADATA_KEY)
    OPENVINO.load().save_model(model, str(path), compress_to_fp16=job.fp16)


def _quantise(model: Any, plan: Any) -> Any:
    """Quantise an Int8Plan's layers and no others. Read from ONNX, the layers keep their nodes' names."""
    nncf = OPENVINO_QUANTISER.load()
    wanted = {*plan.layers, *(f"{layer}/WithoutBiases" for layer in plan.layers)}
    passive = ("Parameter", "Constant", "Result")
    names = [op.get_friendly_name() for op in model.get_ops() if op.get_type_name() not in passive]
    ignored = nncf.IgnoredScope(names=[name for name in names if name not in wanted], validate=False)
    preset = nncf.QuantizationPreset.MIXED
    return nncf.quantize(model, nncf.Dataset(plan), subset_size=len(plan), preset=preset, ignored_scope=ignored)
