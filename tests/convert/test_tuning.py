"""The faster private forms: when they are used, and that nothing else is."""

import logging
import platform

import numpy as np
import onnx
import pytest

import reidrt
from reidrt.convert import tuning
from tests.support import graphs, tiny
from tests.support.torch_files import checkpoint_file

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")
POOLED = "g = GlobalAveragePool(h)\ny = Flatten(g)"


def gated(stream, result):
    steps = "{0}1 = GlobalAveragePool({1})", "{0}2 = Conv({0}1, w_2x8x1x1, p_2)", "{0}3 = Relu({0}2)"
    steps += "{0}4 = Conv({0}3, w_8x2x1x1, p_8)", "{0}5 = Sigmoid({0}4)", "{0} = Mul({0}5, {1})\n"
    return "\n".join(steps).format(result, stream)


@pytest.fixture
def rewrites(cache, caplog):
    """Loads a model, holds it to its plain form, and returns what was done to it."""
    caplog.set_level(logging.DEBUG, "reidrt.loading.tuning")

    def load(path, **options):
        caplog.clear()
        rows, plain = (
            reidrt.ReIDModel(path, max_batch=size, **options)(tiny.crops(5), normalize=False) for size in (None, 2)
        )
        assert np.linalg.norm(rows - plain) <= 1e-5 * np.linalg.norm(plain)
        return caplog.text

    return load


@pytest.mark.parametrize(("backend", "gates"), [("onnxruntime", "blocked layout"), ("openvino", "gates merged")])
@pytest.mark.parametrize("architecture", ["osnet_x0_25", "osnet_ain_x0_25"])
def test_osnet(rewrites, tmp_path, architecture, backend, gates):
    done = rewrites(checkpoint_file(tmp_path / "a.pt", architecture), backend=backend, input_size=(64, 32))
    assert "turned sideways" in done and (gates in done or platform.machine() not in ("x86_64", "AMD64"))


def test_a_lopsided_kernel_and_constant_turn_too(rewrites, tmp_path):
    body = (
        "c = Conv<strides=[2,1], pads=[0,2,1,0], dilations=[1,2]>(f, w_8x8x3x2)\nm = Mul(c, w_1x8x8x8)\nh = Relu(m)\n"
    )
    assert "turned sideways" in rewrites(graphs.network(tmp_path / "a.onnx", body + POOLED, batch="n"))


@pytest.mark.parametrize("body", ["y = Flatten(f)", "h = Mul(f, w_8)\n" + POOLED, "h = Softmax<axis=2>(f)\n" + POOLED])
def test_a_graph_that_tells_rows_from_columns_stays_upright(rewrites, tmp_path, body):
    assert rewrites(graphs.network(tmp_path / "a.onnx", body, batch="n")) == ""


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_gates_that_wait_for_each_other_are_left_alone(rewrites, tmp_path, backend):
    path = graphs.network(tmp_path / "a.onnx", gated("f", "a") + gated("a", "h") + POOLED, batch="n")
    assert "gates" not in rewrites(path, backend=backend).replace(str(path), "").replace("test_gates", "")


def test_a_wrong_rewrite_is_never_used(rewrites, tmp_path, monkeypatch):
    def without_the_kernels(graph, shapes):
        sides = graph.input[0].type.tensor_type.shape.dim
        sides[2].dim_value, sides[3].dim_value = sides[3].dim_value, sides[2].dim_value
        return True

    monkeypatch.setattr(tuning, "turn_sideways", without_the_kernels)
    assert "its rows differ" in rewrites(graphs.network(tmp_path / "a.onnx", "h = Relu(f)\n" + POOLED, batch="n"))


def test_a_cached_form_that_does_not_suit_this_machine_is_not_used(rewrites, tmp_path, cache, monkeypatch):
    path = graphs.network(tmp_path / "a.onnx", "h = Relu(f)\n" + POOLED, batch="n")
    assert "turned sideways" in rewrites(path)
    (entry,) = cache.glob("*.onnx")
    model = onnx.load(entry)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Abs"
    onnx.save(model, entry)
    monkeypatch.setattr(
        "reidrt.checkpoints.cache._intact", lambda record, _: reidrt.checkpoints.cache._read(record)["facts"]
    )
    assert rewrites(path) == ""
