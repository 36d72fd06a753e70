"""Opening a described file in a back end, with no check yet of what it computes."""

from __future__ import annotations

from dataclasses import dataclass

from reidrt.errors import as_model_error
from reidrt.loading.conversions import Conversion
from reidrt.loading.options import Options
from reidrt.loading.recipe import Recipe, choose_recipe
from reidrt.loading.sources import ModelFile
from reidrt.runtime import backends
from reidrt.runtime.protocol import Backend, BatchRule, Network
from reidrt.runtime.scheduler import Scheduler


@dataclass(frozen=True)
class Opened:
    file: ModelFile
    options: Options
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
    name = backends.choose(file.name, file.format, options.backend, options.device)
    network = file.settle(options.input_size, options.output)
    recipe = choose_recipe(file, options.preprocess)

    def opened(network: Network) -> Opened:
        with as_model_error(f"Cannot load {file.name}", "Try another backend, or export the model again."):
            return Opened(file, options, network, recipe, name, backends.BACKENDS[name](network, options.wishes))

    conversion = Conversion(file, network, recipe.preprocess, options)
    if name not in backends.READERS[file.format]:
        return opened(conversion.to_tflite() if name == "tflite" else conversion.to_tensorrt())
    result = opened(network)
    on_cuda = name == "onnxruntime" and result.backend.accelerated  # There, only the graph decides the precision.
    if on_cuda and (options.precision, network.precision) == ("fp16", "fp32"):
        return opened(conversion.to_half())
    return result
