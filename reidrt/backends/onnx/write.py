"""Writing ONNX in each precision, for an export or for a GPU runtime."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import helper

from reidrt import onnx_graphs as graphs
from reidrt.arrays import Array
from reidrt.backends.interface import Converted, ExportJob
from reidrt.child import call_in_child
from reidrt.errors import ModelError, ParityError
from reidrt.libraries import ONNX_QUANTISER
from reidrt.specs import METADATA_KEY, Network


def exported_graph(job: ExportJob) -> onnx.ModelProto:
    """Return the job's graph in its precision, with the metadata inside."""
    if job.int8:
        model = call_in_child(_quantise, job.model, job.int8)
    elif job.fp16:
        model = graphs.to_fp16(job.model, job.images)
    else:
        model = graphs.clone(job.model)
    kept = {entry.key: entry.value for entry in job.model.metadata_props}
    helper.set_model_props(model, kept | {METADATA_KEY: job.metadata.to_json()})
    return onnx.shape_inference.infer_shapes(model)


def _quantise(model: onnx.ModelProto, plan: graphs.Int8Plan) -> onnx.ModelProto:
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
        result = graphs.load_onnx(after)
    graphs.replace_items(result.opset_import, model.opset_import)  # It adds domains that no node uses.
    return result


def graph_for_gpu(network: Network, images: Array, *, fp16: bool) -> onnx.ModelProto:
    """Return the standard graph, with a dynamic batch if it can have one."""
    model = graphs.standard_graph(network)
    if fp16 and (fault := graphs.fp16_overflow(model, graphs.in_batches(images, network.batch.minimum))):
        raise ParityError(f"{network.name} would give non-finite output in FP16: {fault}. Use FP32.")
    if network.gives_vectors:
        with suppress(ModelError):  # The scheduler can fill a fixed batch.
            model, _ = graphs.with_batch(model, images, None, network)
    return graphs.to_fp16(model, images) if fp16 else model


def convert_to_fp16(network: Network, images: Array) -> Converted:
    """Convert the graph for CUDA, where only the graph decides the precision."""
    model = graph_for_gpu(network, images, fp16=True)
    result = replace(graphs.standard_network(network, model), precision="fp16")
    return Converted(model.SerializeToString(), result, ("converted to FP16",))
