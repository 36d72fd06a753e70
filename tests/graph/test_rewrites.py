"""The faster private forms: when they are used, and that nothing else is."""

import platform

import numpy as np
import onnx
import pytest

import reidrt
from reidrt.backends.onnxruntime import convert
from tests.support import graphs, tiny
from tests.support.torch_files import checkpoint_file

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")
POOLED = "g = GlobalAveragePool(h)\ny = Flatten(g)"


def gated(stream, result):
    steps = "{0}1 = GlobalAveragePool({1})", "{0}2 = Conv({0}1, w_2x8x1x1, p_2)", "{0}3 = Relu({0}2)"
    steps += "{0}4 = Conv({0}3, w_8x2x1x1, p_8)", "{0}5 = Sigmoid({0}4)", "{0} = Mul({0}5, {1})\n"
    return "\n".join(steps).format(result, stream)


@pytest.fixture
def rewrites(cache):
    """Loads a model, holds it to its plain form, and returns what was done to it."""

    def load(path, backend="onnxruntime", **options):
        fast, plain = (reidrt.ReIDModel(path, backend=backend, max_batch=size, **options) for size in (None, 2))
        rows, expected = (model(tiny.crops(5), normalize=False) for model in (fast, plain))
        assert np.linalg.norm(rows - expected) <= 1e-5 * np.linalg.norm(expected)
        assert plain.info.optimizations == ()
        return ", ".join(fast.info.optimizations)

    return load


@pytest.fixture
def turnable(tmp_path):
    return graphs.network(tmp_path / "a.onnx", "h = Relu(f)\n" + POOLED, batch="n")


@pytest.mark.parametrize(("backend", "gates"), [("onnxruntime", "blocked layout"), ("openvino", "gates merged")])
@pytest.mark.parametrize("architecture", ["osnet_x0_25", "osnet_ain_x0_25"])
@pytest.mark.slow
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
    assert "gates" not in rewrites(path, backend=backend)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_a_branch_that_no_figure_takes_is_left_alone(rewrites, tmp_path, backend):
    body = """top = ReduceMax<keepdims=0>(f)
        bright = Greater(top, <1000.0>)
        r = If(bright) <
            then_branch = tall () => (float[n, c, u, v] t) { t = Conv<pads=[3,0,3,0]>(f, w_8x8x7x1) },
            else_branch = plain () => (float[n, c, u, v] e) { e = Relu(f) }>
        h = Relu(r)
    """
    assert rewrites(graphs.network(tmp_path / "a.onnx", body + POOLED), backend=backend) == ""


def test_a_wrong_rewrite_is_never_used_nor_tried_again(rewrites, turnable, monkeypatch):
    tries = []

    def without_the_kernels(model):
        tries.append(model)
        sides = model.graph.input[0].type.tensor_type.shape.dim
        sides[2].dim_value, sides[3].dim_value = sides[3].dim_value, sides[2].dim_value
        return model

    monkeypatch.setattr(convert, "turned_sideways", without_the_kernels)
    assert (rewrites(turnable), rewrites(turnable), len(tries)) == ("", "", 1)


@pytest.mark.parametrize("error", [MemoryError, RuntimeError("bad allocation"), OSError(28, "No space left")])
def test_a_passing_failure_is_not_cached(rewrites, turnable, monkeypatch, error):
    def fail(model):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(convert, "turned_sideways", fail)
        assert rewrites(turnable) == ""
    assert rewrites(turnable) == "turned sideways"


def test_verify_checks_and_names_the_form_that_serves(turnable, cache):
    with reidrt.ReIDModel(turnable) as model:
        for subject in (turnable, model):
            report = reidrt.verify(subject, against=turnable)
            assert report.parity.ok and report.optimizations == model.info.optimizations == ("turned sideways",)
        graphs.network(turnable, "h = Abs(f)\n" + POOLED, batch="n")
        assert "what serves gives other rows than its file" in reidrt.verify(model).problems[0]


def test_a_cached_form_that_does_not_suit_this_machine_is_not_used(rewrites, tmp_path, cache, monkeypatch):
    path = graphs.network(tmp_path / "a.onnx", "h = Relu(f)\n" + POOLED, batch="n")
    assert "turned sideways" in rewrites(path)
    (entry,) = cache.glob("*.onnx")
    model = onnx.load(entry)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Abs"
    onnx.save(model, entry)
    monkeypatch.setattr("reidrt.cache._intact", lambda record, _: reidrt.cache._read(record))
    assert rewrites(path) == ""
