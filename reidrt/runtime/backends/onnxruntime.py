"""ONNX Runtime on the CPU."""

from __future__ import annotations

import platform

from reidrt.arrays import Array
from reidrt.runtime.libraries import library
from reidrt.runtime.protocol import BatchRule, Network, Runner

_FATAL_ONLY = 4  # Failures arrive as exceptions; ONNX Runtime would print them as well.


class OnnxRuntime:
    best_batch = 2  # Halves the cost of dispatching layers. Larger batches add memory and gain almost nothing.

    def __init__(self, network: Network, precision: str | None) -> None:
        self._ort = library("onnxruntime")
        self._network = network
        self.version: str = self._ort.__version__
        # It never lowers precision by itself, and widens an FP16 graph except on Arm, where it has FP16 kernels.
        on_arm = platform.machine().lower() in ("arm64", "aarch64")
        self.precision = "fp16" if network.precision == "fp16" and on_arm else "fp32"

    def runners(self, *, count: int, threads: int, batch: BatchRule) -> list[Runner]:
        options = self._ort.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        # Threads only pay off on a small network if they spin between its layers. They must not between calls.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without VNNI, its usual integer kernels saturate on full 8-bit weights.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = self._ort.InferenceSession(str(self._network.path), options, providers=["CPUExecutionProvider"])
        session.disable_fallback()
        quiet = self._ort.RunOptions()
        quiet.log_severity_level = _FATAL_ONLY
        source, outputs = self._network.input.name, [self._network.output.name]

        def run(images: Array) -> Array:
            result: Array = session.run(outputs, {source: images}, quiet)[0]
            return result

        return [run] * count  # A session allows concurrent calls, so the lanes share one copy of the weights.
