import numpy as np
import pytest

import reidrt
from tests.support import tiny

F = np.float32
# Each is the identity on a batch of one.
BATCH_FAULTS = {
    "mixes rows": [("ReduceMean", {"axes": [0]}), ("Add", "x", "features"), ("Mul", F(0.5))],
    "swaps rows": [("Slice", *(np.array([value]) for value in (-1, -999, 0, -1)))],
    "fixed reshape": [("Reshape", np.array([1, tiny.DIM]))],
    "joins rows": [("Reshape", np.array([1, -1]))],
    "first row only": [("Slice", *(np.array([value]) for value in (0, 1, 0)))],
}


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("fault", BATCH_FAULTS)
@pytest.mark.parametrize("max_batch", [None, 8])
def test_right_only_at_batch_1_runs_at_batch_1(tmp_path, capfd, backend, fault, max_batch):
    path = tiny.onnx_file(tmp_path / "a.onnx", tail=BATCH_FAULTS[fault], output_shape=["m", "d"])
    for _ in range(2):  # The warning must not depend on what the first load cached.
        with pytest.warns(reidrt.ReIDWarning, match="a.onnx is right only at batch 1"):
            model = reidrt.ReIDModel(path, backend=backend, max_batch=max_batch)
        assert model.info.max_batch == 1
        tiny.assert_rows(model.embed(tiny.crops(14)), tiny.expected(tiny.crops(14)))
    assert capfd.readouterr() == ("", "")


def test_tflite_with_a_fixed_reshape_runs_at_batch_1(tmp_path):
    with pytest.warns(reidrt.ReIDWarning, match="right only at batch 1"):
        model = reidrt.ReIDModel(tiny.tflite_file(tmp_path / "a.tflite", reshape_batch=1), max_batch=4)
    tiny.assert_rows(model.embed(tiny.crops(9)), tiny.expected(tiny.crops(9)))


def test_max_batch_1_needs_no_warning(tmp_path):
    model = reidrt.ReIDModel(tiny.onnx_file(tmp_path / "a.onnx", tail=BATCH_FAULTS["mixes rows"]), max_batch=1)
    tiny.assert_rows(model.embed(tiny.crops(5)), tiny.expected(tiny.crops(5)))


def test_a_cached_verdict_follows_the_content(tmp_path):
    path = tiny.onnx_file(tmp_path / "a.onnx")
    reidrt.ReIDModel(path)
    tiny.onnx_file(path, tail=BATCH_FAULTS["mixes rows"])
    with pytest.warns(reidrt.ReIDWarning, match="batch mates"):
        reidrt.ReIDModel(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 4, "tail": BATCH_FAULTS["mixes rows"]}, "needs batches of 4 and is wrong in them"),
        ({"batch": 4, "tail": BATCH_FAULTS["swaps rows"]}, "needs batches of 4 and is wrong in them"),
        ({"tail": [("Sqrt",)]}, "non-finite output for test figure 0"),
        ({"tail": [("Mul", F(1e6)), ("Cast", {"to": 10})], "output_type": "float16"}, "non-finite.*use an FP32"),
        ({"tail": [("Mul", F(0))]}, "all-zero output"),
        ({"tail": [("RandomUniformLike",), ("Mul", "x", "features")]}, "another result each time.*eval mode"),
        ({"tail": [("Reshape", np.array([-1, 4, 4, 4]))], "output_shape": None}, "not one vector per crop"),
        ({"tail": [("ArgMax", {"axis": 1})], "output_type": "int64", "output_shape": None}, "int64 with no scale"),
    ],
)
def test_a_model_that_cannot_be_right_is_refused(tmp_path, options, message):
    with pytest.raises(reidrt.ModelError, match=f"a.onnx.*{message}"):
        reidrt.ReIDModel(tiny.onnx_file(tmp_path / "a.onnx", **options))


@pytest.mark.parametrize(
    ("tail", "message"),
    [([("Add", F(50))], "sees everyone alike.*preprocessing.*untrained"), ([("Softmax",)], "class probabilities")],
)
def test_useless_output_warns_at_the_callers_line(tmp_path, tail, message):
    with pytest.warns(reidrt.ReIDWarning, match=message) as caught:
        reidrt.ReIDModel(tiny.onnx_file(tmp_path / "a.onnx", tail=tail))
    assert caught[0].filename == __file__


def test_a_bad_row_later_on_is_never_returned(tmp_path):
    """This network gives exact zeros for one flat colour, and divides by them."""
    head = [("Sub", tiny.channels((255 - tiny.MEAN) / tiny.STD)), ("Round",)]
    white = np.full((9, 9, 3), 255, np.uint8)
    for tail, fault in (((), "all-zero"), ([("Reciprocal",)], "non-finite")):
        model = reidrt.ReIDModel(tiny.onnx_file(tmp_path / "a.onnx", head=head, tail=tail), preprocess="torchreid")
        with pytest.raises(reidrt.ModelError, match=f"{fault} output for crop 2"):
            model.embed([*tiny.crops(2), white])
