"""What is in a model file."""

from dataclasses import dataclass, field, replace
from typing import Any

from reidrt.errors import ModelError, as_model_error
from reidrt.images import Preprocess, first_views, preprocess_batch
from reidrt.loading import FileKind, Options, describe, locate
from reidrt.loading.reid import REID, choose_preprocessing
from reidrt.specs import Precision, TensorSpec


@dataclass(frozen=True)
class Inspection:
    """The fields from `input_size` on need a network that reidrt can run. If it cannot, `obstacle` says why."""

    model: str
    format: FileKind
    architecture: str | None
    precision: Precision
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    batch: str
    preprocess: Preprocess
    preprocess_source: str
    preprocess_reason: str
    preprocess_assumed: bool
    input_size: tuple[int, int] | None = None
    parameters: int | None = None
    multiply_adds: int | None = None
    operators: dict[str, int] = field(default_factory=dict)
    hazards: list[str] = field(default_factory=list)
    obstacle: str | None = None
    assumptions: tuple[str, ...] = ()


def inspect_model(source: str, **settings: Any) -> Inspection:
    """Describe a model. It runs only to test a scaling that would be assumed."""
    options = Options(**settings)
    file = describe(locate(source), options)
    description = file.description
    network = None
    obstacle = None
    try:
        # Listing the outputs is how a user learns which to choose, so having several is no error here.
        output = options.output or (0 if len(description.outputs) > 1 else None)
        network = REID.network(file, replace(options, output=output))
    except ModelError as error:
        obstacle = str(error)
    preprocessing = choose_preprocessing(file, options, REID, network)
    found = Inspection(
        file.name,
        file.kind,
        file.architecture,
        file.stored_precision or description.precision,
        description.inputs,
        description.outputs,
        str(description.batch),
        preprocessing.preprocess,
        preprocessing.source,
        preprocessing.reason,
        preprocessing.assumed,
        assumptions=file.assumptions,
    )
    if network is None:
        return replace(found, obstacle=obstacle)
    try:
        with as_model_error(f"Cannot follow the graph of {file.name}", "Check `input_size`."):
            images = preprocess_batch(first_views(), preprocessing.preprocess, network.size)
            stats = file.format.statistics(network, images)
    except ModelError as error:
        return replace(found, obstacle=str(error))
    return replace(found, input_size=network.size, **(stats._asdict() if stats else {}))
