"""Checking the labels, cameras and times that a gallery is given."""

import math
import numbers
from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

import numpy as np

from reidrt.arrays import Array, Mask
from reidrt.errors import InputError
from reidrt.retrieval.gallery.store import TAGS

Label: TypeAlias = str | int


def tags_of(labels: Any, camera: Any, time: Any, mask: Mask) -> Array:
    """Return the valid rows' tags. What is given for an invalid row is not looked at."""
    count = int(np.count_nonzero(mask))

    def each(name: str, values: Any) -> list[Any]:
        if is_single(values):
            return [values] * count
        if isinstance(values, (Set, Mapping)) or len(values := list(values)) != len(mask):
            raise InputError(f"There are {len(mask)} embeddings, so {name} must be one value or a list of {len(mask)}.")
        return [value for value, is_valid in zip(values, mask, strict=True) if is_valid]

    tags = np.empty(count, TAGS)
    tags["label"] = [as_label("A label", label) for label in each("labels", labels)]
    tags["camera"] = [None if name is None else as_label("A camera", name) for name in each("camera", camera)]
    if time is not None:
        tags["time"] = [as_number("time", moment) for moment in each("time", time)]
    return tags


def label_set(what: str, values: Any) -> set[Label]:
    """Take one label or several. None, which `identify` gives an invalid row, stands for nobody."""
    return {as_label(what, value) for value in ([values] if is_single(values) else values) if value is not None}


def is_among(values: Array, labels: set[Label]) -> Mask:
    return np.fromiter(map(labels.__contains__, values.tolist()), bool, len(values))


def is_single(value: object) -> bool:
    return isinstance(value, (str, bytes)) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def as_label(what: str, value: object) -> Label:
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, where str() would give the name of an Enum's member.
    if isinstance(value, (int, np.integer)) and not isinstance(value, bool):
        return int(value)
    raise InputError(f"{what} must be text or a whole number, got {value!r}. Convert it with str() or int().")


def as_number(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    return float(value)
