"""Integer products: one layer at extreme values, and when a model gets them."""

from contextlib import closing

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings

import reidrt
from reidrt.backends.native.library import best_instruction_set, usable_instruction_sets
from reidrt.backends.native.runner import Engine, PlanRunner
from reidrt.parity import relative_errors
from tests.support import graphs, tiny
from tests.support.native.one_layer import OneLayer, assert_layer_is_right, layers

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")
WITH_INT16 = [found for found in usable_instruction_sets() if found.has_int16]
WIDE = """a = Conv(f, w_32x8x1x1)
    b = Mul(a, p_1x32x1x1)
    c = Relu(b)
    d = Conv(c, w_48x32x1x1)
    m = GlobalMaxPool(d)
    y = Flatten(m)"""


@pytest.fixture(params=WITH_INT16, ids=lambda found: found.name)
def capped(request, monkeypatch):
    monkeypatch.setenv("REIDRT_MAX_ISA", request.param.name)
    assert best_instruction_set() == request.param


@pytest.mark.parametrize("isa", WITH_INT16, ids=lambda found: found.name)
@settings(deadline=None, derandomize=True, database=None, max_examples=400)
@given(layer=layers())
@example(layer=OneLayer(np.full((1, 1, 1), 1e-20, np.float32), np.array([[0, 3e-10], [0, 1e-9]])))  # One is flushed.
def test_one_layer_is_as_close_as_rounding_allows(isa, layer):
    def run(plan, crop, arena):
        with closing(PlanRunner(Engine(isa, plan, 1, crop.shape[:2], np.ones((2, 3))), 1)) as runner:
            runner._arenas[0][:] = arena
            runner(runner.buffer)
            return runner._arenas[0]

    assert_layer_is_right(layer, isa.lanes, run)


def test_they_are_the_default_and_fp32_keeps_floats(capped, tmp_path):
    path = graphs.network(tmp_path / "a.onnx", WIDE)
    default, floats = (reidrt.ReIDModel(path, backend="native", precision=wanted) for wanted in (None, "fp32"))
    assert (default.info.precision, floats.info.precision) == ("int16", "fp32")
    assert default.info.stored_precision == "fp32" and default.info.passed_over == floats.info.passed_over == ()
    crops = tiny.crops(9)
    assert 0 < relative_errors(default(crops), floats(crops)).max() < 1e-3
    assert np.array_equal(default(crops), np.concatenate([default([crop]) for crop in crops]))
    assert reidrt.verify(default, against=floats).ok


def test_a_model_that_they_would_spoil_keeps_floats(capped, tmp_path):
    """One channel is a million times the others, and its weights a millionth. Nothing is left of the others."""
    model = onnx.load(graphs.network(tmp_path / "a.onnx", WIDE))
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor).copy()
        if gain := {(1, 32, 1, 1): 1e6, (48, 32, 1, 1): 1e-6}.get(values.shape):
            values[:, 0] *= gain
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    onnx.save(model, tmp_path / "b.onnx")
    for _ in range(2):  # From the cache too.
        info = reidrt.ReIDModel(tmp_path / "b.onnx", backend="native").info
        assert (info.backend, info.precision) == ("native", "fp32")
        assert info.passed_over[0].startswith("native with integer products: its embeddings differ")


@pytest.mark.parametrize("key", ["msmt17", "market1501"])
@pytest.mark.slow
def test_trained_checkpoints_on_real_and_extreme_crops(capped, data, reference, key):
    path = data / f"checkpoints/osnet_x0_25_{key}.pt"
    default, floats = (reidrt.ReIDModel(path, precision=wanted) for wanted in (None, "fp32"))
    assert default.info.precision == "int16"
    frame, boxes = reference["frame"], reference["boxes"]
    assert tiny.worst_cosine(default.embed_boxes(frame, boxes), reference[key]) > 0.99999
    assert relative_errors(floats.embed_boxes(frame, boxes, normalize=False), reference[key]).max() < 1e-4
    flat = [np.full((90, 40, 3), color, np.uint8) for color in (0, 128, 255, (255, 0, 0))]
    crops = [*flat, *tiny.crops(3), frame // 32, frame // 8 + 200, (frame > 100) * np.uint8(255)]
    assert tiny.worst_cosine(default(crops), floats(crops)) > 0.99999
