"""Merged gates on OpenVINO, and what loading does about an optional form that fails."""

import numpy as np
import onnx
import pytest

import reidrt
from reidrt.backends.openvino import gates
from tests.support import graphs, tiny
from tests.support.torch_files import checkpoint_file

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")
POOLED = "g = GlobalAveragePool(h)\ny = Flatten(g)"


def gated(stream, result):
    steps = "{0}1 = GlobalAveragePool({1})", "{0}2 = Conv({0}1, w_2x8x1x1, p_2)", "{0}3 = Relu({0}2)"
    steps += "{0}4 = Conv({0}3, w_8x2x1x1, p_8)", "{0}5 = Sigmoid({0}4)", "{0} = Mul({0}5, {1})\n"
    return "\n".join(steps).format(result, stream)


TWO_STREAMS = "r = Relu(f)\n" + gated("f", "a") + gated("r", "b")


@pytest.fixture
def outcome(cache):
    """Loads a model, holds it to its plain form, and returns what was done to it, or why nothing was."""

    def load(path, **options):
        fast, plain = (reidrt.ReIDModel(path, backend="openvino", max_batch=size, **options) for size in (None, 2))
        rows, expected = (model(tiny.crops(5), normalize=False) for model in (fast, plain))
        assert np.linalg.norm(rows - expected) <= 1e-5 * np.linalg.norm(expected)
        assert plain.info.optimizations == plain.info.passed_over == ()
        (said,) = fast.info.optimizations + fast.info.passed_over
        return said

    return load


@pytest.fixture
def mergeable(tmp_path):
    return graphs.network(tmp_path / "a.onnx", TWO_STREAMS + "h = Add(a, b)\n" + POOLED, batch="n")


@pytest.mark.parametrize("architecture", ["osnet_x0_25", "osnet_ain_x0_25"])
@pytest.mark.slow
def test_osnet(outcome, tmp_path, architecture):
    assert outcome(checkpoint_file(tmp_path / "a.pt", architecture), input_size=(64, 32)) == "gates merged"


def test_gates_that_wait_for_each_other_are_left_alone(outcome, tmp_path):
    path = graphs.network(tmp_path / "a.onnx", gated("f", "a") + gated("a", "h") + POOLED, batch="n")
    assert outcome(path).startswith("openvino with merged gates: one of its gates waits")


def test_a_branch_that_no_figure_takes_is_left_alone(outcome, tmp_path):
    body = """top = ReduceMax<keepdims=0>(f)
        bright = Greater(top, <1000.0>)
        h = If(bright) <
            then_branch = first () => (float[n, c, u, v] t) { t = Relu(a) },
            else_branch = second () => (float[n, c, u, v] e) { e = Add(a, b) }>
    """
    assert "branches" in outcome(graphs.network(tmp_path / "a.onnx", TWO_STREAMS + body + POOLED))


def with_abs_for_sigmoid(model):
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Abs"
    return model


def test_a_wrong_rewrite_is_never_used_nor_tried_again(outcome, mergeable, monkeypatch):
    tries = []
    pruned = gates.pruned
    monkeypatch.setattr(gates, "pruned", lambda model: tries.append(model) or with_abs_for_sigmoid(pruned(model)))
    assert all("its embeddings differ" in outcome(mergeable) for _ in range(2)) and len(tries) == 1


@pytest.mark.parametrize("error", [MemoryError, RuntimeError("bad allocation"), OSError(28, "No space left")])
def test_a_passing_failure_is_not_cached(outcome, mergeable, monkeypatch, error):
    def fail(model):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(gates, "pruned", fail)
        assert "Cannot convert" in outcome(mergeable)
    assert outcome(mergeable) == "gates merged"


def test_verify_checks_and_names_the_form_that_serves(mergeable, cache):
    with reidrt.ReIDModel(mergeable, backend="openvino") as model:
        for subject, options in ((mergeable, {"backend": "openvino"}), (model, {})):
            report = reidrt.verify(subject, against=mergeable, **options)
            assert report.parity.ok and report.optimizations == model.info.optimizations == ("gates merged",)
        graphs.network(mergeable, TWO_STREAMS + "h = Sub(a, b)\n" + POOLED, batch="n")
        assert "the loaded model gives other embeddings than its file" in reidrt.verify(model).problems[0]


def test_a_cached_form_that_does_not_suit_this_machine_is_not_used(outcome, mergeable, cache, monkeypatch):
    assert outcome(mergeable) == "gates merged"
    (entry,) = cache.glob("*.onnx")
    onnx.save(with_abs_for_sigmoid(onnx.load(entry)), entry)
    monkeypatch.setattr("reidrt.cache._intact", lambda record, _: reidrt.cache._read(record))
    assert "other embeddings on this machine" in outcome(mergeable)
