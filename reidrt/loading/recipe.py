"""Choosing a model's preprocessing."""

from __future__ import annotations

from typing import NamedTuple

from reidrt.errors import warn
from reidrt.images import PRESETS, Preprocess, as_preprocess
from reidrt.loading.sources import ModelFile

# A recipe does not suit a quantised input that clips half of its values, or of whose range it uses an eighth.
_MIN_COVERED = 1 / 2
_MIN_USED = 1 / 8


class Recipe(NamedTuple):
    preprocess: Preprocess
    source: str
    reason: str


def choose_recipe(file: ModelFile, argument: str | Preprocess | None) -> Recipe:
    """Take the argument, else the stored recipe, else what the graph points to, else torchreid's."""
    description = file.description
    found = file.description.evidence
    if argument is not None:
        recipe = Recipe(as_preprocess(argument), "argument", "it was passed as `preprocess`")
    elif file.metadata:
        recipe = Recipe(file.metadata.preprocess, "metadata", "`export` stored it in the file")
    elif found:
        recipe = Recipe(found.recipe, "file", found.reason)
    else:
        recipe = Recipe(PRESETS["torchreid"], "default", "nothing in the file points to another")
        if description.lost_metadata:
            warn(
                f"{file.name} was exported with its preprocessing in {description.lost_metadata}, which is missing, "
                "so 'torchreid' is assumed. Put that file beside it, or set `preprocess`."
            )
    if description.input_range:
        low, high = description.input_range
        fed_low, fed_high = _value_range(recipe.preprocess)
        covered = (min(high, fed_high) - max(low, fed_low)) / (fed_high - fed_low)
        if covered < _MIN_COVERED or fed_high - fed_low < _MIN_USED * (high - low):
            warn(
                f"The input of {file.name} is quantised for {low:.3g}..{high:.3g}, but the preprocessing "
                f"'{recipe.preprocess}' gives {fed_low:.3g}..{fed_high:.3g}. Set `preprocess` to the model's own."
            )
    return recipe


def _value_range(recipe: Preprocess) -> tuple[float, float]:
    ends = [(pixel - mean) / std for pixel in (0, 255) for mean, std in zip(recipe.mean, recipe.std, strict=True)]
    return min(ends), max(ends)
