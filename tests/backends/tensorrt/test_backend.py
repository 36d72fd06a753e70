"""The TensorRT back end beyond the shared contract: devices, graphs, failures and what it frees."""

import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from reidrt import BackendUnavailableError, ModelError, ReIDError, ReIDModel
from reidrt.backends.tensorrt import toolkit
from reidrt.images.crops import Crop
from tests.support import nvidia, tiny

everywhere = pytest.mark.parametrize("where", ["stand_ins", nvidia.ON_REAL_CUDA, nvidia.ON_REAL_TENSORRT])


@pytest.fixture
def engine(stand_ins, tmp_path):
    return tiny.engine_file(tmp_path / "a.engine")


def plan_file(world, path, *, options=(), **fields):
    graph = onnx.load(tiny.onnx_file(path.with_suffix(".onnx"), **{"batch": 2} | dict(options)))
    path.write_bytes(world.plan(graph, **fields))
    return path


def assert_right(model, counts=(1, 8, 3, 21, 2), atol=1e-4):
    for count in counts:
        tiny.assert_rows(model.embed(tiny.crops(count, count)), tiny.expected(tiny.crops(count, count)), atol)


@pytest.mark.parametrize("suffix", [".engine", ".plan", ".TRT"])
def test_suffixes(engine, suffix):
    assert_right(ReIDModel(engine.rename(engine.with_suffix(suffix))))


def test_a_crowd_is_split_at_the_profile_and_allocates_nothing(engine, stand_ins, fake_driver):
    with ReIDModel(engine) as model:
        assert_right(model)
        del stand_ins.batches[:], fake_driver.calls[:]
        assert_right(model, [19])
        assert sorted(stand_ins.batches) == [3, 8, 8]
        assert not {"cuMemAlloc", "cuMemHostAlloc", "cuStreamCreate"} & set(fake_driver.calls)


def test_the_next_chunk_is_prepared_while_the_last_runs(engine, stand_ins, monkeypatch):
    monkeypatch.setattr("reidrt.loading.network.usable_cores", lambda: 2)
    running, overlapped, crops = threading.Event(), threading.Event(), tiny.crops(16)

    def fetch(index):
        if index == 15:
            assert running.wait(30)
            overlapped.set()
        return Crop(crops[index], "bgr")

    def slow(rows):
        running.set()
        assert overlapped.wait(30)
        return rows

    with ReIDModel(engine) as model:
        stand_ins.distort = slow
        tiny.assert_rows(model.loaded.scheduler.run(fetch, 16)[0], tiny.expected(crops, normalize=False))


@everywhere
def test_half_precision_input_and_output(request, tmp_path, where):
    request.getfixturevalue(where)
    half = {"dtype": "float16", "tail": [("Cast", {"to": onnx.TensorProto.FLOAT16})], "output_type": "float16"}
    with ReIDModel(tiny.engine_file(tmp_path / "a.engine", **half)) as model:
        assert (model.info.input_dtype, model.info.precision) == ("float16", "fp16")
        assert_right(model, atol=1e-3)


@everywhere
@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_many_threads_with_changing_crowds(request, tmp_path, where, cuda_graphs):
    request.getfixturevalue(where)
    model = ReIDModel(tiny.engine_file(tmp_path / "a.engine"), cuda_graphs=cuda_graphs)
    with model, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda turn: assert_right(model, [turn % 19 + 1]), range(200)))


@pytest.mark.parametrize("where", ["stand_ins", nvidia.ON_REAL_CUDA])
@pytest.mark.parametrize("capture", ["works", "refused", "spoiled"])
def test_graphs_replay_or_give_way(request, tmp_path, where, capture):
    world = request.getfixturevalue(where)
    world.capture = capture
    with ReIDModel(tiny.engine_file(tmp_path / "a.engine"), cuda_graphs=True) as model:
        if capture == "works":
            world.refused.add("execute_async_v3")  # A replay does not go through it.
        del world.batches[:]
        assert_right(model)
        assert set(world.batches) == {1, 2, 8}


def test_graphs_are_opt_in(engine, fake_driver):
    assert_right(ReIDModel(engine))
    assert "cuStreamBeginCapture" not in fake_driver.calls


def test_a_second_gpu_leaves_the_callers_device_alone(stand_ins, fake_driver, tiny_onnx):
    fake_driver.stack.append(1)
    with ReIDModel(tiny_onnx, backend="tensorrt", device="cuda:1") as model:
        assert_right(model)
        assert model.info.device == "cuda:1"
        assert {thing.device for thing in fake_driver.things.values()} == {1}
    assert fake_driver.stack.pop() == 1
    with pytest.raises(BackendUnavailableError, match="no cuda:2: this process sees 2"):
        ReIDModel(tiny_onnx, backend="tensorrt", device="cuda:2")


@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_close_frees_everything_at_once(engine, fake_driver, cuda_graphs):
    gc.disable()
    try:
        model = ReIDModel(engine, cuda_graphs=cuda_graphs)
        assert_right(model)
        assert fake_driver.things
        model.close()
        assert fake_driver.things == {}
    finally:
        gc.enable()


@pytest.mark.parametrize("method", ["set_input_shape", "execute_async_v3"])
def test_a_false_return_is_an_error_and_never_a_stale_row(engine, stand_ins, method):
    with ReIDModel(engine) as model:
        assert_right(model, [5])
        stand_ins.refused.add(method)
        with pytest.raises(ModelError, match="a.engine failed on a batch .* TensorRT could not .*(profile|are set)"):
            model.embed(tiny.crops(3))
        stand_ins.refused.clear()
        assert_right(model, [3, 5])


@pytest.mark.parametrize("method", ["create_execution_context", "set_tensor_address", "set_input_shape"])
def test_a_refusal_while_loading_leaks_nothing(engine, stand_ins, method):
    stand_ins.refused.add(method)
    with pytest.raises(ModelError, match="Cannot load .*a.engine.* TensorRT could not"):
        ReIDModel(engine)


@pytest.mark.parametrize(
    ("function", "after"),
    [("cuStreamCreate", 0), ("cuMemAlloc", 2), ("cuMemAlloc", 3), ("cuMemHostAlloc", 1), ("cuGraphInstantiate", 1)],
)
def test_no_memory_while_loading_leaks_nothing(engine, fake_driver, function, after):
    fake_driver.fail(function, "OUT_OF_MEMORY", after=after)
    with pytest.raises(ReIDError, match=f"{function} failed on cuda:0 .* lower `max_batch`"):
        ReIDModel(engine, cuda_graphs=True)


@pytest.mark.parametrize("function", ["cuMemcpyHtoDAsync", "cuStreamSynchronize", "cuCtxPushCurrent"])
def test_a_cuda_failure_in_a_call_is_raised(engine, fake_driver, function):
    with ReIDModel(engine) as model:
        fake_driver.fail(function, "LAUNCH_FAILED")
        with pytest.raises(ReIDError, match=f"{function} failed on cuda:0 with CUDA_ERROR_LAUNCH_FAILED"):
            model.embed(tiny.crops(3))
        assert_right(model)


def test_overflow_on_the_gpu_is_not_returned(engine, stand_ins):
    with ReIDModel(engine) as model:
        stand_ins.distort = lambda rows: rows * np.nan
        with pytest.raises(ModelError, match="non-finite"):
            model.embed(tiny.crops(2))


@pytest.mark.parametrize(
    ("fields", "cause"), [({"version": "10.3.0"}, "Version tag"), ({"gpu": "Another"}, "incompatible device")]
)
def test_an_engine_from_elsewhere_says_how_to_rebuild_it(stand_ins, tmp_path, fields, cause):
    with pytest.raises(
        ModelError, match=f"{cause}.*TensorRT 11.4.0 on Stand-in A.*`reidrt export SOURCE model.engine`"
    ):
        ReIDModel(plan_file(stand_ins, tmp_path / "a.engine", **fields))


def test_host_code_is_opt_in(stand_ins, tmp_path):
    path = plan_file(stand_ins, tmp_path / "a.engine", host_code=True)
    with pytest.raises(ModelError, match="holds native code.*allow_host_code=True"):
        ReIDModel(path)
    assert_right(ReIDModel(path, allow_host_code=True))


def test_packed_tensors_are_refused(stand_ins, tmp_path):
    with pytest.raises(ModelError, match="is packed"):
        ReIDModel(plan_file(stand_ins, tmp_path / "a.engine", format="CHW4"))


@everywhere
def test_ultralytics_header(request, tmp_path, where):
    request.getfixturevalue(where)
    path = tiny.engine_file(tmp_path / "a.engine")
    header = json.dumps({"author": "Ultralytics", "args": {"half": True}}).encode()
    path.write_bytes(len(header).to_bytes(4, "little") + header + path.read_bytes())
    assert_right(ReIDModel(path, preprocess="torchreid"))
    info = ReIDModel(path).info
    assert (str(info.preprocess), info.precision) == ("unit", "fp16")


@pytest.mark.parametrize("status", ["NO_DEVICE", "NOT_INITIALIZED"])
def test_no_tensorrt_object_is_made_without_a_device(engine, stand_ins, fake_driver, status):
    fake_driver.failures["cuInit"], stand_ins.logger = lambda: status, None
    with pytest.raises(BackendUnavailableError, match=f"a.engine. No NVIDIA GPU can be used .CUDA_ERROR_{status}"):
        ReIDModel(engine)
    assert stand_ins.logger is None


def test_a_tensorrt_for_a_newer_cuda_than_the_drivers_is_refused(engine, fake_driver, monkeypatch):
    fake_driver.version = 12080
    monkeypatch.setattr(toolkit, "installed_version", {"tensorrt-cu13-libs": "11.4.0"}.get)
    with pytest.raises(BackendUnavailableError, match="built for CUDA 13.*ends at CUDA 12.*tensorrt-cu12"):
        ReIDModel(engine)


@pytest.mark.gpu
@pytest.mark.parametrize("where", ["real_cuda", "real_tensorrt"])
def test_loading_and_closing_returns_the_gpus_memory(request, real_gpu, tmp_path, where):
    request.getfixturevalue(where)
    path, free = tiny.engine_file(tmp_path / "a.engine", batch=(1, 128)), []
    for _ in range(30):
        with ReIDModel(path, max_batch=128, cuda_graphs=True) as model:
            assert_right(model, [130])
        with real_gpu.current():
            free.append(real_gpu.call("cuMemGetInfo"))
    assert free[4] - free[-1] < 4 << 20  # Each model takes more than a megabyte.
    assert int(real_gpu.call("cuCtxGetCurrent")) == 0
