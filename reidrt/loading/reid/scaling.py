"""Testing an assumed pixel scaling on the drawn figures, for graphs that may have another folded into their weights.

Under its own scaling a network sets different figures far apart, and keeps a figure in place when the light changes.
Colour order cannot be measured so.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from reidrt.arrays import Embeddings
from reidrt.errors import InputError
from reidrt.images import COLORS, PRESETS, Adjustment, Crop, Preprocess, first_views
from reidrt.loading.network import LoadedNetwork
from reidrt.parity import are_usable, cosines, mean_cosine

SCALINGS = {"torchreid": "ImageNet's mean and deviation", "unit": "0..1", "signed": "-1..1", "fastreid": "0..255"}
"""The usual ones, by preset."""

MIN_MODEL_BYTES = 100_000
"""A smaller network has not learnt to ignore the light, so the figures show nothing of its scaling."""

_CONTRAST = 0.6

# A scaling is in doubt if the figures hardly differ under it, or if light moves them much.
_COLLAPSED_SPREAD = 0.04
_HIGH_DRIFT = 0.1
# What another must show to be better. Its drift per spread is lower by the ratio, and it gives other embeddings.
_MIN_SPREAD = 0.1
_MAX_UNSTEADINESS = 0.6
_MIN_SPREAD_SHARE = 0.65
_MIN_STEADINESS_RATIO = 1.7
_SAME_RESULT_COSINE = 0.88
# Between two that are better, the winner's spread leads by this factor, with a drift per spread not much worse.
_MIN_LEAD = 1.08
_MAX_WINNERS_UNSTEADINESS = 1.2


class Verdict(NamedTuple):
    """The presets whose scaling does clearly better than the assumed one. One is a winner, and several are a tie."""

    better: list[str]
    why: str = ""


class _Trial(NamedTuple):
    """`spread` is the mean distance between figures, and `drift` from a figure to its darker and lighter copies."""

    embeddings: Embeddings
    spread: float
    drift: float

    @property
    def unsteadiness(self) -> float:
        return self.drift / max(self.spread, 1e-9)


def judge_scaling(form: LoadedNetwork) -> Verdict:
    """Compare the usual scalings with the one that is assumed for a network."""
    assumed = form.preprocessing.preprocess
    figures = first_views()
    shifts = 0, 255 * (1 - _CONTRAST)
    relit = [Crop((one.pixels * _CONTRAST + shift).astype(np.uint8), one.color) for shift in shifts for one in figures]

    def trial(preprocess: Preprocess) -> _Trial:
        _, embeddings = next(embed_under_each(form, [preprocess], figures + relit), (None, None))
        if embeddings is None:
            return _Trial(np.empty((0, 0), np.float32), 0, 0)
        plain = embeddings[: len(figures)]
        drift = 1 - cosines(embeddings[len(figures) :], np.tile(plain, (len(shifts), 1))).mean()
        return _Trial(embeddings, 1 - mean_cosine(plain), float(drift))

    own = trial(assumed)
    if own.spread >= _COLLAPSED_SPREAD and own.drift < _HIGH_DRIFT:
        return Verdict([])
    others = {name: trial(other) for name in SCALINGS if not (other := scaled_like(name, assumed)).scales_like(assumed)}
    better = {name: other for name, other in others.items() if _is_better(other, own)}
    ranked = _winners(better)
    if not ranked:
        return Verdict([])
    best = better[ranked[0]]
    figures_there = f"lie {best.spread:.2f} apart and move by {best.drift:.2f} with the light"
    against = f"against {own.spread:.2f} and {own.drift:.2f} under the assumed scaling"
    return Verdict(ranked, f"under {SCALINGS[ranked[0]]} the drawn figures {figures_there}, {against}")


def _is_better(other: _Trial, own: _Trial) -> bool:
    if other.spread < _MIN_SPREAD or other.unsteadiness > _MAX_UNSTEADINESS:
        return False
    if own.spread < _COLLAPSED_SPREAD:
        return other.spread >= 4 * own.spread
    is_steadier = other.unsteadiness * _MIN_STEADINESS_RATIO <= own.unsteadiness
    differs = cosines(other.embeddings, own.embeddings).mean() < _SAME_RESULT_COSINE
    return is_steadier and differs and other.spread >= _MIN_SPREAD_SHARE * own.spread


def _winners(better: Mapping[str, _Trial]) -> list[str]:
    """Return the scaling with the widest spread, and any that it does not clearly beat."""
    ranked = sorted(better, key=lambda name: -better[name].spread)

    def is_beaten(rival: _Trial) -> bool:
        best = better[ranked[0]]
        is_steady = best.unsteadiness <= _MAX_WINNERS_UNSTEADINESS * rival.unsteadiness
        return best.spread >= _MIN_LEAD * rival.spread and is_steady

    return ranked[:1] + [name for name in ranked[1:] if not is_beaten(better[name])]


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
