"""The live example. tests/peers runs those that need other trackers."""

import re

import pytest

from tests.support.detectors import detector_file, visitors_video
from tests.support.processes import ROOT, python


@pytest.mark.slow
def test_live(tiny_onnx, tmp_path):
    visitors_video(tmp_path / "a.mp4", [0, 1], length=60)
    options = "--model", tiny_onnx, "--detector", detector_file(tmp_path / "d.onnx"), "--gallery", "g.npz"
    for _ in range(2):  # The second run knows them all.
        done = python(ROOT / "examples/live.py", "a.mp4", *options, cwd=tmp_path)
        assert done.stdout.endswith("2 people so far.\n"), done.stdout + done.stderr
        assert re.search(r"Camera 1: (\d+) arrives\n(.*\n)*Camera 1: \d+ leaves", done.stdout)
