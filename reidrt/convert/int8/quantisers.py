"""Each format's own quantiser, told to take the planned layers and no others."""

from __future__ import annotations

import io
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import onnx

from reidrt.arrays import Array
from reidrt.convert import graphs
from reidrt.convert.int8.plan import Plan
from reidrt.convert.tflite.flatbuffer import SIGNATURE, SIGNATURE_INPUT
from reidrt.convert.tflite.layers import scope
from reidrt.convert.tflite.lowering import NHWC
from reidrt.runtime.libraries import library


def require_quantiser(file_format: str) -> None:
    """Fail now rather than after the calibration."""
    with _hushed():
        library(f"{'onnx' if file_format == 'tensorrt' else file_format}-quantiser")


@contextmanager
def _hushed() -> Iterator[None]:
    """The quantisers print tables and progress bars, and log through calls that would configure the root logger."""
    root, placeholder = logging.getLogger(), logging.NullHandler()
    root.addHandler(placeholder)
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        root.removeHandler(placeholder)


def quantise_onnx(model: onnx.ModelProto, plan: Plan) -> onnx.ModelProto:
    """Symmetric Q/DQ pairs with float biases. TensorRT does not parse the default form."""
    tools, source, batches = library("onnx-quantiser"), model.graph.input[0].name, iter(plan)

    class Reader:
        def get_next(self) -> dict[str, Array] | None:
            return next(({source: images} for images in batches), None)

    with tempfile.TemporaryDirectory() as folder, _hushed():
        before, after = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        before.write_bytes(model.SerializeToString())
        tools.quantize_static(
            before,
            after,
            Reader(),
            quant_format=tools.QuantFormat.QDQ,
            op_types_to_quantize=["Conv"],
            nodes_to_quantize=list(plan.layers),
            per_channel=True,
            reduce_range=True,  # Sums of full 8-bit products saturate in the integer kernels of CPUs without VNNI.
            activation_type=tools.QuantType.QInt8,
            weight_type=tools.QuantType.QInt8,
            extra_options={
                "ActivationSymmetric": True,
                "QuantizeBias": False,
                "OpTypesToExcludeOutputQuantization": ["Conv"],
            },
        )
        result = graphs.load(after)
    graphs.assign(result.opset_import, model.opset_import)  # It adds domains that no node uses.
    return result


def quantise_openvino(model: Any, plan: Plan) -> Any:
    """`model` is an `openvino.Model` read from ONNX, whose layers keep their nodes' names."""
    wanted = {*plan.layers, *(f"{layer}/WithoutBiases" for layer in plan.layers)}
    passive = ("Parameter", "Constant", "Result")
    names = [op.get_friendly_name() for op in model.get_ops() if op.get_type_name() not in passive]
    with _hushed():
        nncf = library("openvino-quantiser")
        logging.getLogger("nncf").setLevel(logging.ERROR)
        return nncf.quantize(
            model,
            nncf.Dataset(plan),
            subset_size=len(plan),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.IgnoredScope(names=[name for name in names if name not in wanted], validate=False),
        )


def quantise_tflite(content: bytes, plan: Plan) -> bytes:
    """The input and output stay float, since only the planned layers are named."""
    with _hushed():
        tools = library("tflite-quantiser")
        quantiser = tools.Quantizer(bytearray(content))
        pattern = "|".join(re.escape(scope(layer)) for layer in plan.layers)
        for kind in (tools.qtyping.TFLOperationName.CONV_2D, tools.qtyping.TFLOperationName.DEPTHWISE_CONV_2D):
            quantiser.add_static_config(pattern, kind, activation_num_bits=8, weight_num_bits=8)
        ranges = None
        for part in plan.parts():
            batches = [{SIGNATURE_INPUT: images.transpose(NHWC).copy()} for images in part]
            with redirect_stderr(io.StringIO()):  # Its bars cannot be switched off. Our own progress is outside this.
                ranges = quantiser.calibrate({SIGNATURE: batches}, ranges, num_threads=1)
        with redirect_stderr(io.StringIO()):
            return bytes(quantiser.quantize(ranges, enable_progress_report=False).quantized_model)
