"""What goes wrong around a long-running process. tests/scheduling/test_scheduler.py has forks and failing lanes."""

import errno
import os
import signal
import sys
import threading
import weakref

import numpy as np
import pytest

import reidrt
from tests.support import media, tiny
from tests.support.command import reidrt_command
from tests.support.processes import output_of, python
from tests.support.torch_files import checkpoint_file


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "tflite", "opencv"])
@pytest.mark.slow
def test_loading_and_closing_leaves_no_thread_or_lane(tiny_onnx, backend):
    before, lanes = set(threading.enumerate()), weakref.WeakSet()
    for _ in range(20):
        with reidrt.ReIDModel(tiny_onnx, backend=backend) as model:
            lanes.update(model.loaded.scheduler._lanes)
    del model
    assert set(threading.enumerate()) <= before and not lanes


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_ctrl_c_in_mid_call_harms_nothing(tiny_onnx, backend):
    code = """if True:
        import signal, sys, threading, pytest, reidrt
        from tests.support import tiny

        class Interrupting:
            def __array__(self, *_, **__):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                return tiny.crops(1)[0]

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with reidrt.ReIDModel(sys.argv[1], backend=sys.argv[2]) as model:
            for place in range(6):
                with pytest.raises(KeyboardInterrupt):
                    model([*tiny.crops(place), Interrupting(), *tiny.crops(1) * 5000])
                tiny.assert_rows(model(tiny.crops(7)), tiny.expected(tiny.crops(7)))
        print(threading.active_count())"""
    assert output_of(code, tiny_onnx, backend) == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="OpenVINO sets signal stacks only there")
@pytest.mark.slow
def test_openvino_leaves_no_freed_signal_stack_for_ctrl_c(tmp_path):
    code = """if True:
        import ctypes, gc, sys, numpy, reidrt
        from tests.support import tiny

        def signal_stack():
            gc.collect()
            ctypes.CDLL(None).sigaltstack(None, found := (ctypes.c_size_t * 3)())
            return found[0]

        first = reidrt.ReIDModel(sys.argv[1], backend="openvino")
        stacks, second = {signal_stack()}, reidrt.ReIDModel(sys.argv[1], backend="openvino")
        del first, second
        stacks.add(signal_stack())
        reidrt.export(sys.argv[1], sys.argv[2], precision="int8", calibration=tiny.crops(40))
        print(len(stacks | {signal_stack()}))"""
    path = tiny.onnx_file(tmp_path / "a.onnx", head=[("Conv", np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1))])
    assert output_of(code, path, tmp_path / "a.xml") == "1"


@pytest.fixture
def fill_the_disk(monkeypatch):
    def refuse(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return lambda: monkeypatch.setattr(os, "fsync", refuse)


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
def test_a_full_disk_costs_only_the_cache(tmp_path, cache, fill_the_disk):
    path = checkpoint_file(tmp_path / "a.pt")
    fill_the_disk()
    with pytest.warns(reidrt.ReIDWarning, match="Cannot write to the cache.*No space left"):
        assert reidrt.ReIDModel(path, input_size=(64, 32))(tiny.crops(2)).shape == (2, 512)
    assert not list(cache.glob(".*"))


@pytest.mark.parametrize(
    "line",
    [
        "export M old.onnx --overwrite",
        "embed M in -o old.npz",
        "demo M --picture old.png",
        "match M in in --save-gallery old.g",
    ],
)
def test_a_full_disk_loses_no_file(tiny_onnx, tmp_path, monkeypatch, capsys, fill_the_disk, line):
    monkeypatch.chdir(tmp_path)
    media.crop_folder(tmp_path / "in", 2)
    old = tmp_path / next(word for word in line.split() if word.startswith("old"))
    old.write_bytes(b"old")
    fill_the_disk()
    result = reidrt_command(capsys, *(tiny_onnx if word == "M" else word for word in line.split()), "--overwrite")
    assert result.status == 2 and f"Cannot write {old.name}: No space left" in result.err
    assert old.read_bytes() == b"old" and sorted(tmp_path.iterdir()) == [tmp_path / "in", old]


@pytest.mark.parametrize("arguments", [("reidrt", "doctor"), ("reidrt.demo",), ("reidrt.bench",)])
def test_a_missing_libgl_gets_one_line_with_its_remedy(tmp_path, arguments):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    done = python("-m", *arguments, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and 0 < line.index("apt install libgl1") < line.index("opencv-python-headless")
    assert "apt install libgl1" in python("-c", "from reidrt import ReIDModel", cwd=tmp_path).stderr


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_exit_while_a_daemon_thread_embeds(tiny_onnx, backend):
    code = """if True:
        import sys, threading, time, numpy, reidrt
        model = reidrt.ReIDModel(sys.argv[1], backend=sys.argv[2], preprocess="torchreid")
        def embed():
            while True:
                model.embed(numpy.ones((64, 900, 400, 3), "u1"))
        threading.Thread(target=embed, daemon=True).start()
        time.sleep(0.2)"""
    done = python("-c", code, tiny_onnx, backend)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_no_interrupt_keeps_a_model_from_closing(tiny_onnx):
    before, crops, random = set(threading.enumerate()), tiny.crops(5), np.random.default_rng(0)
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with reidrt.ReIDModel(tiny_onnx) as model:
            for _ in range(1000):
                with pytest.raises(KeyboardInterrupt):
                    # It repeats, since Python drops an interrupt that arrives inside a finaliser.
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0002, 0.002), 5)
                    while True:
                        model.embed(crops)
            signal.setitimer(signal.ITIMER_REAL, 0)
            tiny.assert_rows(model.embed(crops), tiny.expected(crops))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    assert set(threading.enumerate()) <= before
