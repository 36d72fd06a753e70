"""Changing the batch size of graphs that hold it in their constants."""

import numpy as np
import onnx
import pytest

import reidrt
from tests.support import graphs, tiny

TIED = {
    "reshape": (1, "y = Reshape(f, <1,1024>)", ["n0"]),
    "reshape to a row": (1, "y = Reshape(f, <1,-1>)", ["n0"]),
    "reshape from 4": (4, "y = Reshape(f, <4,-1>)", ["n0"]),
    "flatten at 0": (1, "y = Flatten<axis=0>(f)", ["n0"]),
    "squeeze all": (1, "g = GlobalMaxPool(f) s = Squeeze(g) y = Unsqueeze(s, <0>)", ["n1", "n2"]),
    "shuffle": (1, "a = Reshape(f, <1,2,4,16,8>) b = Transpose<perm=[0,2,1,3,4]>(a) y = Flatten(b)", ["n0"]),
    "groups in the batch": (
        1,
        "a = Reshape(f, <2,4,16,8>) b = Conv(a, w_4x4x1x1) y = Reshape(b, <1,1024>)",
        ["n0", "n2"],
    ),
    "batch second": (
        2,
        "a = Transpose<perm=[1,0,2,3]>(f) b = Reshape(a, <8,2,128>) c = Transpose<perm=[1,0,2]>(b) y = Flatten(c)",
        ["n1"],
    ),
    "slice": (1, "a = Slice(f, <0,2>, <1,6>, <0,1>) y = Flatten(a)", ["n0"]),
    "slice with room": (1, "a = Slice(f, <0>, <16>, <0>) y = Flatten(a)", ["n0"]),
    "concat and slice": (
        1,
        "n = Relu(f) c = Concat<axis=0>(f, n) g = Conv(c, w_8x8x1x1) a = Slice(g, <0>, <1>, <0>) "
        "b = Slice(g, <1>, <2>, <0>) s = Mul(a, b) y = Flatten(s)",
        ["n3", "n4"],
    ),
    "concat and split": (
        2,
        "n = Relu(f) c = Concat<axis=0>(f, n, f) a, b, e = Split<axis=0>(c, <2,2,2>) s = Sum(a, b, e) y = Flatten(s)",
        ["n2"],
    ),
    "tile the batch": (
        1,
        "t = Tile(f, <2,1,1,1>) a, b = Split<axis=0>(t, <1,1>) r = Relu(b) s = Sub(a, r) y = Flatten(s)",
        ["n1"],
    ),
    "expand": (4, "g = GlobalAveragePool(f) e = Expand(g, <4,8,16,8>) s = Sub(f, e) y = Flatten(s)", ["n1"]),
    "expanded token": (1, "t = Expand(w_1x2x1x1, <1,2,16,8>) c = Concat<axis=1>(f, t) y = Flatten(c)", ["n1"]),
    "tiled constant": (4, "t = Tile(p_1x8x1x1, <4,1,1,1>) s = Mul(f, t) y = Flatten(s)", ["n1"]),
    "resize": (1, 'r = Resize<mode="linear">(f, , , <1,8,4,4>) y = Flatten(r)', ["n0"]),
    "mean of the whole crop": (1, "m = ReduceMean<axes=[0,2,3]>(f) s = Sub(f, m) y = Flatten(s)", ["n0"]),
    "length of the whole crop": (1, "a = Flatten(f) m = ReduceL2(a) y = Div(a, m)", ["n1"]),
    "nothing": (1, "y = Flatten(f)", []),
}


@pytest.mark.parametrize("case", TIED)
@pytest.mark.parametrize("batch", ["dynamic", 6])
def test_repaired_and_right_in_plain_onnx_runtime(tmp_path, case, batch):
    old, body, nodes = TIED[case]
    source = graphs.network(tmp_path / "a.onnx", body, batch=old)
    report = reidrt.export(source, tmp_path / "b.onnx", batch=batch)
    assert [repair.split("'")[1] for repair in report.repairs] == nodes
    onnx.checker.check_model(report.path, full_check=True)
    for count in (1, 14, 100) if batch == "dynamic" else (batch,):
        images = graphs.images(count)
        rows = graphs.plain_run(report.path, images)
        assert len(rows) == count
        np.testing.assert_allclose(rows[-3:], graphs.one_by_one(source, images[-3:], old), atol=1e-4)


@pytest.mark.parametrize("case", TIED)
def test_repaired_graphs_reach_the_other_formats(tmp_path, case):
    old, body, _ = TIED[case]
    source = graphs.network(tmp_path / "a.onnx", body, batch=old)
    for target, batch in (("b.xml", "dynamic"), ("b.tflite", 6)):
        assert reidrt.export(source, tmp_path / target, batch=batch).parity.worst_cosine >= 0.9999


@pytest.mark.parametrize("case", ["reshape", "slice", "concat and slice"])
def test_a_batch_size_that_was_edited_by_hand(tmp_path, case):
    """The file says that it is dynamic, and is right only at batch 1."""
    source = graphs.network(tmp_path / "a.onnx", TIED[case][1], batch="n")
    before = reidrt.verify(source)
    assert not before.ok and "batch" in before.problems[0]
    assert reidrt.verify(reidrt.export(source, tmp_path / "b.onnx").path, against=source).ok


def test_old_opsets_hold_their_constants_in_attributes(tmp_path):
    body = "c = Concat<axis=0>(f, f) a, b = Split<axis=0, split=[1,1]>(c) s = Mul(a, b) y = Flatten(s)"
    report = reidrt.export(graphs.network(tmp_path / "a.onnx", body, opset=11), tmp_path / "b.onnx", batch=3)
    assert graphs.plain_run(report.path, graphs.images(3)).shape == (3, 1024)


@pytest.mark.parametrize(
    ("batch", "body", "message"),
    [
        (1, "m = ReduceMean<axes=[0]>(f) s = Add(f, m) y = Flatten(s)", r"node 'n0' \(ReduceMean\) does not keep"),
        (1, "r = Relu(f) s = Softmax<axis=0>(r) t = Mul(f, s) y = Flatten(t)", r"node 'n1' \(Softmax\) mixes"),
        (1, "g = Gather(f, <0>) y = Flatten(g)", r"node 'n0' \(Gather\)"),
        (2, "a, b = Split<axis=0>(f, <1,1>) c = Concat<axis=0>(a, b) y = Flatten(c)", r"'n0' \(Split\) picks single"),
    ],
)
def test_what_cannot_be_repaired_is_named(tmp_path, batch, body, message):
    source = graphs.network(tmp_path / "a.onnx", body, batch=batch)
    with pytest.raises(reidrt.ModelError, match=f"{message}.*ReIDModel runs the file as it is"):
        reidrt.export(source, tmp_path / "b.onnx", batch=4)
    assert list(tmp_path.iterdir()) == [source]
    assert reidrt.ReIDModel(source).embed(tiny.crops(5)).shape == (5, 1024)
