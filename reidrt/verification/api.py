"""`reidrt.verify`: is a model right, alone or against another."""

import math
import os
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from reidrt.datasets import sample_crops
from reidrt.errors import InputError, as_model_error, check_choice
from reidrt.images import Crop, drawn_crops
from reidrt.loading import LoadedNetwork, Options, describe, first_that_works, locate, prepare, start
from reidrt.loading.reid import REID, open_network
from reidrt.model import ReIDModel
from reidrt.parity import Parity, coarser, compare, embed_one_by_one
from reidrt.scheduling import Scheduler
from reidrt.verification.diagnosis import likely_cause
from reidrt.verification.subject import CheckResult, baseline, with_batches

Model: TypeAlias = str | os.PathLike[str] | ReIDModel

_MAX_IMAGES = 64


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
        optimizations: What was done to the file to give the form that serves, and that was checked.
        preprocess_assumed: Whether nothing confirms the preprocessing. No check of one model can show it right.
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
    optimizations: tuple[str, ...] = ()
    preprocess_assumed: bool = False


def verify(model: Model, *, against: Model | None = None, images: Any = None, **options: Any) -> VerifyReport:
    """Check for unusable output, collapse and batch dependence, and for disagreement with `against`.

    >>> verify("osnet.tflite", against="osnet.pt", images="crops/").ok
    True

    Args:
        model, against: Anything that ReIDModel loads, or a ReIDModel, whose running form is then checked.
        images: A folder of crops, or crops as `embed` takes them. Up to 64 are used. Default: drawn figures.
        options: ReIDModel's keyword arguments for `model`. To set options of `against`, pass a ReIDModel.
    """
    crops = drawn_crops() if images is None else sample_crops(images, _MAX_IMAGES)
    if len(crops) < 2:
        raise InputError(f"Verifying takes at least 2 different images, and there are {len(crops)}. Add more crops.")
    opened, found, optimizations = _examine(model, options, crops)
    found = with_batches(found, _batched(opened), crops)
    name = opened.file.name
    problems = [f"{name} is faulty: {found.fault}."] if found.fault else []
    if found.collapsed:
        problems.append(
            f"{name} sees everyone alike (mean cosine {found.likeness:.4f} between unlike figures). The usual causes "
            "are wrong preprocessing, untrained weights and failed quantisation."
        )
    reference = None
    compared: dict[str, Any] = {}
    if against is not None:
        reference, expected, _ = _examine(against, _lent(opened, against), crops)
        disagreement, compared = _compare(opened, reference, crops, found, expected)
        problems += disagreement
    return VerifyReport(
        ok=not problems,
        problems=tuple(problems),
        model=name,
        against=reference.file.name if reference else None,
        backend=opened.backend.name,
        preprocess=str(opened.preprocessing.preprocess),
        crops=len(crops),
        batch_sizes=found.batch_sizes,
        likeness=None if math.isnan(found.likeness) else found.likeness,
        optimizations=optimizations,
        preprocess_assumed=opened.preprocessing.assumed,
        **compared,
    )


def _examine(
    model: Model, options: dict[str, Any], crops: list[Crop]
) -> tuple[LoadedNetwork, CheckResult, tuple[str, ...]]:
    """Return the form of a model that serves, its baseline, and what was done to the file to give it."""
    for name in options:
        check_choice("verify option", name, list(vars(Options())))
    if isinstance(model, ReIDModel):
        loaded = model.loaded
        if not options and loaded.scheduler.is_usable:
            reopened = open_network(loaded.address, loaded.options)
            return reopened, _served(loaded.scheduler, crops), loaded.info.optimizations
        model = loaded.address
        settings = replace(loaded.options, **options)
    else:
        settings = Options(**options)
    file = describe(locate(model), settings)
    running = first_that_works(file, settings, REID, lambda own: start(own, own.network.batch.minimum), optimize=True)
    with closing(running.scheduler):
        return running.form, _served(running.scheduler, crops), running.form.optimizations


def _served(scheduler: Scheduler, crops: list[Crop]) -> CheckResult:
    return baseline(partial(embed_one_by_one, scheduler), crops)


def _batched(form: LoadedNetwork) -> LoadedNetwork:
    """Return a form that takes batches, where a conversion has fixed a file's dynamic batch at 1."""
    was_fixed = form.network.batch.maximum == 1 and form.file.description.batch.maximum != 1
    if was_fixed and not form.options.max_batch:
        return prepare(form.file, replace(form.options, max_batch=2), REID)
    return form


def _lent(model: LoadedNetwork, reference: Model) -> dict[str, Any]:
    """Choose a reference's options: the CPU if it can, and for a checkpoint the model's input size."""
    if isinstance(reference, ReIDModel):
        return {}
    located = locate(reference)
    size = model.network.size if located.kind == "checkpoint" else None
    return {"device": located.format.default_device, "input_size": size}


def _compare(
    model: LoadedNetwork, reference: LoadedNetwork, crops: list[Crop], found: CheckResult, expected: CheckResult
) -> tuple[list[str], dict[str, Any]]:
    """Return the problems, and the report's fields that a comparison fills."""
    names = f"{model.file.name} and {reference.file.name}"
    if expected.fault:
        return [f"{reference.file.name} is no reference: {expected.fault}."], {}
    precision = coarser(model.effective_precision, reference.effective_precision)
    fields: dict[str, Any] = {}
    if math.isnan(found.likeness):
        shortfalls: tuple[str, ...] = ("only the second gives usable output",)
    elif found.embeddings.shape != expected.embeddings.shape:
        shortfalls = (f"their embeddings hold {found.embeddings.shape[1]} and {expected.embeddings.shape[1]} values",)
    else:
        fields["parity"] = compare(found.embeddings, expected.embeddings, precision)
        shortfalls = fields["parity"].shortfalls
    if model.file.format.name == reference.file.format.name == "onnx":
        from reidrt.verification.divergence import GraphPair  # It imports onnx.

        with as_model_error(f"Cannot compare the graphs of {names}", "Verify each of them alone."):
            pair = GraphPair(model, reference)
            fields["differences"] = pair.differences()
            fields["first_divergence"] = pair.first_divergence(crops[0], precision) if shortfalls else None
    if not shortfalls:
        return [], fields
    fields["cause"] = likely_cause(model, reference, crops, found.embeddings, expected.embeddings, precision)
    return [f"{names} disagree: {'; '.join(shortfalls)}. Likely cause: {fields['cause']}."], fields
