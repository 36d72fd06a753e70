"""From an open checkpoint to an ONNX graph, with its preprocessing and all that had to be assumed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Array
from reidrt.checkpoints.contents import WeightSet
from reidrt.checkpoints.reader import Checkpoint, item_bytes
from reidrt.checkpoints.recognition import Fit, best_fits, has_landmark
from reidrt.checkpoints.unpickle import Tensor
from reidrt.errors import InputError, ModelError, listing
from reidrt.images import PRESETS
from reidrt.specs import Evidence, boxmot_record

_MAX_WEIGHT_SETS = 8


class Built(NamedTuple):
    """A serialised graph."""

    content: bytearray
    architecture: str
    input_size: tuple[int, int]
    width: int
    evidence: Evidence | None  # The preprocessing that the file or its family states.
    # What the file cannot tell and the user did not say, each with the argument that settles it.
    assumptions: list[str]
    # `unused_bytes` and `tensor_bytes`: the size of the tensors that were left out, and of all in their set.
    unused_bytes: int
    tensor_bytes: int
    # `size_question` and `scaling_question`: those of its Architecture that the user must still answer.
    size_question: str | None
    scaling_question: str | None


def build(checkpoint: Checkpoint, architecture: str | None, size: tuple[int, int] | None) -> Built:
    """Build the one architecture that uses every tensor, or name the tensors that do not fit the nearest.

    `architecture` may end in @ and the place of the weights, for a file that holds several sets.
    """
    wanted, _, place = (architecture or "").partition("@")
    recorded = boxmot_record(checkpoint.settings, checkpoint.name)
    fits = _fits_by_place(checkpoint, wanted or None, size or recorded.input_size)
    if place and place not in fits:
        raise InputError(f"{checkpoint.name} has no weights under '{place}'. After the @, put one of: {listing(fits)}.")
    taken = place or next(iter(fits))
    fit, tensors = fits[taken]
    if fit.faults:
        shapes = {key: tensor.shape for key, tensor in tensors.items()}
        raise ModelError(fit.explained(checkpoint.name, shapes, was_named=bool(wanted)))
    if fit.graph.size_fault:
        raise InputError(f"Cannot build {checkpoint.name}: {fit.graph.size_fault}")
    weights = _CheckedWeights(checkpoint, tensors, fit.prefix)
    assumptions = [] if wanted else _assumed_choices(fit)
    if fit.architecture.size_is_a_guess and not (size or recorded.input_size):
        height, width = fit.graph.input.size
        assumptions.append(f"an input of {height} x {width} (confirm or change it with input_size=({height}, {width}))")
    if len(fits) > 1 and not place:
        others = [name for name in fits if name != taken]
        assumptions.append(
            f"that the weights under '{taken}' are meant, and not those under {listing(map(repr, others))} "
            f"(confirm it with architecture='{wanted}@{taken}', or pass '{wanted}@{others[0]}')"
        )
    content = fit.graph.to_onnx(fit.architecture.name, fit.output, weights)
    sizes = {key.removeprefix(fit.prefix): _size_bytes(tensor) for key, tensor in tensors.items()}
    return Built(
        content,
        fit.name,
        fit.graph.input.size,
        fit.output.channels,
        recorded.applied_to(_family_evidence(fit, weights)),
        assumptions,
        unused_bytes=sum(count for key, count in sizes.items() if key not in fit.graph.expected),
        tensor_bytes=sum(sizes.values()),
        size_question=None if size or recorded.input_size else fit.architecture.size_question,
        scaling_question=fit.architecture.scaling_question,
    )


def _fits_by_place(
    checkpoint: Checkpoint, wanted: str | None, size: tuple[int, int] | None
) -> dict[str, tuple[Fit, WeightSet]]:
    """Fit each set of weights that looks like a known network, the likeliest first. Failing that, the largest."""
    sets = checkpoint.weight_sets
    shapes = {place: {key: tensor.shape for key, tensor in tensors.items()} for place, tensors in sets.items()}
    places = [place for place in sets if has_landmark(shapes[place])][:_MAX_WEIGHT_SETS]
    fits = {}
    for place in places or [max(sets, key=lambda place: len(sets[place]))]:
        twins = best_fits(shapes[place], wanted, size)
        for fit in twins:
            parts = [place, fit.prefix.rstrip(".") if len(twins) > 1 else ""]
            fits["/".join(filter(None, parts)) or "top"] = fit, sets[place]
    return {place: found for place, found in fits.items() if found[0].is_near} or fits


def _assumed_choices(fit: Fit) -> list[str]:
    name = fit.architecture.name
    return [
        f"{choice.assumption} (confirm it with architecture='{name}', or pass '{name}_{choice.other}')"
        for choice in fit.architecture.choices
        if choice.assumption
    ]


def _family_evidence(fit: Fit, weights: Mapping[str, Array]) -> Evidence:
    family = fit.family
    if family.pixel_tensors and all(key in weights for key in family.pixel_tensors):
        # Rounding gives back the decimals that were written, which float32 has blurred.
        mean, std = (weights[key].astype(float).ravel().round(4).tolist() for key in family.pixel_tensors)
        preprocessing = replace(family.preprocess or PRESETS["torchreid"], mean=mean, std=std)
        return Evidence(preprocessing, f"it is a {family.title} checkpoint, which stores its mean and deviation")
    if family.preprocess:
        return Evidence(family.preprocess, f"it is what {family.title}'s authors test with")
    why = f"it is a {family.title} checkpoint, and those are trained that way"
    return Evidence(PRESETS["torchreid"], why, "default")


def _size_bytes(tensor: Tensor | Array) -> int:
    return math.prod(tensor.shape) * item_bytes(tensor.storage.dtype) if isinstance(tensor, Tensor) else tensor.nbytes


class _CheckedWeights(Mapping[str, Array]):
    """The tensors under one prefix. Each is read when it is asked for, and refused if it cannot be a weight."""

    def __init__(self, checkpoint: Checkpoint, tensors: WeightSet, prefix: str) -> None:
        self._checkpoint = checkpoint
        self._tensors = {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}

    def __getitem__(self, key: str) -> Array:
        values = self._checkpoint.values(key, self._tensors[key])
        if values.dtype.kind != "f" or not np.isfinite(values).all() or (key.endswith("_var") and values.min() < 0):
            raise ModelError(
                f"Tensor '{key}' of {self._checkpoint.name} holds non-finite, integer or impossible values. "
                "The training diverged or the file is damaged: use another checkpoint."
            )
        return values

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
