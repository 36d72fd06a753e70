"""Each operator of the TFLite writer, in a plain interpreter against plain ONNX Runtime."""

import logging
import sys

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import reidrt
from reidrt.backends.tflite.writer import RULES
from tests.support import graphs, tiny
from tests.support.torch_files import checkpoint_file

UNARY = [
    "Relu",
    "Sigmoid",
    "Tanh",
    "Exp",
    "Neg",
    "Abs",
    "HardSwish",
    "HardSigmoid",
    "Softplus",
    "Erf",
    "Identity",
    "Dropout",
    "LeakyRelu",
]
CASES = [
    *(f"z = {kind}(f)" for kind in UNARY),
    *(f"a = Abs(f) b = Add(a, <0.5>) z = {kind}(b)" for kind in ("Sqrt", "Log", "Reciprocal")),
    *(f"r = Tanh(f) z = {kind}(f, r)" for kind in ("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean")),
    *(f"z = Reduce{kind}<axes=[2,3], keepdims=0>(f)" for kind in ("Mean", "Max", "Min", "L2", "SumSquare")),
    "z = ReduceSum<keepdims=0>(f, <-2>)",
    "z = ReduceMean<axes=[1]>(f)",
    "z = Div(f, p_8x1x1)",
    "z = Sub(w_8, f)",
    "z = Pow(f, <2.0>)",
    "z = Elu<alpha=0.5>(f)",
    "z = PRelu(f, w_8x1x1)",
    "z = Clip(f, <0.0>, <6.0>)",
    "z = Clip(f, <-0.5>, <0.7>)",
    "z = Clip(f, , <0.7>)",
    "z = Cast<to=1>(f)",
    "r = Relu(f) z = Add(r, f)",  # The activation must not be fused, since f is read again.
    "i = Identity(f) r = Relu(i) z = Add(r, f)",
    "z = Conv(f, w_6x8x1x1, w_6)",
    "z = Conv<pads=[3,3,3,3], strides=[2,2]>(f, w_6x8x7x7)",
    "z = Conv<pads=[0,1,2,0], strides=[2,1]>(f, w_6x8x3x2)",
    "z = Conv<pads=[2,2,2,2], dilations=[2,2]>(f, w_6x8x3x3)",
    'z = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(f, w_6x8x3x3)',
    'z = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(f, w_6x8x3x3)',
    "z = Conv<group=8, pads=[1,1,1,1]>(f, w_8x1x3x3, w_8)",
    "z = Conv<group=8>(f, w_16x1x3x3)",
    "z = Conv<group=2>(f, w_6x4x3x3)",
    "z = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(f)",
    "s = Sub(f, <9.0>) z = MaxPool<kernel_shape=[5,5], strides=[2,2], pads=[2,2,2,2]>(s)",
    "r = Relu(f) z = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(r)",
    "z = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(f)",
    "z = AveragePool<kernel_shape=[2,2], strides=[2,2]>(f)",
    "z = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(f)",
    "z = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(f)",
    "z = AveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(f)",
    "g = GlobalAveragePool(f) s = Sigmoid(g) z = Mul(s, f)",
    "g = GlobalMaxPool(f) s = Squeeze(g, <2,3>) u = Unsqueeze(s, <2,3>) z = Sub(f, u)",
    "z = BatchNormalization(f, p_8, w_8, w1_8, p1_8)",
    "a = Flatten(f) z = BatchNormalization(a, p_1024, w_1024, w1_1024, p1_1024)",
    "z = InstanceNormalization(f, p_8, w_8)",
    "t = Transpose<perm=[0,2,3,1]>(f) n = LayerNormalization(t, p_8, w_8) z = MatMul(n, w_8x5)",
    "z = LpNormalization<axis=1>(f)",
    "z = Softmax<axis=2>(f)",
    "a = Flatten(f) z = Gemm<transB=1, alpha=0.5, beta=2.0>(a, w_5x1024, w_5)",
    "a = Flatten(f) z = Gemm(a, w_1024x5)",
    "a = Reshape(f, <0,8,128>) t = Transpose<perm=[0,2,1]>(a) z = MatMul(a, t)",
    "r = Relu(f) z = Concat<axis=1>(f, r)",
    "a, b = Split<axis=2>(f, <6,10>) z = Concat<axis=2>(b, a)",
    "z = Slice(f, <1,-5>, <7,99>, <1,3>, <2,1>)",
    "z = Slice(f, <-1>, <-99>, <3>, <-1>)",
    "z = Gather<axis=1>(f, <2,-1,0>)",
    "g = GlobalAveragePool(f) s = Shape(f) z = Expand(g, s)",
    "z = Tile(f, <1,2,1,3>)",
    "z = Pad(f, <0,1,0,2,0,0,3,1>)",
    "z = Pad(f, <0,0,1,1,0,0,1,1>, <0.5>)",
    'z = Pad<mode="reflect">(f, <0,0,2,1,0,0,1,2>)',
    'z = Pad<mode="edge">(f, <0,0,1,1,0,0,1,1>)',
    'z = Resize<mode="linear">(f, , <1.0,1.0,2.0,1.5>)',
    'z = Resize<mode="linear", coordinate_transformation_mode="align_corners">(f, , <1.0,1.0,2.0,2.0>)',
    'z = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(f, , <1.0,1.0,2.0,2.0>)',
    "z = Resize(f, , <1.0,1.0,2.0,2.0>)",
]
NEWER = ["z = Gelu(f)", 'z = Gelu<approximate="tanh">(f)', "z = Mish(f)", "z = ReduceMean(f, <2,3>)"]


def operators(path):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    return interpreter._get_ops_details()


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
@pytest.mark.parametrize("body", CASES + NEWER)
def test_operator(tmp_path, body):
    source = graphs.network(tmp_path / "a.onnx", f"{body} y = Flatten(z)", batch="n", opset=20 if body in NEWER else 17)
    run = Interpreter(str(reidrt.export(source, tmp_path / "a.tflite", check=False).path)).get_signature_runner()
    for count in (3, 1):
        images = graphs.images(count)
        rows = run(images=images.transpose(0, 2, 3, 1).copy())["features"]
        np.testing.assert_allclose(rows, graphs.plain_run(source, images), atol=2e-5, rtol=1e-4)


def test_every_operator_has_a_case():
    text = " ".join(CASES + NEWER)
    assert [kind for kind in RULES if f"= {kind}(" not in text and f"= {kind}<" not in text] == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z = Sin(f)", r"node 'n0' \(Sin\) of .*a.onnx as TFLite: the writer has no such operator"),
        ('z = Resize<mode="cubic">(f, , <1.0,1.0,2.0,2.0>)', r"node 'n0' \(Resize\).*no such resize"),
        ("c = Concat<axis=0>(f, f) a, b = Split<axis=0>(c) z = Mul(a, b)", r"node 'n1' \(Split\).*set `batch`"),
    ],
)
def test_what_the_writer_lacks_is_named(tmp_path, body, message):
    with pytest.raises(reidrt.ModelError, match=message):
        reidrt.export(graphs.network(tmp_path / "a.onnx", f"{body} y = Flatten(z)"), tmp_path / "a.tflite")


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
@pytest.mark.parametrize("architecture", ["osnet_ain_x0_25", "mobilenetv2_x1_0"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_fused_channels_last_and_all_under_xnnpack(tmp_path, architecture, precision):
    source = checkpoint_file(tmp_path / "a.pt", architecture)
    found = operators(reidrt.export(source, tmp_path / "a.tflite", precision=precision, check=False).path)
    kinds = [op["op_name"] for op in found]
    assert not {"TRANSPOSE", "RELU6", "PADV2"} & set(kinds) and "RELU" not in kinds
    assert kinds.count("DELEGATE") == 1  # More would mean operators that XNNPACK left to the slow kernels.


def test_backend_tflite_converts_once_and_keeps_the_preprocessing(tmp_path, cache, caplog):
    caplog.set_level(logging.INFO, "reidrt")
    head = [("Sub", tiny.channels(tiny.MEAN)), ("Div", tiny.channels(tiny.STD))]
    source = tiny.onnx_file(
        tmp_path / "a.onnx", head=head, layout="nhwc", dtype="uint8", tail=[("Neg",)], outputs=["features"]
    )
    for _ in range(2):
        model = reidrt.ReIDModel(source, backend="tflite", output=1)
        assert (model.info.backend, model.info.preprocess_source) == ("tflite", "file")
        tiny.assert_rows(model.embed(tiny.crops(5)), tiny.expected(tiny.crops(5)))
    assert caplog.text.count("for tflite") == len(list(cache.glob("*.tflite"))) == 1


def test_converts_without_onnx_runtime(tiny_onnx, cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model = reidrt.ReIDModel(tiny_onnx, backend="tflite", max_batch=4)
    tiny.assert_rows(model.embed(tiny.crops(9)), tiny.expected(tiny.crops(9)))
