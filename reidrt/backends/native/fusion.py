"""Folding activations, batch norms, gates and shortcuts into their neighbours, so that they cost no pass of their own.

Lowering makes a blend of each. Here a blend takes over the work of an input that nothing else reads.
"""

from collections import Counter

import numpy as np

from reidrt.arrays import Array
from reidrt.backends.native import catalog
from reidrt.backends.native.catalog import SHORTCUT
from reidrt.backends.native.layers import Layer, View, blend, in_running_order
from reidrt.backends.native.plan import MAX_TERMS, Activation

_Term = tuple[View, View | None]  # One of a blend's maps, and its factors.


def fuse(results: list[Layer]) -> None:
    """Fuse the layers that lead to the results, in place."""
    layers = in_running_order(results)
    reads = Counter([*results, *(view.layer for layer in layers for view in layer.inputs.values())])

    def is_free(term: _Term) -> bool:
        """Tell whether a term is a layer's plain, linear result that nothing else needs."""
        view, factors = term
        return not factors and view.is_whole and reads[view.layer] <= 1 and view.layer.activation == Activation.LINEAR

    for layer in (layer for layer in layers if layer.kernel == catalog.BLEND):
        terms = _terms(layer)
        for term in filter(is_free, _terms(layer)):
            inner = term[0].layer
            if _is_plain_sum(inner) and len(terms) - 1 + len(_terms(inner)) <= MAX_TERMS:
                position = terms.index(term)
                terms[position : position + 1] = _terms(inner)
        _set_terms(layer, terms)
        free = [term[0].layer for term in terms if is_free(term)]
        products = [inner for inner in free if inner.kernel == catalog.POINTWISE and len(inner.inputs) == 1]
        if len(terms) == 1 and free and _can_rescale(free[0], layer):
            _become(layer, free[0], free[0].inputs, _weights(free[0]))
        elif len(terms) == len(products) == 2:
            _join_products(layer, *products)
        elif len(terms) == 2 and products and _is_plain_sum(layer):
            view, factors = next(term for term in terms if term[0].layer is not products[0])
            shortcut = blend(view, factors=factors).output if factors else view
            _become(layer, products[0], products[0].inputs | {SHORTCUT: shortcut}, _weights(products[0]))


def _weights(layer: Layer) -> Array:
    assert layer.weights is not None
    return layer.weights


def _terms(layer: Layer) -> list[_Term]:
    return [(layer.inputs[n], layer.inputs.get(MAX_TERMS + n)) for n in range(MAX_TERMS) if n in layer.inputs]


def _set_terms(layer: Layer, terms: list[_Term]) -> None:
    layer.inputs = {n: view for n, (view, _) in enumerate(terms)}
    layer.inputs |= {MAX_TERMS + n: factors for n, (_, factors) in enumerate(terms) if factors}


def _is_plain_sum(layer: Layer) -> bool:
    return layer.kernel == catalog.BLEND and bool((_weights(layer) == (0, 1)).all())


def _can_rescale(inner: Layer, outer: Layer) -> bool:
    """Tell whether a layer can take on a blend's gain, bias and activation. No weight scales a shortcut."""
    has_shortcut = inner.kernel == catalog.POINTWISE and SHORTCUT in inner.inputs
    return inner.kernel.has_epilogue and (not has_shortcut or _is_plain_sum(outer))


def _become(layer: Layer, inner: Layer, inputs: dict[int, View], weights: Array) -> None:
    """Turn a blend into a layer like `inner`, with the blend's gain and bias folded into these weights."""
    bias, gain = _weights(layer).T
    layer.weights = weights * gain[:, None]
    layer.weights[:, 0] += bias
    layer.kernel = inner.kernel
    layer.window = inner.window
    layer.inputs = inputs


def _join_products(layer: Layer, first: Layer, second: Layer) -> None:
    """Turn the sum of two 1x1 convolutions into one over both their inputs."""
    weights = np.hstack([_weights(first), _weights(second)[:, 1:]])
    weights[:, 0] += _weights(second)[:, 0]
    _become(layer, first, {0: first.inputs[0], 1: second.inputs[0]}, weights)
