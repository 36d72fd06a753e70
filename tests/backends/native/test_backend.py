"""The native engine as users meet it."""

import re
import threading
import time

import numpy as np
import onnx
import pytest

import reidrt
from reidrt.backends.native import build, library
from reidrt.backends.native.library import best_instruction_set, usable_instruction_sets
from reidrt.parity import MAX_INT16_ERROR, relative_errors
from tests.support import graphs, seeded, tiny
from tests.support.torch_files import checkpoint_file, saved, tensors

pytestmark = pytest.mark.filterwarnings("ignore:.*sees everyone alike")
SMALL = {"input_size": (64, 32)}


def assert_same_rows(path, **options):
    crops = tiny.crops(3)
    expected = reidrt.ReIDModel(path, backend="onnxruntime", **options).embed(crops, normalize=False)
    for precision, limit in (("fp32", 5e-5), (None, MAX_INT16_ERROR)):
        model = reidrt.ReIDModel(path, backend="native", precision=precision, **options)
        assert relative_errors(model.embed(crops, normalize=False), expected).max() < limit


@pytest.mark.parametrize(
    ("name", "size"),
    [
        *(("osnet_x0_25", (97, 45)), ("osnet_x0_5", (64, 32)), ("osnet_x0_75", (33, 70)), ("osnet_x1_0", (64, 32))),
        *(("osnet_ibn_x1_0", (50, 34)), ("osnet_ain_x0_25", (384, 128)), ("mobilenetv2_x1_4", (75, 41))),
    ],
)
@pytest.mark.slow
def test_each_architecture_at_any_size(tmp_path, name, size):
    path = tmp_path / "a.pt"
    path.write_bytes(saved(tensors(seeded.seeded_state_dict(seeded.reference(name)["shapes"]))))
    assert_same_rows(path, input_size=size)


@pytest.mark.parametrize(
    "preprocessing",
    ["unit", "fastreid", reidrt.Preprocess(color="bgr", mean=(9, 99, 199), std=(30, 60, 90), letterbox=True)],
)
def test_any_preprocessing(tmp_path, preprocessing):
    assert_same_rows(checkpoint_file(tmp_path / "a.pt"), preprocess=preprocessing, **SMALL)


@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMean<axes=[2,3], keepdims=0>(f)\n y = MatMul(m, w_8x20)",
        "r = Relu(f)\n m = GlobalMaxPool(r)\n a = GlobalAveragePool(f)\n c = Concat<axis=2>(m, a)\n y = Flatten(c)",
        "s = Slice(f, <3>, <9>, <2>)\n m = GlobalAveragePool(s)\n q = Squeeze(m, <2,3>)\n y = Mul(p_8, q)",
        "b = BatchNormalization(f, p_8, w_8, w2_8, p2_8)\n a = Add(b, f)\n m = GlobalMaxPool(a)\n y = Flatten(m)",
        """m = GlobalAveragePool(f)\n v = Flatten(m)\n n = ReduceL2<axes=[1]>(v)\n c = Clip(n, <1.0e-12>)
           s = Shape(v)\n e = Expand(c, s)\n y = Div(v, e)""",
    ],
)
def test_other_spellings(tmp_path, body):
    assert_same_rows(graphs.network(tmp_path / "a.onnx", body))


def test_scaling_and_channel_order_inside_the_graph(tmp_path):
    head = [
        ("Gather", np.array([1, 2, 0]), {"axis": 1}),
        ("Sub", tiny.channels(tiny.MEAN)),
        ("Div", tiny.channels(tiny.STD)),
    ]
    assert_same_rows(tiny.onnx_file(tmp_path / "a.onnx", head=head, convolutional=True), preprocess="openvino-zoo")


def test_an_instance_norm_of_the_input_between_two_changes_of_channel_order(tmp_path):
    order = "Gather", np.array([1, 2, 0]), {"axis": 1}
    gains = np.float32([0.5, -1, 2])
    head = [order, ("Mul", tiny.channels(gains * 1e-3)), ("InstanceNormalization", gains, gains[::-1].copy()), order]
    assert_same_rows(tiny.onnx_file(tmp_path / "a.onnx", head=head, convolutional=True), preprocess="unit")


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ("g = Conv<pads=[1,1,1,1]>(f, w_8x8x3x3)", "neither 1x1 nor depthwise"),
        ("g = Tanh(f)", "none for this operator"),
        ("g = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(f)", "it is padded"),
        ("g = Mul(f, p_16x8)", "more than one value per channel"),
        ("g = Transpose<perm=[0,1,3,2]>(f)", "takes a map apart"),
    ],
)
def test_a_graph_beyond_the_kernels_is_a_clear_error(tmp_path, step, complaint):
    path = graphs.network(tmp_path / "a.onnx", f"{step}\n m = GlobalAveragePool(g)\n y = Flatten(m)")
    for _ in range(2):  # From the cache too.
        with pytest.raises(reidrt.ModelError, match=f"backend='native' cannot run .*node 'n0'.*{complaint}.*Leave"):
            reidrt.ReIDModel(path, backend="native")


def test_weights_that_are_not_finite_give_no_rows(tmp_path):
    model = onnx.load(tiny.for_backend("native", tmp_path))
    first = model.graph.initializer[0]
    first.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(first) * np.nan, first.name))
    onnx.save(model, tmp_path / "nan.onnx")
    with pytest.raises(reidrt.ModelError, match="not all finite"):
        reidrt.ReIDModel(tmp_path / "nan.onnx", backend="native")


@pytest.mark.slow
def test_it_is_the_default_for_the_checkpoints_that_it_can_run(tmp_path):
    info = reidrt.ReIDModel(checkpoint_file(tmp_path / "a.pt"), **SMALL).info
    assert (info.backend, info.layout, info.input_dtype) == ("native", "nchw", "float32")
    assert info.optimizations == (f"fused into {best_instruction_set().name} kernels",)
    resnet = checkpoint_file(tmp_path / "b.pt", "resnet18")
    other = reidrt.ReIDModel(resnet, architecture="resnet18", **SMALL).info
    assert (info.passed_over, other.backend) == ((), "onnxruntime")
    (why,) = other.passed_over
    assert re.match("native: node .* neither 1x1 nor depthwise", why)
    assert reidrt.ReIDModel(tiny.for_backend("native", tmp_path)).info.backend == "onnxruntime"


@pytest.mark.parametrize("isa", usable_instruction_sets(), ids=lambda found: found.name)
def test_the_instruction_set_can_be_capped(tmp_path, monkeypatch, isa):
    monkeypatch.setenv("REIDRT_MAX_ISA", isa.name)
    model = reidrt.ReIDModel(tiny.for_backend("native", tmp_path), backend="native")
    assert isa.name in model.info.backend_version
    tiny.assert_rows(model(tiny.crops(3)), tiny.expected(tiny.crops(3)))


def test_switched_off_or_unbuilt_it_says_why_and_others_serve(tmp_path, monkeypatch):
    path = checkpoint_file(tmp_path / "a.pt")

    def assert_unavailable(why):
        info = reidrt.ReIDModel(path, **SMALL).info
        assert info.backend == "onnxruntime" and why in info.passed_over[0]
        with pytest.raises(reidrt.BackendUnavailableError, match=why):
            reidrt.ReIDModel(path, backend="native", **SMALL)

    monkeypatch.setenv("REIDRT_MAX_ISA", "sse9")
    with pytest.raises(reidrt.InputError, match="Unknown REIDRT_MAX_ISA 'sse9'"):
        reidrt.ReIDModel(path, **SMALL)
    monkeypatch.setenv("REIDRT_MAX_ISA", "none")
    assert_unavailable("switched off by REIDRT_MAX_ISA=none")
    monkeypatch.delenv("REIDRT_MAX_ISA")
    monkeypatch.setattr(build, "LIBRARIES", tmp_path / "lib")
    monkeypatch.setattr(build, "FAILURE", tmp_path / "lib/failure.txt")
    monkeypatch.setenv("REIDRT_NO_KERNELS", "1")
    with pytest.raises(build.BuildError):
        build.build()
    library.load_library.cache_clear()
    assert_unavailable("were not built: REIDRT_NO_KERNELS was set")


def test_helpers_sleep_between_calls_and_end_with_the_model(tmp_path):
    before = set(threading.enumerate())
    with reidrt.ReIDModel(checkpoint_file(tmp_path / "a.pt"), **SMALL) as model:
        model(tiny.crops(1))
        clocks = [time.pthread_getcpuclockid(thread.ident) for thread in set(threading.enumerate()) - before]
        time.sleep(0.1)
        used = sum(map(time.clock_gettime, clocks))
        time.sleep(0.2)
        assert sum(map(time.clock_gettime, clocks)) - used < 0.01
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("name", "key"), [("osnet_msmt17_dynamic.onnx", "msmt17"), ("osnet_market_batch1.onnx", "market1501")]
)
def test_other_peoples_exports(data, reference, name, key):
    rows = reidrt.ReIDModel(data / "models" / name, backend="native").embed_boxes(
        reference["frame"], reference["boxes"]
    )
    assert tiny.worst_cosine(rows, reference[key]) > 0.99999
