"""OpenVINO on the CPU or on an Intel GPU or NPU, for IR and ONNX files."""

from __future__ import annotations

from functools import partial
from typing import Any

from reidrt.arrays import Array
from reidrt.backends.interface import Backend, BackendOptions, Conversion, Converted, Device
from reidrt.backends.openvino.core import OPENVINO, read_model, shared_core
from reidrt.checks import MAX_EXACT_ERROR
from reidrt.errors import BackendUnavailableError, warn
from reidrt.network import BatchRule, Network, Precision
from reidrt.runtime import GPU_BATCH, Runner

_TYPE_NAMES: dict[Precision, str] = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


class OpenVINO(Backend):
    name = "openvino"
    reads = ("onnx", "openvino")
    devices = ("cpu", "intel-gpu", "npu")
    best_batch = 1  # Static shapes run faster.

    def __init__(self, network: Network, options: BackendOptions) -> None:
        super().__init__(network, options)
        self._ov = OPENVINO.load()
        self._core = shared_core()
        self.version = self._ov.__version__
        self.precision = options.precision or "fp32"
        self._target = "CPU"
        # Threads change the order of sums, and quantisers magnify that: one model's rows moved by 5% on AVX-512.
        self.splits_crops = network.precision != "int8"
        self._dequantises_weights = network.precision == "int8" and network.format == "onnx"
        if options.device in ("intel-gpu", "npu"):
            self._target = _find(options.device)
            # An NPU takes static shapes only, and a GPU compiles kernels for each shape that it meets.
            self.device = options.device
            self.static_shapes = True
        if self.device == "intel-gpu":
            self.best_batch = GPU_BATCH
        elif self.device == "npu":
            if self.precision != "fp16" and network.precision == "fp32":
                warn(f"An NPU has no FP32, so {network.name} runs in FP16. Pass precision='fp16' to accept that.")
            self.precision = "fp16"
        elif self.precision != "fp32" and self.precision not in self.lower_precisions():
            self.precision = "fp32"  # Some processors would emulate the type, which is slower and less exact.

    @classmethod
    def require(cls, device: str) -> None:
        OPENVINO.load()

    @classmethod
    def find_devices(cls) -> list[Device]:
        found = [Device("cpu")]
        for device in cls.devices[1:]:
            try:
                found.append(Device(device, shared_core().get_property(_find(device), "FULL_DEVICE_NAME")))
            except BackendUnavailableError as error:
                found.append(Device(device, obstacle=str(error)))
        return found

    @classmethod
    def lower_precisions(cls) -> list[Precision]:
        present = shared_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        return [name for name in ("bf16", "fp16") if name.upper() in present]

    def optimization(self) -> Conversion | None:
        def convert(network: Network, images: Array) -> Converted:
            from reidrt.backends.openvino.gates import merge_gates

            return merge_gates(network)

        network = self.network
        is_plain_graph = (network.format, network.layout, network.input.dtype) == ("onnx", "nchw", "float32")
        is_fp32_on_cpu = (self.device, self.precision, network.precision) == ("cpu", "fp32", "fp32")
        runs_single_crops = network.batch.minimum == 1 and self.options.max_batch in (None, 1)
        if network.is_large or not (is_plain_graph and is_fp32_on_cpu and runs_single_crops):
            return None
        return Conversion("with merged gates", (self.version,), ".onnx", convert, MAX_EXACT_ERROR)

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        if count > 1 and self._dequantises_weights:
            # Streams that share such weights race to compute them: one load in fifty gave cosine 0.8 for good.
            return [runner for _ in range(count) for runner in self.runners(count=1, threads=threads, batch=batch)]
        model = read_model(self.network.path)
        size = self._ov.Dimension(batch.minimum, batch.maximum or -1)
        model.reshape(self._ov.PartialShape([size, *map(self._ov.Dimension, self.network.input_shape(1)[1:])]))
        # Left alone, it picks bf16 or f16 on processors that have them.
        config = {"INFERENCE_PRECISION_HINT": _TYPE_NAMES[self.precision]}
        if not self.accelerated:
            config |= self._cpu_settings(count, threads)
        compiled = self._core.compile_model(model, self._target, config)
        if self.device != "npu":  # A type that the processor lacks is replaced without a word.
            used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
            self.precision = next(ours for ours, theirs in _TYPE_NAMES.items() if theirs == used)
        return [partial(self._run, compiled.create_infer_request()) for _ in range(count)]

    def _cpu_settings(self, count: int, threads: int) -> dict[str, str]:
        config = {
            "NUM_STREAMS": str(count),
            "INFERENCE_NUM_THREADS": str(count * threads),
            "ENABLE_CPU_PINNING": "NO",  # The cores are shared with the host's detector.
        }
        if self._dequantises_weights:
            # Without VNNI its integer kernels saturate on full 8-bit weights, and silently: one model fell to
            # cosine 0.75. An IR's quantiser allows for that. An ONNX file's need not have.
            config["LP_TRANSFORMS_MODE"] = "NO"
        return config

    def _run(self, request: Any, images: Array) -> Array:
        outputs = request.infer(images, share_inputs=True, share_outputs=True)
        result: Array = outputs[self.network.output_index]
        return result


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
