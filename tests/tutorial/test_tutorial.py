"""Follows the tutorial. .ci/run gives it an environment in which the wheel is installed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

from reidrt.footage import Video
from tests.support import manual


def test_the_tutorial_from_top_to_bottom(data, zoo_mirror, tmp_path):
    shutil.copy(data / "clips/one-by-one/video.mp4", tmp_path / "video.mp4")
    tracks = np.loadtxt(data / "clips/one-by-one/bytetrack.txt", delimiter=",")
    video = Video(tmp_path / "video.mp4")

    def frame_of(visitor):
        own = tracks[tracks[:, 1] == np.unique(tracks[:, 1])[visitor]]
        number, _, left, top, width, height = own[len(own) // 2, :6].astype(int).clip(0)
        frame = video.frame(number - 1)
        return frame, frame[top : top + height, left : left + width]

    (tmp_path / "staff/Ada").mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "staff/Ada/1.jpg"), frame_of(0)[1])
    cv2.imwrite(str(tmp_path / "photo.jpg"), frame_of(2)[0])
    for script in manual.blocks(manual.TUTORIAL, "python"):
        (tmp_path / script.split()[1]).write_text(script)  # Each starts with its name, as a comment.
    (tmp_path / "scene.json").write_text(manual.blocks(manual.TUTORIAL, "json")[0])

    done = subprocess.run(
        ["bash", "-ec", "".join(manual.blocks(manual.TUTORIAL, "sh"))],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"(?:Found|became) (\d+) people", done.stdout) == ["6", "6", "6", "5", "6"], done.stdout
    crossings = (tmp_path / "shop/crossings.csv").read_text()
    assert crossings.count(",door,entrance,in,2026-03-01 ") == 5 and " 09:59:" in crossings and " 10:00:" in crossings
    assert "1 (Ada)" in done.stdout and "photo.jpg probably shows person 3" in done.stdout
    assert (tmp_path / "results/video.people.mp4").exists() and len(list(tmp_path.glob("sheets/*.png"))) >= 5
