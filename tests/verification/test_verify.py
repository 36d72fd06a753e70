import numpy as np
import onnx
import pytest

import reidrt
from reidrt import verify
from tests.support import graphs, tiny

F = np.float32


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "tflite"])
def test_a_good_model_in_any_format(tiny_onnx, tmp_path, backend):
    report = verify(tiny.for_backend(backend, tmp_path), against=tiny_onnx, images=tiny.crops(7))
    assert report.ok and (report.problems, report.cause, report.first_divergence) == ((), None, None)
    assert (report.backend, report.crops, report.batch_sizes) == (backend, 7, (1, 2, 3, 14, 100))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tail": [("ReduceMean", {"axes": [0]}), ("Add", "x", "features")]}, "depends on its batch mates"),
        ({"tail": [("ReduceMean", {"axes": [0]}), ("Add", "x", "features")], "batch": 4}, "depends on its batch mates"),
        ({"tail": [("Slice", *(np.array([v]) for v in (0, 64, 0)))], "output_shape": ["m", "d"]}, "batch of 100"),
        ({"tail": [("Add", F(50))]}, "sees everyone alike"),
        ({"tail": [("Sqrt",)]}, "non-finite"),
        ({"tail": [("RandomUniformLike",), ("Mul", "x", "features")]}, "another result each time"),
    ],
)
def test_faults_of_one_model(tmp_path, options, message):
    report = verify(tiny.onnx_file(tmp_path / "a.onnx", **options))
    assert not report.ok and message in report.problems[0]


def swapped_in_the_weights(path):
    model = onnx.load(tiny.onnx_file(path))
    model.graph.initializer[0].raw_data = tiny.MATRIX[:, ::-1].tobytes()
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (swapped_in_the_weights, {}, "swapped channels"),
        (tiny.onnx_file, {"preprocess": "unit"}, "wrong scaling"),
        (tiny.onnx_file, {"preprocess": "openvino-zoo"}, "swapped channels and wrong scaling"),
        (lambda path: tiny.onnx_file(path, tail=[("Neg",)], outputs=["features"]), {"output": 0}, "another output"),
        (lambda path: tiny.onnx_file(path, tail=[("LpNormalization",)]), {}, "another output"),
        (lambda path: graphs.network(path, "y = Flatten(f)"), {}, "another output or another network"),
        (
            lambda path: tiny.onnx_file(path, tail=[("Gather", np.arange(64)[::-1], {"axis": 1})]),
            {},
            "other weights or another network",
        ),
    ],
)
def test_likely_cause(tiny_onnx, tmp_path, make, options, cause):
    report = verify(make(tmp_path / "a.onnx"), against=tiny_onnx, **options)
    assert not report.ok and report.cause.partition(":")[0] == cause


def test_the_reference_may_be_the_one_that_is_misfed(tiny_onnx, tmp_path):
    reference = reidrt.ReIDModel(tiny.onnx_file(tmp_path / "b.onnx"), preprocess="unit")
    report = verify(reidrt.ReIDModel(tiny_onnx), against=reference)
    assert report.cause.startswith("wrong scaling") and "the input 'images' already" in report.first_divergence


def test_two_exports_differ_and_it_says_where(tmp_path):
    """No names are shared, and one graph spells out a scale that the other has no tensor for."""
    first = "a = Mul(f, <2.0>) b = Mul(a, <0.5>) c = Relu(b) d = Conv(c, w_8x8x1x1) e = Tanh(d) y = Flatten(e)"
    second = "p = Relu(f) q = Conv(p, w1_8x8x1x1) r = Tanh(q) y = Flatten(r)"
    report = verify(
        graphs.network(tmp_path / "a.onnx", first), against=graphs.network(tmp_path / "b.onnx", second, batch=2)
    )
    assert report.first_divergence == "tensor 'd', made by node 'n3' (Conv)"
    assert report.differences == (
        "inputs: 'x' float32 (1, 3, 32, 16) against 'x' float32 (2, 3, 32, 16)",
        "Mul nodes: 2 against 0",
    )


@pytest.mark.slow
def test_real_models(data):
    checkpoint, exported = data / "checkpoints/osnet_x0_25_msmt17.pt", data / "models/osnet_msmt17_dynamic.onnx"
    assert verify(exported, against=checkpoint).ok
    report = verify(data / "models/osnet_market_batch1.onnx", against=exported)
    assert report.cause.startswith("other weights") and "'/conv1/conv/Conv'" in report.first_divergence
    assert not verify(data / "models/untrained/osnet_x0_25.onnx").ok
