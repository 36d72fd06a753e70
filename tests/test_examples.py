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
    people = ["0,0,30,60", "50,20,30,60", "110,30,30,60"]
    for name, seen in (("a.txt", people[:2]), ("b.txt", people[1:])):
        (tmp_path / name).write_text(
            "".join(f"{n},{track},{box},1\n" for n in (1, 2) for track, box in enumerate(seen))
        )
    files = "a.avi", "a.txt", "a.avi", "b.txt", "--gallery", "g"
    *_, second, third = (python(ROOT / "examples/two_cameras.py", tiny_onnx, *files, cwd=tmp_path) for _ in range(3))
    assert second.stdout == third.stdout, third.stderr
    assert re.fullmatch(r"Camera A saw 2 ids and camera B 2. Both saw: \[\d\]\n", third.stdout)
