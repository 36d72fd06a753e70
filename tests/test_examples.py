"""The live example. tests/peers runs those that need other trackers."""

import http.server
import itertools
import re
import subprocess
import sys
import threading

import pytest

from tests.support import media, story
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


@pytest.fixture
def cameras(tmp_path):
    """A server whose stream at /open drops after a second, and which refuses any other."""
    content = media.encoded(tmp_path / "a.ts", story.frames_of(story.doorway([0]))).read_bytes()

    class Camera(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/open" else 401)
            self.end_headers()
            self.wfile.write(content)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_live_opens_a_dropped_stream_again_and_names_a_refusal_at_once(tiny_onnx, tmp_path, cameras):
    options = "--model", tiny_onnx, "--detector", detector_file(tmp_path / "d.onnx")
    command = [sys.executable, ROOT / "examples/live.py", *options, f"{cameras}/open"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        drops = list(itertools.islice((line for line in process.stderr if "has dropped" in line), 2))
        process.kill()
    assert len(drops) == 2
    done = python(*command[1:], f"{cameras}/locked", cwd=tmp_path)
    assert done.returncode == 1 and "Cannot open camera 2" in done.stderr
