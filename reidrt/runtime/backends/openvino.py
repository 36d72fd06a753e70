"""OpenVINO on the CPU or on an Intel GPU or NPU, for IR and ONNX files."""

from __future__ import annotations

from functools import partial
from typing import Any

from reidrt.arrays import Array
from reidrt.errors import BackendUnavailableError, warn
from reidrt.runtime.formats.openvino import read_model, shared_core
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import GPU_BATCH, Backend, BatchRule, Network, Runner, Wishes

_TYPE_NAMES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}


def lower_precisions() -> list[str]:
    """The float types below FP32 that this processor has instructions for."""
    present = shared_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [name for name in ("bf16", "fp16") if name.upper() in present]


class OpenVINO(Backend):
    devices = ("cpu", "intel-gpu", "npu")
    best_batch = 1  # Static shapes run faster.

    def __init__(self, network: Network, wishes: Wishes) -> None:
        self._ov = library("openvino")
        self._network = network
        self._core = shared_core()
        self.version = self._ov.__version__
        self.precision = wishes.precision or "fp32"
        self._target = "CPU"
        if wishes.device in ("intel-gpu", "npu"):
            self._target = self._find(wishes.device)
            # An NPU takes static shapes only, and a GPU compiles kernels for each shape that it meets.
            self.device, self.steady = wishes.device, True
        if self.device == "intel-gpu":
            self.best_batch = GPU_BATCH
        elif self.device == "npu":
            if self.precision != "fp16" and network.precision == "fp32":
                warn(f"An NPU has no FP32, so {network.name} runs in FP16. Pass precision='fp16' to accept that.")
            self.precision = "fp16"

    def _find(self, device: str) -> str:
        """OpenVINO's name for the device. It may list other makers' GPUs too, which it does not support."""
        kind, present = device.removeprefix("intel-").upper(), self._core.available_devices
        for name in present:
            if name.startswith(kind) and "intel" in self._core.get_property(name, "FULL_DEVICE_NAME").lower():
                return str(name)
        raise BackendUnavailableError(
            f"OpenVINO finds no Intel {kind}, only: {', '.join(present)}. Install its driver, or use device='cpu'."
        )

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        model = read_model(self._network.path)
        size = self._ov.Dimension(batch.minimum, batch.maximum or -1)
        model.reshape(self._ov.PartialShape([size, *map(self._ov.Dimension, self._network.input_shape(1)[1:])]))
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
        if self._network.precision == "int8" and self._network.path.suffix.lower() != ".xml":
            # Without VNNI its integer kernels saturate on full 8-bit weights, and silently: one model fell to
            # cosine 0.75. An IR's quantiser allows for that. An ONNX file's need not have.
            config["LP_TRANSFORMS_MODE"] = "NO"
        return config

    def _run(self, request: Any, images: Array) -> Array:
        outputs = request.infer(images, share_inputs=True, share_outputs=True)
        result: Array = outputs[self._network.output_index]
        return result
