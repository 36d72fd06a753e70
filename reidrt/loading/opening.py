"""Opening a described file in a back end, with no check yet of what it computes."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace

from reidrt.checkpoints import cache
from reidrt.errors import as_model_error
from reidrt.images.encoder import encode
from reidrt.images.figures import figures
from reidrt.images.preprocess import Preprocess
from reidrt.loading.options import Options
from reidrt.loading.recipe import Recipe, choose_recipe
from reidrt.loading.sources import ModelFile, described
from reidrt.runtime import backends
from reidrt.runtime.protocol import Backend, BatchRule, Network
from reidrt.runtime.scheduler import Scheduler

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opened:
    file: ModelFile
    network: Network
    recipe: Recipe
    backend_name: str
    backend: Backend

    def scheduler(self, largest: int, lanes: int = 1) -> Scheduler:
        batch = BatchRule(self.network.batch.minimum, largest)
        return Scheduler(self.backend, self.network, self.recipe.preprocess, batch, lanes)

    @property
    def precision(self) -> str:
        """What the runtime computes in. It is known once there has been a scheduler."""
        return "int8" if self.network.precision == "int8" else self.backend.precision

    @property
    def coarsest(self) -> str:
        """The precision that limits the results. An FP16 graph is rounded even where it is computed in FP32."""
        return self.network.precision if self.precision == "fp32" else self.precision


def open_file(file: ModelFile, options: Options) -> Opened:
    name = backends.choose(file.name, file.format, options.backend)
    network = file.settle(options.input_size, options.output)
    recipe = choose_recipe(file, options.preprocess)
    if name == "tflite" and file.format == "onnx":
        dynamic = not network.batch.fixed and (options.max_batch or 1) > 1
        network = _in_tflite(file, network, recipe.preprocess, dynamic=dynamic)
    with as_model_error(f"Cannot load {file.name}", "Try another backend, or export the model again."):
        return Opened(file, network, recipe, name, backends.BACKENDS[name](network, options.precision))


def _in_tflite(file: ModelFile, network: Network, recipe: Preprocess, *, dynamic: bool) -> Network:
    def convert() -> tuple[bytes, object]:
        from reidrt.convert.source import as_tflite

        _log.info("Converting %s to TFLite", file.name)
        with as_model_error(f"Cannot convert {file.name} to TFLite", "Use another backend."):
            return as_tflite(network, encode(figures(), recipe, network.size), dynamic=dynamic), {}

    path, _ = cache.converted(("tflite", file.digests, network.size, network.output_index, dynamic), ".tflite", convert)
    converted = described(file.name, path, "tflite").settle()
    return replace(converted, precision=network.precision)
