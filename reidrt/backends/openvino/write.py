"""Writing OpenVINO's IR in each precision."""

from pathlib import Path
from typing import Any

from reidrt.backends.interface import ExportJob
from reidrt.backends.openvino.core import OPENVINO, shared_core
from reidrt.libraries import OPENVINO_QUANTISER
from reidrt.onnx_graphs import Int8Plan
from reidrt.specs import METADATA_KEY


def write_ir(job: ExportJob, path: Path) -> None:
    model = shared_core().read_model(job.model.SerializeToString())
    if job.int8:
        model = _quantise(model, job.int8)
    model.set_rt_info(job.metadata.to_json(), METADATA_KEY)
    OPENVINO.load().save_model(model, str(path), compress_to_fp16=job.fp16)


def _quantise(model: Any, plan: Int8Plan) -> Any:
    """Quantise the planned layers and no others. Read from ONNX, the layers keep their nodes' names."""
    nncf = OPENVINO_QUANTISER.load()
    wanted = {*plan.layers, *(f"{layer}/WithoutBiases" for layer in plan.layers)}
    passive = ("Parameter", "Constant", "Result")
    names = [op.get_friendly_name() for op in model.get_ops() if op.get_type_name() not in passive]
    return nncf.quantize(
        model,
        nncf.Dataset(plan),
        subset_size=len(plan),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=nncf.IgnoredScope(names=[name for name in names if name not in wanted], validate=False),
    )
