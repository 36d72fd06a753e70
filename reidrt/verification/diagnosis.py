"""Why two models disagree, found by trying the usual mistakes until one of them makes the models agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from reidrt.arrays import Rows
from reidrt.checks import MIN_COSINE, cosines, rows_are_usable
from reidrt.errors import ReIDError
from reidrt.images import FILTERS, PRESETS, Crop, Preprocess
from reidrt.loading import LoadedNetwork, prepare
from reidrt.network import Precision

_CROPS = 6


def likely_cause(
    model: LoadedNetwork,
    reference: LoadedNetwork,
    crops: Sequence[Crop],
    rows: Rows,
    expected: Rows,
    precision: Precision,
) -> str:
    """Name the mistake that explains a disagreement.

    `rows` and `expected` are what the model and the reference gave for `crops`.
    """
    crops = crops[:_CROPS]
    rows = rows[:_CROPS]
    expected = expected[:_CROPS]

    def agreement(a: Rows, b: Rows) -> float:
        return float(cosines(a, b).mean()) if a.shape == b.shape and rows_are_usable(a) and rows_are_usable(b) else -1

    now = agreement(rows, expected)
    if precision == "fp32" and now >= 0.99999:
        return "another output: the embeddings differ only in length, so only one model normalises them"
    # A remedy must close most of the gap, and come near to the limit.
    needed = max(1 - (1 - now) / 4, min(0.999, (1 + MIN_COSINE[precision]) / 2))
    for suspect, other in ((model, expected), (reference, rows)):
        best = needed
        cause = ""
        for variant, explanation in _variants(suspect):
            with suppress(ReIDError):  # Such as a scaling that an 8-bit input cannot hold.
                if (score := agreement(variant.raw_rows(crops), other)) > best:
                    best = score
                    cause = explanation
        if cause:
            return cause
    if rows.shape != expected.shape:
        return "another output or another network: class scores in place of features are the usual case"
    if model.network.size != reference.network.size:
        return f"the input sizes differ ({model.network.size} against {reference.network.size}), or the weights do"
    if precision != "fp32" and now > 0.7:
        return f"rounding to {precision}, or slightly other weights: no change of preprocessing or output helps"
    return "other weights or another network: no change of preprocessing or output makes the two agree"


def _variants(opened: LoadedNetwork) -> Iterator[tuple[LoadedNetwork, str]]:
    """Yield the model under other kinds of preprocessing, and other outputs, each with what its agreeing would mean."""
    name = opened.file.name
    used = opened.preprocessing.preprocess
    for preprocessing in _preprocessing(used):
        changes = {
            "swapped channels": preprocessing.color != used.color,
            "wrong scaling": sorted(preprocessing.mean) != sorted(used.mean)
            or sorted(preprocessing.std) != sorted(used.std),
            "another resize filter": preprocessing.resize != used.resize,
        }
        kinds = " and ".join(kind for kind, changed in changes.items() if changed)
        explanation = f"{kinds}: {name} agrees under the preprocessing '{preprocessing}', not '{used}'"
        yield replace(opened, preprocessing=opened.preprocessing._replace(preprocess=preprocessing)), explanation
    for position, port in enumerate(opened.file.description.outputs):
        if position != opened.network.output_index:
            with suppress(ReIDError):
                options = replace(opened.options, preprocess=used, input_size=opened.network.size, output=position)
                variant = prepare(opened.file, options)
                yield variant, f"another output: {name} agrees with output='{port.name}'"


def _preprocessing(used: Preprocess) -> list[Preprocess]:
    scalings = [used, *PRESETS.values()]
    found = [replace(used, resize=resize) for resize in FILTERS]
    for scaling in scalings:
        for color in ("rgb", "bgr"):
            found.append(replace(used, color=color, mean=scaling.mean, std=scaling.std))
            if color != used.color:  # A model for the other order may have its means in that order too.
                found.append(replace(used, color=color, mean=scaling.mean[::-1], std=scaling.std[::-1]))
    return [preprocessing for preprocessing in dict.fromkeys([*found, *PRESETS.values()]) if preprocessing != used]
