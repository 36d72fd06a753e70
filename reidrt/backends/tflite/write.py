"""Making TFLite files from ONNX graphs, as exports and for `backend="tflite"`."""

import re
from dataclasses import replace

from reidrt.arrays import Array
from reidrt.backends.interface import Converted, ExportJob, NotConvertibleError
from reidrt.backends.tflite.writer import lower
from reidrt.backends.tflite.writer.flatbuffer import SIGNATURE, SIGNATURE_INPUT
from reidrt.backends.tflite.writer.layers import scope
from reidrt.backends.tflite.writer.lowering import NHWC
from reidrt.child import call_in_child
from reidrt.libraries import LITERT_QUANTISER
from reidrt.onnx_graphs import Int8Plan, standard_graph, standard_network, with_batch
from reidrt.specs import METADATA_KEY, Network


def exported_content(job: ExportJob) -> bytes:
    metadata = {METADATA_KEY: job.metadata.to_json()}
    content = lower(job.model, job.images, job.name, half=job.fp16, metadata=metadata)
    return call_in_child(_quantise, content, job.int8) if job.int8 else content


def convert_to_tflite(network: Network, images: Array, *, dynamic: bool) -> Converted:
    if not network.gives_vectors:
        raise NotConvertibleError("only networks that give one vector are converted to TFLite")
    model = standard_graph(network)
    if dynamic:
        model, _ = with_batch(model, images, None, network)
    content = lower(model, images, network.name, half=False, metadata={})
    result = replace(standard_network(network, model, "nhwc"), format="tflite")
    return Converted(content, result, ("converted to TFLite",))


def _quantise(content: bytes, plan: Int8Plan) -> bytes:
    """Quantise the planned layers. The input and output stay float, since they are not among them."""
    tools = LITERT_QUANTISER.load()
    quantiser = tools.Quantizer(bytearray(content))
    pattern = "|".join(re.escape(scope(layer)) for layer in plan.layers)
    kinds = tools.qtyping.TFLOperationName
    for kind in (kinds.CONV_2D, kinds.DEPTHWISE_CONV_2D, kinds.FULLY_CONNECTED):
        quantiser.add_static_config(pattern, kind, activation_num_bits=8, weight_num_bits=8)
    ranges = None
    for part in plan.parts():
        batches = [{SIGNATURE_INPUT: images.transpose(NHWC).copy()} for images in part]
        ranges = quantiser.calibrate({SIGNATURE: batches}, ranges, num_threads=1)
    return bytes(quantiser.quantize(ranges, enable_progress_report=False).quantized_model)
