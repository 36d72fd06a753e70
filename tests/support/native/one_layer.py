"""One pointwise layer with integer products, on maps that a test writes into the arena itself."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from reidrt.backends.native import catalog
from reidrt.backends.native.packing import INPUT_LIMIT, as_int16, as_vectors
from reidrt.backends.native.plan import MAX_TERMS, STEP, WHOLE, Map, Plan, Schedule, Step, Window, blocks

CROP = np.zeros((1, 1, 3), np.uint8)


class OneLayer(NamedTuple):
    values: np.ndarray  # As (channels, height, width).
    weights: np.ndarray  # One row per output channel: the bias, and then the taps.


@st.composite
def layers(draw):
    """Draw awkward sizes, rows of very different magnitudes, the inputs that give the largest sums, and non-numbers."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    channels = draw(st.sampled_from([1, 2, 7, 8, 9, 16, 24, 33, 130, 1024]))
    outputs = draw(st.sampled_from([1, 8, 17, 24, 40, 49, 70, 96]))
    height, width = draw(st.integers(1, 3)), draw(st.sampled_from([1, 2, 3, 4, 7, 8, 13, 16, 23, 33]))
    taps = random.normal(size=(outputs, channels))
    values = random.normal(size=(channels, height, width))
    match draw(st.sampled_from(["normal", "largest sums", "one spike", "zeros"])):
        case "largest sums":
            taps = np.sign(taps[0]) * random.choice([-1, 1], (outputs, 1))
            values = taps[0][:, None, None] * np.sign(values[0])
        case "one spike":
            taps[:, 0] *= 1e4
            values.flat[random.integers(values.size)] *= 1e4
        case "zeros":
            taps[::2] = 0
            values[:, 0] = -0.0
    values = values * 10.0 ** random.choice([-20, -3, 0, 4, 24], (height, 1))
    taps = taps * 10.0 ** random.choice([-6, 0, 3], (outputs, 1))
    if (spoiler := draw(st.sampled_from([0, 0, 0, np.nan, -np.nan, np.inf, -np.inf]))) != 0:
        values.flat[random.integers(values.size)] = spoiler
    biases = random.normal(size=outputs) * draw(st.sampled_from([0, 1]))
    return OneLayer(values.astype(np.float32), np.column_stack([biases, taps]))


def assert_layer_is_right(layer, lanes, run):
    """Hold each result to what rounding the inputs and the weights can explain. `run` returns the arena."""
    channels, height, width = layer.values.shape
    maps = []
    end = 0
    for count, vectors in ((channels, width), (channels, catalog.quantized_width(width)), (len(layer.weights), width)):
        maps.append(Map(end, height * vectors, WHOLE, count, height, vectors))
        end += blocks(count, lanes) * height * vectors
    steps = [
        Step(catalog.KERNELS.index(kernel), 0, 0, Window(), output, (source, *[Map()] * (2 * MAX_TERMS - 1)))
        for kernel, source, output in zip((catalog.QUANTIZE, catalog.POINTWISE_INT16), maps, maps[1:], strict=False)
    ]
    calls = np.int32([(0, 0, height), (1, 0, height)])
    schedule = Schedule(np.array(steps, STEP), calls, np.int32([0, 2]), end, np.int64([0]))
    words = as_int16(layer.weights)
    plan = Plan(as_vectors(words, lanes, 0), np.ones((2, 3)), False, [schedule])
    arena = np.full(end * lanes, np.nan, np.float32)
    given = as_vectors(layer.values.reshape(channels, -1).view(np.int32), lanes, 0).view(np.float32).ravel()
    arena[: len(given)] = given
    found = run(plan, CROP, arena)[maps[2].offset * lanes :].reshape(-1, height, width, lanes)
    found = found.transpose(0, 3, 1, 2).reshape(-1, height, width)[: len(layer.weights)]

    assert (np.abs(words[:, 2:].copy().view(np.int16).astype(np.int64)).sum(axis=1) * INPUT_LIMIT < 2**31).all()
    biases, taps = layer.weights[:, :1], layer.weights[:, 1:]
    weight_steps = words[:, 1:2].view(np.float32).astype(float)
    assert (weight_steps <= np.abs(taps).sum(axis=1, keepdims=True) / 32000 + 1e-37).all()
    for y, row in enumerate(layer.values.astype(float).transpose(1, 0, 2)):
        if not np.isfinite(row).all():
            assert np.isnan(found[:, y]).all()
            continue
        input_step = np.abs(row).max() / INPUT_LIMIT
        rounding = np.abs(taps).sum(axis=1, keepdims=True) * input_step + weight_steps * np.abs(row).sum(axis=0)
        limit = 0.52 * rounding + 1e-6 * np.abs(biases) + 1e-30
        # The engine flushes denormals, so a scale below FP32's range leaves the bias. Such sums are under 3e-29.
        is_flushed = weight_steps * input_step < np.finfo(np.float32).tiny
        expected = biases + np.where(is_flushed, 0, taps @ row)
        assert (np.abs(found[:, y] - expected) <= limit).all()
