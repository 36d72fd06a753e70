"""`reidrt.verify`: is a model right, alone or against another."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from reidrt.errors import InputError, as_model_error
from reidrt.images.crops import Crop
from reidrt.images.figures import drawn_crops
from reidrt.images.folders import sample_crops
from reidrt.loading.opening import Opened, open_file
from reidrt.loading.options import Options
from reidrt.loading.sources import locate, resolve
from reidrt.model import ReIDModel, origin_of
from reidrt.runtime.parity import Parity, coarser, compare
from reidrt.verification.diagnosis import likely_cause
from reidrt.verification.subject import Findings, baseline, examine

Model: TypeAlias = str | os.PathLike[str] | ReIDModel

_MOST_IMAGES = 64


@dataclass(frozen=True)
class VerifyReport:
    """What `verify` found.

    Attributes:
        ok: No problem was found.
        problems: Each problem in words.
        batch_sizes: The batch sizes that were tried.
        likeness: The mean cosine between unlike drawn figures. Near 1, the model sees everyone alike.
        parity: How the rows compare with the other model's, where they can be compared.
        cause: The likely cause of a disagreement.
        differences: For two ONNX graphs, how inputs, outputs and operators differ.
        first_divergence: For two ONNX graphs that disagree, the first tensor at which their values part.
    """

    ok: bool
    problems: tuple[str, ...]
    model: str
    against: str | None
    backend: str
    preprocess: str
    crops: int
    batch_sizes: tuple[int, ...]
    likeness: float | None
    parity: Parity | None = None
    cause: str | None = None
    differences: tuple[str, ...] = ()
    first_divergence: str | None = None


def verify(model: Model, *, against: Model | None = None, images: Any = None, **options: Any) -> VerifyReport:
    """Check for unusable output, collapse and batch dependence, and for disagreement with `against`.

    >>> verify("osnet.tflite", against="osnet.pt", images="crops/").ok
    True

    Args:
        model, against: Anything that ReIDModel loads, or a ReIDModel, whose source and options are then used.
        images: A folder of crops, or crops as `embed` takes them. Up to 64 are used. Default: drawn figures.
        options: ReIDModel's keyword arguments for `model`. To set options of `against`, pass a ReIDModel.
    """
    crops = drawn_crops() if images is None else sample_crops(images, _MOST_IMAGES)
    if len(crops) < 2:
        raise InputError(f"Verifying takes at least 2 different images, and there are {len(crops)}. Add more crops.")
    opened = _open(model, options)
    found, name = examine(opened, crops), opened.file.name
    problems = [f"{name} is faulty: {found.fault}."] if found.fault else []
    if found.collapsed:
        problems.append(
            f"{name} sees everyone alike (mean cosine {found.likeness:.4f} between unlike figures). The usual causes "
            "are wrong preprocessing, untrained weights and failed quantisation."
        )
    reference = None
    compared: dict[str, Any] = {}
    if against is not None:
        reference = _open(against, _lent(opened, against))
        disagreement, compared = _compare(opened, reference, crops, found)
        problems += disagreement
    return VerifyReport(
        ok=not problems,
        problems=tuple(problems),
        model=name,
        against=reference.file.name if reference else None,
        backend=opened.backend_name,
        preprocess=str(opened.recipe.preprocess),
        crops=len(crops),
        batch_sizes=found.batch_sizes,
        likeness=None if math.isnan(found.likeness) else found.likeness,
        **compared,
    )


def _open(model: Model, options: dict[str, Any]) -> Opened:
    source, own = origin_of(model) if isinstance(model, ReIDModel) else (model, Options())
    settings = replace(own, **options)
    if settings.backend == "tflite":  # Its conversion would otherwise be fixed at batch 1.
        settings = replace(settings, max_batch=2)
    return open_file(resolve(source, settings), settings)


def _lent(model: Opened, reference: Model) -> dict[str, Any]:
    """A reference runs on the CPU if it can. A checkpoint holds no input size, so it takes the model's."""
    if isinstance(reference, ReIDModel):
        return {}
    file_format = locate(reference)[1]
    size = model.network.size if file_format == "checkpoint" else None
    return {"device": "auto" if file_format == "tensorrt" else "cpu", "input_size": size}


def _compare(model: Opened, reference: Opened, crops: list[Crop], found: Findings) -> tuple[list[str], dict[str, Any]]:
    """The problems, and the report's fields that a comparison fills."""
    expected, names = baseline(reference, crops), f"{model.file.name} and {reference.file.name}"
    if expected.fault:
        return [f"{reference.file.name} is no reference: {expected.fault}."], {}
    precision = coarser(model.coarsest, reference.coarsest)
    fields: dict[str, Any] = {}
    if math.isnan(found.likeness):
        shortfalls: tuple[str, ...] = ("only the second gives usable output",)
    elif found.rows.shape != expected.rows.shape:
        shortfalls = (f"their rows hold {found.rows.shape[1]} and {expected.rows.shape[1]} values",)
    else:
        fields["parity"] = compare(found.rows, expected.rows, precision)
        shortfalls = fields["parity"].shortfalls
    if model.file.format == reference.file.format == "onnx":
        from reidrt.verification.divergence import GraphPair  # It imports onnx.

        with as_model_error(f"Cannot compare the graphs of {names}", "Verify each of them alone."):
            pair = GraphPair(model, reference)
            fields["differences"] = pair.differences()
            fields["first_divergence"] = pair.first_divergence(crops[0], precision) if shortfalls else None
    if not shortfalls:
        return [], fields
    fields["cause"] = likely_cause(model, reference, crops, found.rows, expected.rows, precision)
    return [f"{names} disagree: {'; '.join(shortfalls)}. Likely cause: {fields['cause']}."], fields
