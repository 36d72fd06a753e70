"""OpenVINO on the CPU or on an Intel GPU or NPU, for IR and ONNX files."""

from dataclasses import replace
from functools import partial
from typing import Any

from reidrt.arrays import Array
from reidrt.backends.interface import Backend, Device
from reidrt.backends.openvino.core import OPENVINO, read_model, shared_core
from reidrt.errors import BackendUnavailableError, warn
from reidrt.scheduling import GPU_BATCH, BackendOptions, Placement, Runner, RunnerRequest
from reidrt.specs import BatchRule, Network, Precision

_TYPE_NAMES: dict[Precision, str] = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


class OpenVINO(Backend):
    name = "openvino"
    reads = ("onnx", "openvino")
    devices = ("cpu", "intel-gpu", "npu")

    def version(self) -> str:
        return str(OPENVINO.load().__version__)

    def find_devices(self) -> list[Device]:
        found = [Device("cpu")]
        for device in self.devices[1:]:
            try:
                found.append(Device(device, shared_core().get_property(_find(device), "FULL_DEVICE_NAME")))
            except BackendUnavailableError as error:
                found.append(Device(device, obstacle=str(error)))
        return found

    def lower_precisions(self) -> list[Precision]:
        present = shared_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return [name for name in ("bf16", "fp16") if name.upper() in present]

    def place(self, network: Network, options: BackendOptions) -> Placement:
        precision = options.precision or "fp32"
        if options.device not in self.devices[1:]:
            if precision != "fp32" and precision not in self.lower_precisions():
                precision = "fp32"  # Some processors would emulate the type, which is slower and less exact.
            # Threads change the order of sums, and quantisers magnify that: one model moved by 5% on AVX-512.
            return Placement(network, options, precision=precision, splits_images=network.precision != "int8")
        _find(options.device)
        # An NPU takes static shapes only, and a GPU compiles kernels for each shape that it meets.
        if options.device == "intel-gpu":
            precision = "fp16" if precision == "fp16" else "fp32"
            return Placement(network, options, options.device, precision, GPU_BATCH, static_shapes=True)
        if precision != "fp16" and network.precision == "fp32":
            warn(f"An NPU has no FP32, so {network.name} runs in FP16. Pass precision='fp16' to accept that.")
        return Placement(network, options, options.device, "fp16", static_shapes=True)

    def runners(self, placement: Placement, request: RunnerRequest) -> list[Runner]:
        network = placement.network
        dequantises_weights = network.precision == "int8" and network.format == "onnx"
        if request.count > 1 and dequantises_weights:
            # Streams that share such weights race to compute them: one load in fifty gave cosine 0.8 for good.
            return [self.runners(placement, replace(request, count=1))[0] for _ in range(request.count)]
        model = _shaped(network, request.batch)
        # Left alone, it picks bf16 or f16 on processors that have them.
        config = {"INFERENCE_PRECISION_HINT": _TYPE_NAMES[placement.precision]}
        if not placement.accelerated:
            config["NUM_STREAMS"] = str(request.count)
            config["INFERENCE_NUM_THREADS"] = str(request.count * request.threads)
            config["ENABLE_CPU_PINNING"] = "NO"  # The cores are shared with the host's other networks.
            if dequantises_weights:
                # Without VNNI its integer kernels saturate on full 8-bit weights, and silently: one model fell to
                # cosine 0.75. An IR's quantiser allows for that. An ONNX file's need not have.
                config["LP_TRANSFORMS_MODE"] = "NO"
        device = _find(placement.device) if placement.accelerated else "CPU"
        compiled = shared_core().compile_model(model, device, config)
        if placement.device != "npu":  # A type that the device lacks is replaced without a word.
            used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
            if used not in ("f32", _TYPE_NAMES[placement.precision]):
                raise BackendUnavailableError(f"OpenVINO would compute {network.name} in {used}. Give it as precision.")
        return [partial(_run, compiled.create_infer_request(), network.output_indices) for _ in range(request.count)]


def _shaped(network: Network, batch: BatchRule) -> Any:
    """Read a model for a range of batch sizes, or for the least alone if its shapes do not work out at the largest.

    OpenVINO checks a Reshape only at a fixed size. With a range, a wrong one would write past its buffer.
    """
    ov = OPENVINO.load()
    model = read_model(network.path)
    largest = batch.maximum or batch.minimum
    if largest > batch.minimum:
        try:
            model.reshape(ov.PartialShape(network.input_shape(largest)))
        except RuntimeError:
            largest = batch.minimum
    sides = map(ov.Dimension, network.input_shape(1)[1:])
    model.reshape(ov.PartialShape([ov.Dimension(batch.minimum, largest), *sides]))
    return model


def _run(request: Any, indices: tuple[int, ...], images: Array) -> list[Array]:
    outputs = request.infer(images, share_inputs=True, share_outputs=True)
    return [outputs[index] for index in indices]


def _find(device: str) -> str:
    """Return OpenVINO's name for a device. It may list other makers' GPUs too, which it does not support."""
    core = shared_core()
    kind = device.removeprefix("intel-").upper()
    present = core.available_devices
    for name in present:
        if name.startswith(kind) and "intel" in core.get_property(name, "FULL_DEVICE_NAME").lower():
            return str(name)
    raise BackendUnavailableError(
        f"OpenVINO finds no Intel {kind}, only: {', '.join(present)}. Install its driver, or use device='cpu'."
    )
