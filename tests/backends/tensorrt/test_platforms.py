"""TensorRT's versions, siblings and machines, through the stand-ins."""

import enum
import sys
import types

import numpy as np
import onnx
import pytest

import reidrt
from reidrt import BackendUnavailableError, ModelError, ReIDModel, libraries
from reidrt.backends.tensorrt.version_8 import for_version_8
from reidrt.onnx_graphs import reference_session
from tests.support import fake_tensorrt, tensorrt_8, tiny
from tests.support.processes import output_of
from tests.support.torch_files import checkpoint_file, family_weights, saved, small_vit, tensors

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike", "ignore:.*so this is assumed")


def renamed(monkeypatch, name):
    """Have the stand-in play a sibling of TensorRT, which is then not installed itself."""
    module = sys.modules["tensorrt"]
    module.__name__ = name
    module.ComputeCapability = enum.Enum("ComputeCapability", "NONE CURRENT SM75 SM86")
    if name == "tensorrt_rtx":
        module.Builder.create_builder_config = lambda _: fake_tensorrt.RtxBuilderConfig()
    monkeypatch.delitem(sys.modules, "tensorrt")
    monkeypatch.setitem(sys.modules, name, module)
    return module


def assert_version_8_takes(model):
    respelled = for_version_8(model)
    assert tensorrt_8.faults(respelled) == []
    shape = [side.dim_value or 2 for side in model.graph.input[0].type.tensor_type.shape.dim]
    feeds = {model.graph.input[0].name: np.random.default_rng(0).normal(size=shape).astype(np.float32)}
    assert tiny.worst_cosine(reference_session(respelled)(feeds)[0], reference_session(model)(feeds)[0]) > 0.99999


@pytest.mark.parametrize("precision", ["fp32", "fp16", pytest.param("int8", marks=pytest.mark.slow)])
def test_version_8_takes_osnet_with_instance_norms(tmp_path, precision):
    source = checkpoint_file(tmp_path / "a.pt", "osnet_ain_x0_25")
    options = {"precision": precision, "input_size": (64, 32), "calibration": tiny.crops(32), "check": False}
    model = onnx.load(reidrt.export(source, tmp_path / "a.onnx", **options).path)
    assert bool(tensorrt_8.faults(model)) == (precision == "int8")
    assert_version_8_takes(model)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["deepsort_net", "hacnn", "lmbn_n", "fastreid_sbs_R50-ibn", "transreid_vit_jpm_sie_stride12"]
)
def test_version_8_takes_the_families_in_fp16(tmp_path, name):
    (tmp_path / "a.pt").write_bytes(saved(tensors(small_vit(name, 211) if "vit" in name else family_weights(name))))
    size = {"input_size": (384, 128)} if "sbs" in name else {}
    path = reidrt.export(tmp_path / "a.pt", tmp_path / "a.onnx", precision="fp16", check=False, **size).path
    assert tensorrt_8.faults(for_version_8(onnx.load(path))) == []


def test_version_8_gets_other_peoples_fp16_norms_and_integer_biases_as_floats():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 13]>
        net (float[2, 2, 3, 3] images) => (float[2, 18] rows)
        <int8[2, 2, 1, 1] weights = {100, -3, 7, -127}, float[2] steps = {0.01, 0.5}, int8[2] zeros = {0, 0},
         int32[2] bias = {40, -9}, float16[2] gains = {15360, 16384}, float16[2] shifts = {14336, 0}>
        {
            w = DequantizeLinear <axis = 0> (weights, steps, zeros)
            b = DequantizeLinear <axis = 0> (bias, steps)
            features = Conv(images, w, b)
            positive = Relu(features)
            half = Cast <to = 10> (positive)
            normalised = InstanceNormalization(half, gains, shifts)
            single = Cast <to = 1> (normalised)
            rows = Flatten(single)
        }""")
    assert len(tensorrt_8.faults(model)) == 4
    assert_version_8_takes(model)


@pytest.mark.parametrize("tensorrt_version", ["8.6.1"])
def test_version_8_is_told_to_keep_norms_and_powers_in_fp32(stand_ins, tmp_path):
    tail = [("Abs",), ("Pow", np.float32(3)), ("Pow", np.float32(1 / 3))]
    reidrt.export(tiny.onnx_file(tmp_path / "a.onnx", tail=tail), tmp_path / "a.engine", precision="fp16")
    assert "OBEY_PRECISION_CONSTRAINTS" in stand_ins.builds[0]["flags"]
    kept = [layer.kind for layer in stand_ins.layers if layer.precision is fake_tensorrt.DataType.FLOAT]
    assert kept == ["Pow", "Pow"]


def test_rtx_records_its_own_graphs(stand_ins, fake_driver, tiny_onnx, monkeypatch):
    module, strategies = renamed(monkeypatch, "tensorrt_rtx"), []
    module.CudaGraphStrategy = enum.Enum("CudaGraphStrategy", "DISABLED WHOLE_GRAPH_CAPTURE")

    def create_execution_context(engine, *configs):
        strategies.extend(config.cuda_graph_strategy.name for config in configs)
        return fake_tensorrt.IExecutionContext(engine)

    monkeypatch.setattr(module.ICudaEngine, "create_runtime_config", lambda _: types.SimpleNamespace(), raising=False)
    monkeypatch.setattr(module.ICudaEngine, "create_execution_context", create_execution_context)
    monkeypatch.setattr(fake_driver, "cuStreamBeginCapture", lambda *_: pytest.fail("It was captured from outside."))
    with ReIDModel(tiny_onnx, backend="tensorrt", cuda_graphs=True) as model:
        tiny.assert_rows(model.embed(tiny.crops(9)), tiny.expected(tiny.crops(9)))
    assert set(strategies) == {"WHOLE_GRAPH_CAPTURE"}


def test_an_rtx_without_graphs_says_so(stand_ins, tiny_onnx, monkeypatch):
    renamed(monkeypatch, "tensorrt_rtx")
    with pytest.raises(BackendUnavailableError, match="no CUDA graphs. Install 1.2 or later"):
        ReIDModel(tiny_onnx, backend="tensorrt", cuda_graphs=True)


def test_an_export_builds_one_engine(stand_ins, tiny_onnx, tmp_path):
    speed = reidrt.export(tiny_onnx, tmp_path / "a.engine", precision="fp16").speed
    assert (len(stand_ins.builds), speed.device, speed.fp32_device) == (1, "cuda:0", "cpu")


def test_rtx_is_named_and_builds_for_the_gpu_at_hand(stand_ins, tiny_onnx, monkeypatch):
    renamed(monkeypatch, "tensorrt_rtx")
    with ReIDModel(tiny_onnx, backend="tensorrt") as model:
        assert "TensorRT-RTX" in model.info.backend_version
    assert stand_ins.builds[0]["target"] == "SM86"
    with pytest.raises(BackendUnavailableError, match="not support compute capability 8.7, only 7.5, 8.6"):
        ReIDModel(tiny_onnx, backend="tensorrt", device="cuda:1")


def test_rtx_does_not_hide_a_broken_tensorrt(stand_ins, tiny_onnx, tmp_path, monkeypatch):
    renamed(monkeypatch, "tensorrt_rtx")
    (tmp_path / "tensorrt.py").write_text("raise OSError('libnvinfer.so.10: no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BackendUnavailableError, match="libnvinfer.so.10"):
        ReIDModel(tiny_onnx, backend="tensorrt")


@pytest.mark.parametrize(("name", "cause"), [("tensorrt_rtx", "separate products"), ("tensorrt_lean", "lean runtime")])
def test_a_sibling_says_why_it_cannot_load_our_engine(stand_ins, tiny_onnx, tmp_path, monkeypatch, name, cause):
    path = reidrt.export(tiny_onnx, tmp_path / "a.engine").path
    renamed(monkeypatch, name)
    stand_ins.version = "1.7.1"
    with pytest.raises(ModelError, match=cause):
        ReIDModel(path)


def test_the_remedy_for_an_older_driver_removes_what_is_refused(stand_ins, fake_driver, tiny_onnx, monkeypatch):
    fake_driver.version = 12080
    monkeypatch.setattr("reidrt.backends.tensorrt.toolkit.installed_version", {"tensorrt-cu13-libs": "11"}.get)
    remedy = (
        "pip uninstall tensorrt tensorrt-cu13 tensorrt-cu13-bindings tensorrt-cu13-libs && pip install tensorrt-cu12"
    )
    with pytest.raises(BackendUnavailableError, match=remedy):
        ReIDModel(tiny_onnx, backend="tensorrt")


def test_a_jetson_is_sent_to_jetpack(tiny_onnx, monkeypatch):
    monkeypatch.setattr(libraries, "_TEGRA_RELEASE", tiny_onnx)
    with pytest.raises(BackendUnavailableError, match="nvidia-jetpack.*--system-site-packages") as caught:
        ReIDModel(tiny_onnx, backend="tensorrt")
    assert "extra" not in str(caught.value)


@pytest.mark.slow
def test_an_engine_is_built_and_checked_beside_a_runtime_that_aborts(tiny_onnx, tmp_path, cache):
    (tmp_path / "onnxruntime.py").write_text("import os; os.abort()")
    code = """
import sys
import types
from tests.support import fake_cuda, fake_tensorrt
sys.modules["cuda.bindings.driver"] = driver = fake_cuda.Driver()
sys.modules["tensorrt"] = fake_tensorrt.module(driver, driver.launch, "10.3.0")
import reidrt
print(reidrt.export(sys.argv[1], "a.engine", precision="fp16").parity.ok)
print(reidrt.verify("a.engine", against=sys.argv[1]).ok)
print(reidrt.ReIDModel(sys.argv[1], backend="tensorrt").info.device)
"""
    assert output_of(code, tiny_onnx, cwd=tmp_path).split() == ["True", "True", "cuda:0"]
