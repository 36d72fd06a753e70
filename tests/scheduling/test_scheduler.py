import gc
import os
import random
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import reidrt
from reidrt.files import HashedFiles
from reidrt.images.crops import Crop
from reidrt.scheduling import BackendOptions, Placement, RunnerRequest, Scheduler, cores
from reidrt.specs.description import BatchRule, Network, TensorSpec
from tests.support import tiny
from tests.support.processes import output_of


class Echo:
    """A network of one pixel that returns it, and records how it was called."""

    def __init__(self, **placement):
        self.calls = []
        self.placement = placement

    def runners(self, placement, request):
        def run(images):
            self.calls.append((len(images), request.threads))
            return [images]

        return [run] * request.count


def scheduler(backend, rule, lanes):
    port = TensorSpec("x", (None, 3, 1, 1), "float32")
    network = Network(HashedFiles("echo", Path(), ()), "onnx", port, (port,), (0,), "nchw", (1, 1), rule, "fp32")
    placement = Placement(network, BackendOptions(), **backend.placement)
    return closing(Scheduler(backend.runners, placement, RunnerRequest(lanes, 1, rule, reidrt.Preprocess())))


def numbered(index):
    return Crop(np.array([[[index % 256, index // 256, 1]]], np.uint8), "rgb")


def lane_threads():
    return {thread for thread in threading.enumerate() if thread.name == "reidrt-lane"}


@pytest.mark.parametrize("runs_on_caller_thread", [False, True])
@pytest.mark.parametrize("lanes", [1, 2, 3, 8])
@pytest.mark.parametrize("bounds", [(1, 1), (1, 2), (1, 32), (4, 4), (3, 7)])
def test_any_count_under_any_rule(lanes, bounds, runs_on_caller_thread):
    backend = Echo(runs_on_caller_thread=runs_on_caller_thread)
    with scheduler(backend, BatchRule(*bounds), lanes) as running:
        for count in [*range(1, 40), 300]:
            (rows,) = running.run(numbered, count)
            assert (rows[:, 0] + 256 * rows[:, 1]).tolist() == list(range(count))
    assert all(bounds[0] <= size <= bounds[1] for size, _ in backend.calls)


@pytest.mark.parametrize("seed", range(40))
def test_row_i_is_crop_i_for_random_rules_lanes_callers_and_counts(seed):
    chance = random.Random(seed)
    backend = Echo(
        runs_on_caller_thread=chance.random() < 0.5,
        static_shapes=seed % 3 == 0,
        device=chance.choice(["cpu", "cpu", "cuda:0"]),
    )
    least = chance.choice([1, 1, 2, 5])
    rule = BatchRule(least, least + chance.choice([0, 1, 3, 30]))

    def call(first, count):
        (rows,) = running.run(lambda index: numbered(first + index), count)
        assert (rows[:, 0] + 256 * rows[:, 1]).tolist() == list(range(first, first + count))

    with scheduler(backend, rule, chance.randint(1, 6)) as running, ThreadPoolExecutor(chance.randint(1, 8)) as pool:
        list(pool.map(call, range(0, 4000, 100), [chance.randint(1, 70) for _ in range(40)]))
    assert all(rule.limit(size) == size for size, _ in backend.calls)


def test_a_lone_caller_works_as_a_lane():
    backend, seen = Echo(runs_on_caller_thread=True), set()
    with scheduler(backend, BatchRule(1, 1), 1) as running:
        running.run(lambda index: seen.add(threading.current_thread()) or numbered(index), 4)
    assert seen == {threading.current_thread()}


def test_a_lone_or_leftover_crop_gets_several_cores():
    backend = Echo()
    with scheduler(backend, BatchRule(1, 1), 2) as running:
        for count in (1, 2, 3):
            running.run(numbered, count)
    assert [threads for _, threads in backend.calls] == [2, 1, 1, 1, 1, 2]


def test_lanes_prepare_their_own_crops_side_by_side():
    together, seen = threading.Barrier(3, timeout=30), set()

    def fetch(index):
        seen.add(threading.current_thread())
        together.wait()
        return numbered(index)

    with scheduler(Echo(), BatchRule(1, 1), 3) as running:
        running.run(fetch, 6)
        assert len(seen) == 3 and seen <= lane_threads()


def test_many_callers_share_the_lanes():
    seen = set()

    def fetch(index):
        seen.add(threading.current_thread())
        return numbered(index)

    with scheduler(Echo(), BatchRule(1, 1), 1) as running, ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda count: running.run(fetch, count), range(1, 30)))
    assert len(seen) == 1


def test_a_long_call_does_not_starve_a_short_one():
    started, served = threading.Event(), threading.Event()

    def slow(index):
        started.set()
        assert served.wait(0.01) or index < 2999, "the short call waited for the whole long one"
        return numbered(index)

    with scheduler(Echo(), BatchRule(1, 1), 1) as running, ThreadPoolExecutor(1) as pool:
        long_call = pool.submit(running.run, slow, 3000)
        started.wait()
        running.run(numbered, 2)
        served.set()
        assert len(long_call.result()[0]) == 3000


def test_an_error_in_one_lane_reaches_the_caller_and_harms_nothing():
    def fetch(index):
        if index == 5:
            raise KeyError("crop 5")
        return numbered(index)

    with scheduler(Echo(), BatchRule(1, 2), 2) as running:
        with pytest.raises(KeyError, match="crop 5"):
            running.run(fetch, 20)
        assert running.run(numbered, 20)[0][:, 0].tolist() == list(range(20))


def test_closing_in_mid_call_lets_the_call_finish():
    before = lane_threads()
    with scheduler(Echo(), BatchRule(1, 1), 2) as running:

        def fetch(index):
            running.close()
            return numbered(index)

        assert running.run(fetch, 9)[0][:, 0].tolist() == list(range(9))
        assert lane_threads() <= before
        with pytest.raises(reidrt.ReIDError, match="has been closed"):
            running.run(numbered, 1)


def test_dropping_a_model_stops_its_threads(tiny_onnx):
    before = lane_threads()
    model = reidrt.ReIDModel(tiny_onnx)
    assert len(lane_threads() - before) == model.info.threads
    del model
    gc.collect()
    assert lane_threads() <= before


def test_idle_lanes_keep_no_frame_alive(model):
    frame = tiny.frame()
    watch = weakref.ref(frame)
    model.embed_boxes(frame, [[0, 0, 20, 40]] * 4)
    del frame
    for _ in range(3):
        model.embed(tiny.crops(4))  # By now every lane has left the first call.
    assert watch() is None


def test_memory_for_inputs_is_bounded(model):
    crops = (np.full((200, 100, 3), index % 256, np.uint8) for index in range(3000))  # 180 MB in all.
    tracemalloc.start()
    try:
        assert len(model.embed(crops)) == 3000
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


def test_threads_option_is_an_upper_bound(tiny_onnx):
    assert reidrt.ReIDModel(tiny_onnx, threads=1).info.threads == 1
    assert reidrt.ReIDModel(tiny_onnx, threads=9999).info.threads == cores.usable_cores()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity on this system")
def test_cpu_affinity_is_respected(tiny_onnx):
    code = """if True:
        import os, sys
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import reidrt
        print(reidrt.ReIDModel(sys.argv[1]).info.threads)"""
    assert output_of(code, tiny_onnx) == "1"


@pytest.mark.parametrize(("text", "quota"), [("150000 100000\n", 2), ("50000 100000\n", 1), ("max 100000\n", None)])
def test_container_quota(tmp_path, monkeypatch, text, quota):
    (tmp_path / "cpu.max").write_text(text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    assert cores._quota() == quota


def test_the_quota_of_a_service(tmp_path, monkeypatch):
    (tmp_path / "system.slice/a.service").mkdir(parents=True)
    (tmp_path / "system.slice/cpu.max").write_text("300000 100000")
    (tmp_path / "system.slice/a.service/cpu.max").write_text("500000 100000")
    (tmp_path / "membership").write_text("0::/system.slice/a.service\n")
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    assert cores._quota() == 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
@pytest.mark.parametrize("backend", ["onnxruntime", "openvino", "tflite"])
def test_a_forked_child_is_told_why_and_does_not_hang(tmp_path, backend):
    code = """if True:
        import os, sys, numpy as np, reidrt
        model, crops = reidrt.ReIDModel(sys.argv[1]), [np.zeros((9, 9, 3), np.uint8)] * 4
        if not (child := os.fork()):
            try:
                model(crops)
            except reidrt.ReIDError as error:
                print(error, flush=True)
            model.close()
            del model
            os._exit(0)
        os.waitpid(child, 0)
        print(len(model(crops)))"""
    message, count = output_of(code, tiny.for_backend(backend, tmp_path)).splitlines()
    assert "before this process forked" in message and count == "4"


def test_a_camera_thread_may_outlive_the_main_thread(tiny_onnx):
    code = """if True:
        import sys, threading, numpy as np, reidrt
        model = reidrt.ReIDModel(sys.argv[1])
        def camera():
            threading.main_thread().join()
            print(len(model([np.zeros((9, 9, 3), np.uint8)] * 4)))
        threading.Thread(target=camera).start()"""
    assert output_of(code, tiny_onnx) == "4"
