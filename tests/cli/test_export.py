"""export, verify and inspect on the command line."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support import graphs, tiny

MIXING = [("ReduceMean", {"axes": [0]}), ("Add", "x", "features")]


def test_export_then_verify(run, tiny_onnx):
    result = run("export", tiny_onnx, "[b].tflite", "--precision", "fp16", "--batch", 4, "--preprocess", "unit")
    assert result.status == 0
    assert all(
        text in result.out for text in ("Wrote [b].tflite", "fp16, batch 4", "nearest neighbours kept", "in FP32")
    )
    assert run("verify", "[b].tflite").out.endswith("OK\n")
    result = run("verify", "[b].tflite", "--against", tiny_onnx, "--json")
    assert result.status == 1 and result.json()["cause"].startswith("wrong scaling")
    assert run("verify", "[b].tflite", "--against", tiny_onnx, "--preprocess", "torchreid").status == 0


@pytest.mark.slow
def test_int8_shows_progress_and_keeps_the_json_clean(run, tmp_path):
    (tmp_path / "crops").mkdir()
    for number, crop in enumerate(tiny.crops(40)):
        cv2.imwrite(f"crops/{number}.png", crop)
    source = graphs.network(tmp_path / "a.onnx", "y = Flatten(f)")
    result = run("export", source, "b.xml", "--precision", "int8", "--calibration", "crops", "--json")
    assert result.json()["parity"]["crops"] == 8 and "Calibrating: 16 of 32 crops" in result.err


def test_exit_status(run, tiny_onnx, tmp_path):
    faulty = tiny.onnx_file(tmp_path / "a.onnx", tail=MIXING)
    assert run("export", faulty, "b.onnx").status == 1 and not Path("b.onnx").exists()
    assert "checked  no" in run("export", faulty, "b.onnx", "--no-check").out
    assert run("export", faulty, "b.onnx", "--overwrite").status == 1
    assert run("verify", "b.onnx").status == 1
    for arguments in (
        ["b.onnx"],
        ["c.onnx", "--batch", "-1"],
        ["c.onnx", "--device", "cuda:99"],
        ["c.xml", "--backend", "tflite"],
    ):
        result = run("export", tiny_onnx, *arguments)
        assert (result.status, result.out) == (2, "") and result.err.splitlines()[-1].startswith("Error: ")
    assert run("verify", "absent.onnx").status == run("inspect", "absent.onnx").status == 2


@pytest.mark.parametrize("suffix", ["onnx", "xml", "tflite"])
def test_inspect_counts_by_hand(run, tmp_path, suffix):
    body = "d = Conv<group=8>(f, w_8x1x3x3, w_8) g = Flatten(d) y = Gemm(g, w_672x10, w_10)"
    run("export", graphs.network(tmp_path / "a.onnx", body), f"b.{suffix}", "--batch", 2)
    found = run("inspect", f"b.{suffix}", "--json").json()
    assert found["multiply_adds"] == 16 * 8 * 8 * 27 + 14 * 6 * 8 * 9 + 6720
    assert found["parameters"] == 216 + 80 + 6730 + (8 if suffix == "tflite" else 0)  # TFLite gives the stem a bias.
    assert (found["batch"], found["precision"], found["preprocess_source"]) == ("fixed at 2", "fp32", "metadata")


def test_inspect_names_batch_hazards(run, tmp_path):
    assert "none found" in run("inspect", tiny.onnx_file(tmp_path / "a.onnx")).out
    assert (
        "node 'n0' (Reshape) is tied"
        in run("inspect", graphs.network(tmp_path / "b.onnx", "y = Reshape(f, <1,-1>)")).out
    )
    assert "'node3' (ReduceMean)" in run("inspect", tiny.onnx_file(tmp_path / "c.onnx", tail=MIXING)).out
    assert "(RESHAPE) holds" in run("inspect", tiny.tflite_file(tmp_path / "d.tflite", reshape_batch=1)).out
    tail = [("Reshape", np.array([1, 8, 8])), ("Neg",), ("Flatten",)]
    assert "(Reshape) holds" in run("inspect", tiny.ir_file(tmp_path / "e.xml", batch=1, tail=tail)).out


def test_inspect_lists_what_cannot_be_loaded(run, tmp_path):
    result = run("inspect", tiny.onnx_file(tmp_path / "a.onnx", tail=[("Neg",)], outputs=["features"]))
    assert result.status == 0 and "'result' float32 (?, 64)" in result.out and "'features'" in result.out
    result = run("inspect", tiny.onnx_file(tmp_path / "b.onnx", size=("h", "w")))
    assert result.status == 0 and "cannot run" in result.out


def test_inspect_a_real_checkpoint(run, data):
    found = run("inspect", data / "checkpoints/osnet_x0_25_msmt17.pt", "--json").json()
    assert (found["architecture"], round(found["multiply_adds"] / 1e6, 1), found["hazards"]) == (
        "osnet_x0_25",
        82.3,
        [],
    )
