"""Why two models disagree, found by trying the usual mistakes until one of them makes the models agree."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from reidrt.arrays import Embeddings
from reidrt.errors import ReIDError
from reidrt.images import FILTERS, PRESETS, Crop
from reidrt.loading import LoadedNetwork, prepare
from reidrt.loading.reid import REID, embed_under_each, in_both_color_orders
from reidrt.parity import MIN_COSINE, are_usable, cosines
from reidrt.specs import Precision

_CROPS = 6


def likely_cause(
    model: LoadedNetwork,
    reference: LoadedNetwork,
    crops: Sequence[Crop],
    embeddings: Embeddings,
    expected: Embeddings,
    precision: Precision,
) -> str:
    """Name the mistake that explains a disagreement.

    `embeddings` and `expected` are what the model and the reference gave for `crops`.
    """
    crops = crops[:_CROPS]
    embeddings = embeddings[:_CROPS]
    expected = expected[:_CROPS]

    def agreement(a: Embeddings, b: Embeddings) -> float:
        return float(cosines(a, b).mean()) if a.shape == b.shape and are_usable(a) and are_usable(b) else -1

    now = agreement(embeddings, expected)
    if precision == "fp32" and now >= 0.99999:
        return "another output: the embeddings differ only in length, so only one model normalises them"
    # A remedy must close most of the gap, and come near to the limit.
    needed = max(1 - (1 - now) / 4, min(0.999, (1 + MIN_COSINE[precision]) / 2))
    for suspect, other in ((model, expected), (reference, embeddings)):
        best = needed
        cause = ""
        for found, explanation in _variants(suspect, crops):
            if (score := agreement(found, other)) > best:
                best = score
                cause = explanation
        if cause:
            return cause
    if embeddings.shape != expected.shape:
        return "another output or another network: class scores in place of features are the usual case"
    if model.network.size != reference.network.size:
        return f"the input sizes differ ({model.network.size} against {reference.network.size}), or the weights do"
    if precision != "fp32" and now > 0.7:
        return f"rounding to {precision}, or slightly other weights: no change of preprocessing or output helps"
    return "other weights or another network: no change of preprocessing or output makes the two agree"


def _variants(opened: LoadedNetwork, crops: Sequence[Crop]) -> Iterator[tuple[Embeddings, str]]:
    """Yield the embeddings under other preprocessing and from other outputs, each with what agreeing would mean."""
    name = opened.file.name
    used = opened.preprocessing.preprocess
    scalings = in_both_color_orders(used, PRESETS)
    # A host may swap the channels and leave the means as they are.
    swapped = [replace(one, color="bgr" if one.color == "rgb" else "rgb") for one in scalings]
    tried = dict.fromkeys(
        [*(replace(used, resize=resize) for resize in FILTERS), *swapped, *scalings, *PRESETS.values()]
    )
    for preprocessing, embeddings in embed_under_each(opened, (one for one in tried if one != used), crops):
        changes = {
            "swapped channels": preprocessing.color != used.color,
            "wrong scaling": sorted(preprocessing.mean) != sorted(used.mean)
            or sorted(preprocessing.std) != sorted(used.std),
            "another resize filter": preprocessing.resize != used.resize,
        }
        kinds = " and ".join(kind for kind, changed in changes.items() if changed)
        explanation = f"{kinds}: {name} agrees under the preprocessing '{preprocessing}', not '{used}'"
        yield embeddings, explanation
    for position, port in enumerate(opened.file.description.outputs):
        if position != opened.network.output_indices[0]:
            with suppress(ReIDError):
                options = replace(opened.options, preprocess=used, input_size=opened.network.size, output=position)
                embeddings = prepare(opened.file, options, REID).run(crops)
                yield embeddings, f"another output: {name} agrees with output='{port.name}'"
