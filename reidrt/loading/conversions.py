"""An ONNX file in the form that a back end needs: converted once, checked, and then taken from the cache."""

from __future__ import annotations

import logging
import platform
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from reidrt.arrays import Rows
from reidrt.checkpoints import cache
from reidrt.errors import ParityError, as_model_error
from reidrt.images.encoder import encode
from reidrt.images.figures import drawn_crops, figures
from reidrt.images.preprocess import Preprocess
from reidrt.loading.options import Options
from reidrt.loading.sources import ModelFile, described
from reidrt.runtime.backends import BACKENDS, READERS
from reidrt.runtime.nvidia import toolkit
from reidrt.runtime.parity import compare
from reidrt.runtime.protocol import GPU_BATCH, LARGEST_BATCH, BatchRule, Network
from reidrt.runtime.rows import usable
from reidrt.runtime.scheduler import Scheduler

if TYPE_CHECKING:
    import onnx

_log = logging.getLogger(__name__)


class Conversion:
    """Each method returns the converted network. The slow imports are left until the cache has missed."""

    def __init__(self, file: ModelFile, network: Network, recipe: Preprocess, options: Options) -> None:
        self._name, self._network, self._recipe, self._options = file.name, network, recipe, options
        self._key = file.digests, network.size, network.output_index

    def to_tflite(self) -> Network:
        network = self._network
        dynamic = not network.batch.fixed and (self._options.max_batch or 1) > 1

        def convert() -> tuple[bytes, object]:
            from reidrt.convert.source import as_tflite

            _log.info("Converting %s to TFLite", self._name)
            with as_model_error(f"Cannot convert {self._name} to TFLite", "Use another backend."):
                return as_tflite(network, encode(figures(), self._recipe, network.size), dynamic=dynamic), {}

        path, _ = cache.converted(("tflite", *self._key, dynamic), ".tflite", convert)
        return self._settled(path, "tflite", network.precision)

    def to_half(self) -> Network:
        return self._for_gpu(("half",), "onnx", "fp16", lambda model: model.SerializeToString())

    def to_tensorrt(self) -> Network:
        options, stored = self._options, self._network.precision
        precision = "int8" if stored == "int8" else "fp16" if "fp16" in (stored, options.precision) else "fp32"
        largest = min(options.max_batch or GPU_BATCH, LARGEST_BATCH)
        trt, gpu = toolkit.usable(options.device, building=True)

        def build(model: onnx.ModelProto) -> bytes:
            from reidrt.convert.tensorrt import build_on

            return build_on(gpu.device, model, self._name, precision, largest)[0]

        key = "engine", toolkit.title(trt), gpu.name, platform.system(), platform.machine(), precision, largest
        return self._for_gpu(key, "tensorrt", precision, build)

    def _for_gpu(
        self, key: tuple[object, ...], file_format: str, precision: str, write: Callable[[onnx.ModelProto], bytes]
    ) -> Network:
        suffix = ".engine" if file_format == "tensorrt" else ".onnx"

        def convert() -> tuple[bytes, object]:
            from reidrt.convert.source import for_gpu

            images = encode(drawn_crops(), self._recipe, self._network.size)
            with as_model_error(f"Cannot convert {self._name}", "Try another backend or precision."):
                model, expected = for_gpu(self._network, images, half=precision == "fp16")
                content = write(model)
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, "trial" + suffix)
                    path.write_bytes(content)
                    rows = self._rows(self._settled(path, file_format, precision), READERS[file_format][0])
            sound = rows.shape == expected.shape and usable(rows)
            if faults := compare(rows, expected, precision).shortfalls if sound else ["its output is unusable"]:
                raise ParityError(
                    f"{self._name} gives other embeddings once converted for the GPU in {precision}: "
                    f"{'; '.join(faults)}. Use FP32, or another backend."
                )
            return content, {}

        path, _ = cache.converted((*key, *self._key, str(self._recipe)), suffix, convert)
        return self._settled(path, file_format, precision)

    def _settled(self, path: Path, file_format: str, precision: str) -> Network:
        return replace(described(self._name, path, file_format, self._options).settle(), precision=precision)

    def _rows(self, network: Network, backend_name: str) -> Rows:
        """At the smallest batch. The self-check goes on to hold larger ones against that."""
        backend, crops = BACKENDS[backend_name](network, self._options.wishes), drawn_crops()
        smallest = BatchRule(network.batch.minimum, network.batch.minimum)
        with closing(Scheduler(backend, network, self._recipe, smallest, 1)) as scheduler:
            return scheduler.run(crops.__getitem__, len(crops))
