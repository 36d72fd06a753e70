"""Running Python as a user would, in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd=None, offline=False, **environment):
    """A variable that is given as None is removed. `offline` runs it in a network namespace, if there can be one."""
    isolation = ["unshare", "--net", "--map-root-user"] if offline else []
    if offline:
        environment |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
        isolation *= subprocess.run([*isolation, "true"], capture_output=True).returncode == 0
    merged = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    return subprocess.run(
        [*isolation, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={key: str(value) for key, value in merged.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=240,
    )


def output_of(code, *arguments, **environment):
    done = python("-c", code, *arguments, **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
