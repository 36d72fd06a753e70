"""The examples that need no tracker. tests/peers runs the rest."""

import re

from tests.support import media, tiny
from tests.support.processes import ROOT, python


def test_embed_frame(tiny_onnx, tmp_path):
    image = media.image_file(tmp_path / "a.png", tiny.frame())
    done = python(ROOT / "examples/embed_frame.py", tiny_onnx, image, "0,0,20,40", "0,0,20,40")
    assert done.stdout.endswith("[[0. 0.]\n [0. 0.]]\n"), done.stderr


def test_two_cameras(tiny_onnx, tmp_path):
    media.video_file(tmp_path / "a.avi", [tiny.frame()] * 3)
    people = [(0, 0, 30, 60), (50, 20, 80, 80), (110, 30, 140, 90)]
    media.detection_file(tmp_path / "a.txt", [1, 1], people[:2])
    media.detection_file(tmp_path / "b.txt", [2, 3], people[1:])
    files = "a.avi", "a.txt", "a.avi", "b.txt", "--gallery", "g", "--threshold", "0.05"
    first, again = (python(ROOT / "examples/two_cameras.py", tiny_onnx, *files, cwd=tmp_path).stdout for _ in range(2))
    assert first == again and re.fullmatch(r"Camera A saw 2 ids and camera B 2. Both saw: \[\d\]\n", first)
