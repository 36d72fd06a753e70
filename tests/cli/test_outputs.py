"""No command destroys one of its own inputs."""

import onnx
import pytest

from tests.support import media, tiny
from tests.support.command import reidrt_command


@pytest.mark.parametrize(
    "line",
    [
        "export m.onnx m.xml --overwrite",
        "match m.onnx crops/00000.png crops --picture crops/00001.png",
        "match m.onnx crops/00000.png crops --save-gallery crops/00001.png",
        "match m.onnx crops crops --save-gallery m.onnx",
        "match m.onnx crops crops --save-gallery m.bin",
        "demo m.onnx --images crops --picture crops/00001.png",
        "eval m.onnx crops --picture crops/00001.png",
        "embed m.onnx crops --boxes det.npz -o det.npz",
    ],
)
def test_an_input_is_refused_as_an_output(tmp_path, monkeypatch, capsys, line):
    monkeypatch.chdir(tmp_path)
    tiny.onnx_file(tmp_path / "m.onnx", external="m.bin")
    media.crop_folder(tmp_path / "crops", 3)
    media.detection_file(tmp_path / "det.npz", [1], [(0, 0, 9, 9)])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    result = reidrt_command(capsys, *line.split())
    assert result.status == 2 and "would destroy" in result.err
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_file_may_be_exported_onto_itself(tmp_path, capsys):
    path = tiny.onnx_file(tmp_path / "m.onnx", batch=1)
    assert reidrt_command(capsys, "export", path, path, "--overwrite").status == 0
    assert onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_param


def test_a_name_that_is_too_long(tiny_onnx, tmp_path, capsys):
    media.crop_folder(tmp_path, 2)
    assert reidrt_command(capsys, "embed", tiny_onnx, tmp_path, "-o", tmp_path / f"{'a' * 300}.npz").status == 2
