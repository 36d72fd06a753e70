"""What loading does about a back end's optional form of a network, also when that is wrong or fails."""

import onnx
import pytest

import reidrt
from reidrt.backends.interface import Conversion, Converted
from reidrt.backends.onnxruntime import OnnxRuntime
from reidrt.scheduling import Scheduler
from tests.support import graphs, tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")
BODY = "r = Relu(f)\nh = Add(f, r)\ng = GlobalAveragePool(h)\ny = Flatten(g)"


@pytest.fixture
def path(tmp_path):
    return graphs.network(tmp_path / "a.onnx", BODY, batch="n")


@pytest.fixture
def offer(monkeypatch, cache):
    """Has ONNX Runtime offer a form that a function makes of the graph."""

    def offer(rewrite):
        def convert(network, images):
            return Converted(rewrite(onnx.load(network.path)).SerializeToString(), network, ("rewritten",))

        monkeypatch.setattr(OnnxRuntime, "optimization", lambda *_: Conversion("rewritten", (), ".onnx", convert))

    return offer


def outcome(path):
    """Load a model, and return what was done to it, or why nothing was."""
    with reidrt.ReIDModel(path) as model:
        assert reidrt.verify(model, against=path).parity.ok
        (said,) = model.info.optimizations + model.info.passed_over
        return said


def with_neg_for_relu(model):
    next(node for node in model.graph.node if node.output == ["r"]).op_type = "Neg"
    return model


def test_a_wrong_rewrite_is_never_used_nor_tried_again(offer, path):
    tries = []
    offer(lambda model: tries.append(model) or with_neg_for_relu(model))
    assert all("its embeddings differ" in outcome(path) for _ in range(2)) and len(tries) == 1


@pytest.mark.parametrize("error", [MemoryError, RuntimeError("bad allocation"), OSError(28, "No space left")])
def test_a_passing_failure_is_not_cached(offer, path, error):
    def fail(model):
        raise error

    offer(fail)
    assert "Cannot convert" in outcome(path)
    offer(lambda model: model)
    assert outcome(path) == "rewritten"


def test_verify_checks_and_names_the_form_that_serves(offer, path):
    offer(lambda model: model)
    with reidrt.ReIDModel(path) as model:
        for subject in (path, model):
            report = reidrt.verify(subject, against=path)
            assert report.parity.ok and report.optimizations == model.info.optimizations == ("rewritten",)
        graphs.network(path, BODY.replace("Add", "Sub"), batch="n")
        assert "the loaded model gives other embeddings than its file" in reidrt.verify(model).problems[0]


def test_a_cached_form_that_does_not_suit_this_machine_is_not_used(offer, path, cache, monkeypatch):
    offer(lambda model: model)
    assert outcome(path) == "rewritten"
    (entry,) = cache.glob("*.onnx")
    onnx.save(with_neg_for_relu(onnx.load(entry)), entry)
    monkeypatch.setattr("reidrt.cache._intact", lambda record, _: reidrt.cache._read(record))
    assert "other embeddings on this machine" in outcome(path)


@pytest.mark.parametrize("backend", ["onnxruntime", "native", "tflite"])
def test_a_first_load_builds_one_scheduler(cache, monkeypatch, path, backend):
    built = []
    build = Scheduler.__init__
    monkeypatch.setattr(Scheduler, "__init__", lambda *arguments: built.append(1) or build(*arguments))
    with reidrt.ReIDModel(path, backend=backend, preprocess="torchreid") as model:
        assert len(model(tiny.crops(3))) == 3 and len(built) == 1
