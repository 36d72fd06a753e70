"""Writing ONNX in each precision."""

import tempfile
from pathlib import Path

import onnx
from onnx import helper

from reidrt.arrays import Array
from reidrt.backends.interface import ExportJob
from reidrt.child import call_in_child
from reidrt.libraries import ONNX_QUANTISER
from reidrt.onnx_graphs import Int8Plan, clone, load_onnx, replace_items, to_fp16
from reidrt.specs import METADATA_KEY


def exported_graph(job: ExportJob) -> onnx.ModelProto:
    """Return the job's graph in its precision, with the metadata inside."""
    if job.int8:
        model = call_in_child(_quantise, job.model, job.int8)
    elif job.fp16:
        model = to_fp16(job.model, job.images)
    else:
        model = clone(job.model)
    kept = {entry.key: entry.value for entry in job.model.metadata_props}
    helper.set_model_props(model, kept | {METADATA_KEY: job.metadata.to_json()})
    return onnx.shape_inference.infer_shapes(model)


def _quantise(model: onnx.ModelProto, plan: Int8Plan) -> onnx.ModelProto:
    """Quantise the planned layers as symmetric Q/DQ pairs with float biases. TensorRT parses no other form."""
    tools = ONNX_QUANTISER.load()
    source = model.graph.input[0].name
    batches = iter(plan)

    class Reader:
        def get_next(self) -> dict[str, Array] | None:
            return next(({source: images} for images in batches), None)

    with tempfile.TemporaryDirectory() as folder:
        before = Path(folder, "float.onnx")
        after = Path(folder, "int8.onnx")
        before.write_bytes(model.SerializeToString())
        tools.quantize_static(
            before,
            after,
            Reader(),
            quant_format=tools.QuantFormat.QDQ,
            op_types_to_quantize=["Conv", "MatMul"],
            nodes_to_quantize=list(plan.layers),
            per_channel=True,
            reduce_range=True,  # Sums of full 8-bit products saturate in the integer kernels of CPUs without VNNI.
            activation_type=tools.QuantType.QInt8,
            weight_type=tools.QuantType.QInt8,
            extra_options={
                "ActivationSymmetric": True,
                "QuantizeBias": False,
                "OpTypesToExcludeOutputQuantization": ["Conv", "MatMul"],
            },
        )
        result = load_onnx(after)
    replace_items(result.opset_import, model.opset_import)  # It adds domains that no node uses.
    return result
