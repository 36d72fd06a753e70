"""Follows the tutorial. It installs a package, so .ci/run gives it an environment of its own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from reidrt import zoo
from tests.support import hub, manual


def test_the_tutorial_from_top_to_bottom(data, tmp_path):
    shutil.copy(data / "pets09/vtest.avi", tmp_path / "video.avi")
    for script in manual.blocks(manual.TUTORIAL, "python"):
        (tmp_path / script.split()[1]).write_text(script)  # Each starts with its name, as a comment.

    wanted = zoo.ZOO[zoo.RECOMMENDED]
    weights = (data / "checkpoints/osnet_x0_25_msmt17.pt").read_bytes()
    with hub.serving({(wanted.repository, wanted.revision, wanted.file): weights}, tmp_path / "hub") as (settings, _):
        settings["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-ec", "".join(manual.blocks(manual.TUTORIAL, "sh"))],
            cwd=tmp_path,
            env={name: str(value) for name, value in (os.environ | settings).items() if value is not None},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr

    tracks, people = map(int, re.search(r"(\d+) tracks became (\d+) people", done.stdout).groups())
    assert 9 <= people <= 13 and people < tracks / 2  # The clip has ten people.
    ids = np.loadtxt(tmp_path / "people.txt", delimiter=",")[:, 1]
    assert len(list(tmp_path.glob("sheets/*.png"))) == len(set(ids[ids <= people])) == people
    pairs = re.findall(r"Person (\d+) looks most like person (\d+)", done.stdout)
    assert len(pairs) >= 3 and all(first == second for first, second in pairs)
