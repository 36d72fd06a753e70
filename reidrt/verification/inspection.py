"""What is in a model file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from reidrt.errors import ModelError, as_model_error
from reidrt.images.encoder import encode
from reidrt.images.figures import figures
from reidrt.images.preprocess import Preprocess
from reidrt.loading.options import Options
from reidrt.loading.recipe import choose_recipe
from reidrt.loading.sources import resolve
from reidrt.runtime.protocol import Port
from reidrt.verification.census import take_census


@dataclass(frozen=True)
class Inspection:
    """The fields from `input_size` on need a network that reidrt can run. If it cannot, `obstacle` says why."""

    model: str
    format: str
    architecture: str | None
    precision: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    batch: str
    preprocess: Preprocess
    preprocess_source: str
    preprocess_reason: str
    input_size: tuple[int, int] | None = None
    parameters: int | None = None
    multiply_adds: int | None = None
    operators: dict[str, int] = field(default_factory=dict)
    hazards: list[str] = field(default_factory=list)
    obstacle: str | None = None


def inspect_model(source: str, **settings: Any) -> Inspection:
    options = Options(**settings)
    file = resolve(source, options)
    description = file.description
    recipe = choose_recipe(file, options.preprocess)
    found = Inspection(
        file.name,
        file.format if file.origin == file.path else "checkpoint",
        file.architecture,
        description.precision,
        description.inputs,
        description.outputs,
        str(description.batch),
        *recipe,
    )
    try:
        # Listing the outputs is how a user learns which to choose, so having several is no error here.
        network = file.settle(options.input_size, options.output or 0)
        if file.format == "tensorrt":  # A plan does not show its layers.
            return replace(found, input_size=network.size)
        with as_model_error(f"Cannot follow the graph of {file.name}", "Check `input_size`."):
            census = take_census(file.format, network, encode(figures(), recipe.preprocess, network.size))
    except ModelError as error:
        return replace(found, obstacle=str(error))
    return replace(found, input_size=network.size, **census._asdict())
