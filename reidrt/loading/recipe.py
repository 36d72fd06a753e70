"""Choosing a model's preprocessing, and keeping what is known apart from what is assumed."""

from __future__ import annotations

from typing import NamedTuple

from reidrt.errors import warn
from reidrt.images import PRESETS, Adjustment, Preprocess, as_preprocess
from reidrt.loading.sources import ModelFile

# A recipe does not suit a quantised input that clips half of its values, or of whose range it uses an eighth.
_MIN_COVERED = 1 / 2
_MIN_USED = 1 / 8

_HOW_TO_SETTLE = (
    "Settle it with `preprocess` (--preprocess, or --mean, --std and --color), or measure it on your own footage with "
    "`reidrt calibrate --find-preprocess`."
)


class Recipe(NamedTuple):
    preprocess: Preprocess
    source: str
    reason: str
    assumed: bool = False


def choose_recipe(file: ModelFile, argument: str | Preprocess | Adjustment | None) -> Recipe:
    """Take the argument, or else the file's own recipe. Warn if that is only assumed, or does not suit the input."""
    recipe = own_recipe(file)
    if isinstance(argument, Adjustment):
        assumed = recipe.assumed and not argument.sets_scaling
        why = recipe.reason if assumed else "it was set by flags"
        recipe = Recipe(argument.applied_to(recipe.preprocess), "argument", why, assumed)
    elif argument is not None:
        recipe = Recipe(as_preprocess(argument), "argument", "it was passed as `preprocess`")
    elif file.metadata and file.metadata.assumed is None:
        _check_old_export(file, recipe.preprocess)
    if not _warn_if_out_of_range(file, recipe.preprocess) and recipe.assumed:
        warn(f"The preprocessing of {file.name} is unknown: {recipe.reason}. {_HOW_TO_SETTLE}")
    return recipe


def own_recipe(file: ModelFile) -> Recipe:
    """Take the stored recipe, else what the file points to, else torchreid's."""
    description = file.description
    if file.metadata and file.metadata.assumed:
        stored = file.metadata.preprocess
        return Recipe(stored, "metadata", f"'{stored}' was assumed when it was exported", assumed=True)
    if file.metadata:
        return Recipe(file.metadata.preprocess, "metadata", "`export` stored it in the file")
    if found := description.evidence:
        return Recipe(found.recipe, found.source, found.reason)
    if description.lost_metadata:
        cause = f"it was exported with its preprocessing in {description.lost_metadata}, which is missing"
    elif description.has_unexplained_front:
        cause = "the graph changes its input in a way that points to no usual recipe"
    else:
        cause = "nothing in the file points to a recipe"
    return Recipe(PRESETS["torchreid"], "default", f"{cause}, so 'torchreid' is assumed", assumed=True)


def _check_old_export(file: ModelFile, stored: Preprocess) -> None:
    """Warn of an export that does not say whether its recipe was assumed, and whose graph says that it is wrong."""
    found = file.description.evidence
    if found and stored == PRESETS["torchreid"] and not stored.scales_like(found.recipe):
        warn(f"{file.name} stores the preprocessing 'torchreid', but {found.reason}. {_HOW_TO_SETTLE}")


def _warn_if_out_of_range(file: ModelFile, recipe: Preprocess) -> bool:
    if not file.description.input_range:
        return False
    low, high = file.description.input_range
    ends = [(pixel - mean) / std for pixel in (0, 255) for mean, std in zip(recipe.mean, recipe.std, strict=True)]
    fed_low = min(ends)
    fed_high = max(ends)
    covered = (min(high, fed_high) - max(low, fed_low)) / (fed_high - fed_low)
    if covered >= _MIN_COVERED and fed_high - fed_low >= _MIN_USED * (high - low):
        return False
    warn(
        f"The input of {file.name} is quantised for {low:.3g}..{high:.3g}, but the preprocessing "
        f"'{recipe}' gives {fed_low:.3g}..{fed_high:.3g}. Set `preprocess` to the model's own."
    )
    return True
