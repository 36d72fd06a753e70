"""`--ray` on a real Ray, in a network namespace that holds only the loopback address."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import reidrt
from tests.support import media, tiny
from tests.support.detectors import detector_file, visitors_video
from tests.support.processes import ROOT

ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
# Every Python process of the run loads this. It notes where they try to connect, and kills the first worker
# that opens the image named in KILL_AT, or with KILL_ALL each one.
WATCHER = """
import os, sys

def watch(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
        with open(os.environ["WATCHED"] + "/addresses", "a") as log:
            print(repr(arguments[1] if event == "socket.connect" else arguments[0]), file=log)
    elif event == "open" and str(arguments[0]).endswith(os.environ.get("KILL_AT", "\\0")):
        try:
            os.mkdir(os.environ["WATCHED"] + "/killed")
        except FileExistsError:
            if "KILL_ALL" not in os.environ:
                return
        os.kill(os.getpid(), 9)

sys.addaudithook(watch)
"""


def embed(folder, *arguments, command="embed", **environment):
    """The exit status, the output, the messages, and the addresses that anything listened on."""
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(WATCHER)
    environment |= {"PYTHONPATH": f"{folder / 'site'}:{ROOT}", "WATCHED": str(folder), "HOME": str(folder)}
    command = [*ISOLATED, sys.executable, "-m", "reidrt", command, *map(str, arguments), "--json"]
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = subprocess.Popen(command, cwd=folder, env=os.environ | environment, stdout=out, stderr=err)
    listening, net, deadline = set(), Path(f"/proc/{process.pid}"), time.monotonic() + 240
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.5)
        with contextlib.suppress(OSError):
            if (net / "ns/net").readlink() != Path("/proc/self/ns/net").readlink():
                lines = [
                    line.split() for name in ("tcp", "tcp6") for line in (net / "net" / name).read_text().splitlines()
                ]
                listening |= {line[1].partition(":")[0] for line in lines if line[3] == "0A"}
    process.kill()
    return process.wait(), (folder / "out").read_text(), (folder / "err").read_text(), listening


def test_a_killed_worker_loses_no_row_and_nothing_leaves_the_machine(tiny_onnx, tmp_path):
    crops = media.crop_folder(tmp_path / "in", 2100)
    (tmp_path / "in/00007.png").write_bytes(b"x")
    status, out, err, listening = embed(tmp_path, tiny_onnx, "in", "-o", "a.npz", "--ray", "local", KILL_AT="01100.png")
    assert status == 0, err
    assert (tmp_path / "killed").exists() and json.loads(out)["invalid"] == 1 and "00007.png" in err
    tiny.assert_rows(np.delete(np.load(tmp_path / "a.npz")["embeddings"], 7, 0), np.delete(tiny.expected(crops), 7, 0))
    assert listening and all(address.endswith(("0100007F", "01000000")) for address in listening)
    addresses = (tmp_path / "addresses").read_text().splitlines() if (tmp_path / "addresses").exists() else []
    assert [line for line in addresses if not any(own in line for own in ("127.0.0.1", "::1", "localhost", "'/"))] == []


def test_a_part_that_kills_every_worker_is_named(tiny_onnx, tmp_path):
    media.crop_folder(tmp_path / "in", 20)
    arguments = tiny_onnx, "in", "-o", "a.npz", "--ray", "local"
    status, out, err, _ = embed(tmp_path, *arguments, KILL_AT="00011.png", KILL_ALL="1")
    assert (status, out) == (2, "") and "the part that holds rows 0 to 19" in err
    assert not (tmp_path / "a.npz").exists()


def test_a_repeated_notice_stays_off_standard_output(tiny_onnx, tmp_path):
    """Ray holds repeats back until it shuts down."""
    script = """
import sys
from reidrt.cli.ray_session import cluster_at
with cluster_at("local", sys.argv[1], {}):
    import ray
    for _ in range(2):
        ray._private.worker.print_to_stdstream({"lines": ["A worker died"], "pid": "raylet", "is_err": False}, False)
"""
    command, environment = [*ISOLATED, sys.executable, "-c", script, tiny_onnx], os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout, done.stderr.count("A worker died")) == (0, "", 2)


def test_a_video_gives_the_rows_of_one_machine(tiny_onnx, tmp_path):
    clip = media.clip(tmp_path, length=60, count=2500)
    status, _, err, _ = embed(tmp_path, tiny_onnx, "a.avi", "--boxes", "det.txt", "-o", "a.npz", "--ray", "local")
    assert status == 0, err
    tiny.assert_rows(np.load(tmp_path / "a.npz")["embeddings"], media.expected_rows(*clip))


def test_people_gives_the_result_of_one_machine_though_a_worker_is_killed(tiny_onnx, tmp_path):
    (tmp_path / "door").mkdir()
    for minute in range(4):  # The untrained model takes visitors 0 and 2 for one, so 0 stays away.
        visitors_video(tmp_path / f"door/20260301_090{minute}00.mp4", [minute + 1, 7])
    detector = detector_file(tmp_path / "d.onnx")
    arguments = "door", "-o", "results", "--model", tiny_onnx, "--detector", detector, "--ray", "local"
    # The command itself opens the file by its relative name, and a worker by its whole one.
    environment = {"KILL_AT": "/door/20260301_090200.mp4", "REIDRT_CACHE_DIR": str(tmp_path / "cache")}
    status, out, err, _ = embed(tmp_path, *arguments, command="people", **environment)
    assert status == 0 and (tmp_path / "killed").exists(), err
    alone = reidrt.find_people(tmp_path / "door", model=tiny_onnx, detector=detector)
    assert json.loads(out)["people"] == len(alone.people) == 5
    rows = np.loadtxt(tmp_path / "results/door.people.txt", delimiter=",")
    np.testing.assert_allclose(rows[:, :7], alone.tracks["door"], atol=0.006)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--ray local --input-size 64x32", "On a Ray worker: "),
        ("--ray local --threads 9999", "A worker needs 9999 CPU(s)"),
        ("--ray auto", "Cannot use Ray at 'auto'"),
    ],
)
def test_what_cannot_run_is_an_error_and_no_wait(tiny_onnx, tmp_path, line, message):
    media.crop_folder(tmp_path / "in", 2)
    status, out, err, _ = embed(tmp_path, tiny_onnx, "in", "-o", "a.npz", *line.split())
    assert (status, out) == (2, "") and message in err and "Traceback" not in err
