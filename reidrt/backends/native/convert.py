"""From an ONNX file to a plan's file."""

from dataclasses import replace

from reidrt.backends.interface import Converted, NotConvertibleError
from reidrt.backends.native.build import InstructionSet
from reidrt.backends.native.lowering import lower
from reidrt.backends.native.planner import make_plan
from reidrt.onnx_graphs import load_onnx, with_only_outputs
from reidrt.specs import BatchRule, Network, TensorSpec


def convert_to_plan(network: Network, instruction_set: InstructionSet, *, int16: bool) -> Converted:
    if network.precision == "int8":
        raise NotConvertibleError("it is quantised, and the kernels compute in FP32")
    model = load_onnx(network.path)
    if len(model.graph.output) > len(network.outputs):
        model = with_only_outputs(model, model.graph.output[network.output_indices[0]])
    layers = lower(model, network, instruction_set.lanes)
    shapes = [(len(layers.features),)] if network.gives_vectors else [layer.output.shape for layer in layers.results]
    outputs = [
        TensorSpec(port.name, (None, *shape), "float32") for port, shape in zip(network.outputs, shapes, strict=True)
    ]
    planned = replace(
        network,
        format="plan",
        input=TensorSpec(network.input.name, (None, *network.size, 3), "uint8"),
        outputs=tuple(outputs),
        output_indices=tuple(range(len(outputs))),
        layout="nhwc",
        batch=BatchRule(),
        precision="int16" if int16 else network.precision,
    )
    content = make_plan(layers, instruction_set.lanes, int16=int16).to_bytes()
    return Converted(content, planned, (f"fused into {instruction_set.name} kernels",))
