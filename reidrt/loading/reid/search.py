"""Running a model under other kinds of preprocessing. Loading, `calibrate` and `verify` each judge the results."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from reidrt.arrays import Embeddings
from reidrt.errors import InputError
from reidrt.images import COLORS, PRESETS, Adjustment, Crop, Preprocess
from reidrt.loading.network import LoadedNetwork
from reidrt.parity import are_usable


def scaled_like(preset: str, current: Preprocess) -> Preprocess:
    """Return a preset's scaling with the current colour order and resizing."""
    scaling = Adjustment(color=current.color).applied_to(replace(PRESETS[preset], color="rgb"))
    return replace(current, mean=scaling.mean, std=scaling.std)


def in_both_color_orders(current: Preprocess, presets: Iterable[str]) -> list[Preprocess]:
    """List the current scaling and then the presets', each in the current colour order and then in the other."""
    colors = sorted(COLORS, key=lambda color: color != current.color)
    scalings = [current, *(scaled_like(preset, current) for preset in presets)]
    return list(dict.fromkeys(Adjustment(color=color).applied_to(one) for one in scalings for color in colors))


def embed_under_each(
    form: LoadedNetwork, kinds: Iterable[Preprocess], crops: Sequence[Crop], lanes: int = 1
) -> Iterator[tuple[Preprocess, Embeddings]]:
    """Yield the raw embeddings under each kind, unless the input cannot hold it or the network overflows."""
    batch = form.network.batch.minimum
    for kind in kinds:
        variant = replace(form, preprocessing=form.preprocessing._replace(preprocess=kind))
        with suppress(InputError):
            with closing(variant.scheduler(batch, lanes) if lanes > 1 else variant.single_lane(batch)) as runner:
                (embeddings,) = runner.run(crops.__getitem__, len(crops))
            if are_usable(embeddings):
                yield kind, embeddings
