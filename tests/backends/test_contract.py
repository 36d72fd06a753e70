"""What every back end must do."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reidrt
from reidrt.backends.openvino.core import shared_core
from tests.support import nvidia, tiny

CPU = ["native", "onnxruntime", "openvino", "tflite", "opencv"]
TENSORRT = ["stand_ins", nvidia.ON_REAL_CUDA, nvidia.ON_REAL_TENSORRT]
every_backend = pytest.mark.parametrize("backend", [*CPU, *TENSORRT], indirect=True)
onnx_backends = pytest.mark.parametrize(
    "backend", ["native", "onnxruntime", "openvino", "opencv", *TENSORRT], indirect=True
)


@pytest.fixture
def backend(request):
    if request.param in CPU:
        return request.param
    request.getfixturevalue(request.param)
    return "tensorrt"


@every_backend
@pytest.mark.parametrize(("batch", "max_batch"), [("n", None), ("n", 3), (1, None), (1, 8), (4, None), (4, 2)])
@pytest.mark.parametrize("threads", [1, None])
def test_row_i_is_crop_i(tmp_path, backend, batch, max_batch, threads):
    path = tiny.for_backend(backend, tmp_path, batch=batch)
    with reidrt.ReIDModel(path, backend=backend, max_batch=max_batch, threads=threads) as model:
        assert (model.info.backend, model.input_shape, model.embedding_dim) == (backend, tiny.SIZE, tiny.DIM)
        largest, *place = (None, "cpu", "fp32") if backend in CPU else (tiny.ENGINE_BATCH, "cuda:0", "unknown")
        assert model.info.batch_range == ((1, largest) if batch == "n" else (batch, batch))
        assert [model.info.device, model.info.precision] == place
        for count in (1, 5, 2, 0, 3, 14, 4, 9):
            crops = tiny.crops(count, seed=count)
            tiny.assert_rows(model.embed(crops), tiny.expected(crops))


@every_backend
def test_results_are_fresh_and_inputs_untouched(tmp_path, backend):
    model = reidrt.ReIDModel(tiny.for_backend(backend, tmp_path), backend=backend)
    crops = tiny.crops(4)
    rows = model.embed(crops, normalize=False)
    model.embed(tiny.crops(4, seed=1))
    tiny.assert_rows(rows, tiny.expected(tiny.crops(4), normalize=False))
    assert rows.flags.owndata and rows.flags.writeable and rows.flags.c_contiguous
    assert all(map(np.array_equal, crops, tiny.crops(4)))


@every_backend
@pytest.mark.parametrize("batch", ["n", 4])
def test_many_threads_get_their_own_rows(tmp_path, backend, batch):
    model = reidrt.ReIDModel(tiny.for_backend(backend, tmp_path, batch=batch), backend=backend)

    def call(seed):
        crops = tiny.crops(seed % 7 + 1, seed)
        tiny.assert_rows(model.embed(crops), tiny.expected(crops))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(call, range(200)))


@every_backend
def test_pickles_by_source_and_options(tmp_path, monkeypatch, backend):
    monkeypatch.chdir(tmp_path)
    model = reidrt.ReIDModel(tiny.for_backend(backend, tmp_path).name, backend=backend, preprocess="unit", threads=1)
    monkeypatch.chdir(tmp_path.parent)
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.info.backend, copy.info.threads, copy.info.preprocess_source) == (backend, 1, "argument")
    tiny.assert_rows(copy.embed(tiny.crops(3)), model.embed(tiny.crops(3)))


@every_backend
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_truncated_file_is_named(tmp_path, backend, share):
    path = tiny.for_backend(backend, tmp_path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(reidrt.ModelError, match=f"{path.name} is truncated"):
        reidrt.ReIDModel(path, backend=backend)


@every_backend
def test_any_letter_case_and_script_in_the_name(tmp_path, backend):
    tiny.for_backend(backend, tmp_path)
    paths = [file.rename(file.with_name("Модель 人" + file.suffix.upper())) for file in sorted(tmp_path.iterdir())]
    tiny.assert_rows(reidrt.ReIDModel(paths[-1], backend=backend)(tiny.crops(2)), tiny.expected(tiny.crops(2)))


@onnx_backends
@pytest.mark.parametrize("options", [{"layout": "nhwc"}, {"external": "weights.data"}])
def test_onnx_variants(tmp_path, backend, options):
    model = reidrt.ReIDModel(
        tiny.onnx_file(tmp_path / "a.onnx", convolutional=backend == "native", **options), backend=backend
    )
    assert model.info.layout == (options.get("layout", "nchw") if backend in CPU else "nchw")  # Building standardises.
    tiny.assert_rows(model.embed(tiny.crops(5)), tiny.expected(tiny.crops(5)))


@onnx_backends
def test_output_is_chosen_and_never_guessed(tmp_path, backend):
    path = tiny.onnx_file(
        tmp_path / "a.onnx", tail=[("Mul", np.float32(-1))], outputs=["features"], convolutional=backend == "native"
    )
    with pytest.raises(reidrt.ModelError, match="has 2 outputs. Set `output`.*'result'.*'features'"):
        reidrt.ReIDModel(path, backend=backend)
    for output, sign in (("features", 1), (1, 1), ("result", -1)):
        model = reidrt.ReIDModel(path, backend=backend, output=output)
        tiny.assert_rows(model.embed(tiny.crops(3)), sign * tiny.expected(tiny.crops(3)))


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize(("dtype", "atol"), [("float16", 1e-3), ("float64", 1e-4)])
def test_other_float_inputs(tmp_path, backend, dtype, atol):
    model = reidrt.ReIDModel(tiny.onnx_file(tmp_path / "a.onnx", dtype=dtype), backend=backend)
    tiny.assert_rows(model.embed(tiny.crops(3)), tiny.expected(tiny.crops(3)), atol)


@pytest.mark.parametrize("quantised", [("int8", 0.0187, -14), ("uint8", 0.0187, 114)])
@pytest.mark.parametrize("backend", ["onnxruntime", "tflite"])
def test_quantised_input_and_output(tmp_path, backend, quantised):
    dtype, scale, zero_point = quantised
    options = {"quantised": quantised}
    if backend != "tflite":
        head = [("DequantizeLinear", np.float32(scale), np.array(zero_point, dtype))]
        tail = [("QuantizeLinear", np.float32(0.06), np.int8(9))]
        options = {"dtype": dtype, "head": head, "tail": tail, "output_type": "int8"}
    model = reidrt.ReIDModel(tiny.for_backend(backend, tmp_path, **options))
    crops = [*tiny.crops(4), np.full((9, 9, 3), (255, 0, 255), np.uint8)]  # The extremes must not wrap around.
    tiny.assert_rows(model.embed(crops, normalize=False), tiny.expected(crops, normalize=False), atol=0.04)


@pytest.mark.parametrize("backend", ["openvino", *TENSORRT], indirect=True)
@pytest.mark.parametrize("bounds", [(1, 2), (2, 4)])
@pytest.mark.parametrize("max_batch", [None, 16])
def test_bounded_batch(tmp_path, backend, bounds, max_batch):
    model = reidrt.ReIDModel(tiny.for_backend(backend, tmp_path, batch=bounds), max_batch=max_batch)
    assert model.info.batch_range == bounds
    for count in (1, 2, 3, 5, 21):
        tiny.assert_rows(model.embed(tiny.crops(count)), tiny.expected(tiny.crops(count)))


def test_openvino_reports_the_precision_in_use(tmp_path):
    has_bf16 = "BF16" in shared_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    model = reidrt.ReIDModel(tiny.ir_file(tmp_path / "a.xml"), precision="bf16")
    assert model.info.precision == ("bf16" if has_bf16 else "fp32")


@onnx_backends
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_side_files_behind_links_as_in_the_hubs_cache(tmp_path, backend, link):
    for name in ("blobs", "snapshot"):
        (tmp_path / name).mkdir()
    tiny.onnx_file(tmp_path / "blobs/a.onnx", external="a.data", convolutional=backend == "native")
    for name in ("a.onnx", "a.data"):
        link((tmp_path / "blobs" / name).rename(tmp_path / f"blobs/{len(name)}{name[2]}"), tmp_path / "snapshot" / name)
    path = tmp_path / "snapshot/a.onnx"
    for model in (reidrt.ReIDModel(path, backend=backend), reidrt.ReIDModel(path, backend="tflite")):
        tiny.assert_rows(model(tiny.crops(3)), tiny.expected(tiny.crops(3)))
    assert reidrt.export(path, tmp_path / "b.onnx").parity.ok
