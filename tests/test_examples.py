"""The examples that need no tracker. tests/peers runs the rest."""

import re

import pytest

from tests.support import media, tiny
from tests.support.detectors import detector_file, visitors_video
from tests.support.processes import ROOT, python


def test_embed_frame(tiny_onnx, tmp_path):
    image = media.image_file(tmp_path / "a.png", tiny.frame())
    done = python(ROOT / "examples/embed_frame.py", tiny_onnx, image, "0,0,20,40", "0,0,20,40")
    assert done.stdout.endswith("[[0. 0.]\n [0. 0.]]\n"), done.stderr


@pytest.mark.slow
def test_live(tiny_onnx, tmp_path):
    visitors_video(tmp_path / "a.mp4", [0, 1], length=60)
    visitors_video(tmp_path / "b.mp4", [2], length=60)
    options = "--model", tiny_onnx, "--detector", detector_file(tmp_path / "d.onnx"), "--gallery", "g.npz"
    for _ in range(2):  # The second run knows them all.
        done = python(ROOT / "examples/live.py", "a.mp4", "b.mp4", *options, cwd=tmp_path)
        assert done.stdout.endswith("3 people so far.\n"), done.stdout + done.stderr
        assert re.search(r"Camera 1: (\d+) arrives\n(.*\n)*Camera 1: \d+ leaves", done.stdout)
