import logging
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import openvino
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnxruntime import quantization

import reidrt
from reidrt.exporting import pipeline
from reidrt.images.figures import drawn_crops
from reidrt.images.preprocess import PRESETS
from reidrt.images.preprocessor import preprocess_batch
from reidrt.onnx_graphs import int8
from tests.support import graphs, tiny

SUFFIXES = ["onnx", "xml", "tflite"]
# The padded max-pool is the one whose usual TFLite lowering wrecks quantisation.
BODY = """r = Relu(f) p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(r)
    a = Conv<pads=[1,1,1,1]>(p, w_16x8x3x3, w_16) b = Relu(a) c = Conv(b, w_16x16x1x1) y = Flatten(c)"""


def share_in_8_bits(path):
    """Of the convolution weights, read from the file itself."""
    if path.suffix == ".onnx":
        graph = onnx.load(path).graph
        stored = {tensor.name: tensor for tensor in graph.initializer}
        stored |= {n.output[0]: stored.get(n.input[0]) for n in graph.node if n.op_type == "DequantizeLinear"}
        weights = [onnx.numpy_helper.to_array(stored[n.input[1]]) for n in graph.node if n.op_type == "Conv"]
    elif path.suffix == ".xml":
        weights = []
        for node in openvino.Core().read_model(path).get_ops():
            if node.get_type_name() in ("Convolution", "GroupConvolution"):
                node = node.input_value(1).get_node()
                while node.get_type_name() != "Constant":
                    node = node.input_value(0).get_node()
                weights.append(node.get_data().copy())
    else:
        interpreter = Interpreter(str(path))
        layers = [op for op in interpreter._get_ops_details() if op["op_name"].endswith("CONV_2D")]
        weights = [interpreter.get_tensor(op["inputs"][1]) for op in layers]
    return sum(w.size for w in weights if w.itemsize == 1) / sum(w.size for w in weights)


@pytest.fixture
def source(tmp_path):
    return graphs.network(tmp_path / "a.onnx", BODY)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("batch", ["dynamic", 8])
@pytest.mark.slow
def test_quantised_quietly_with_progress_in_the_log(source, tmp_path, capsys, caplog, suffix, batch):
    caplog.set_level(logging.INFO, "reidrt")
    report = reidrt.export(source, tmp_path / f"b.{suffix}", precision="int8", batch=batch, calibration=tiny.crops(50))
    assert (report.calibration_crops, report.parity.crops) == (40, 10)
    assert share_in_8_bits(report.path) == pytest.approx(report.int8_share) and report.int8_share >= 0.5
    assert capsys.readouterr() == ("", "") and "Calibrating" in caplog.text
    model, crops = reidrt.ReIDModel(report.path), tiny.crops(11, seed=1)
    assert (model.info.precision, model.info.input_dtype, model.info.preprocess_source) == (
        "int8",
        "float32",
        "metadata",
    )
    assert model.info.batch_range == ((1, None) if batch == "dynamic" else (8, 8))
    assert tiny.worst_cosine(model(crops), reidrt.ReIDModel(source)(crops)) >= 0.99


def test_onnx_is_symmetric_with_float_biases(source, tmp_path):
    model = onnx.load(reidrt.export(source, tmp_path / "b.onnx", precision="int8", calibration=tiny.crops(40)).path)
    onnx.checker.check_model(model, full_check=True)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    zero_points = [stored[node.input[2]] for node in model.graph.node if "uantizeLinear" in node.op_type]
    assert zero_points and all(point.dtype == np.int8 and not point.any() for point in zero_points)
    assert all(values.dtype != np.int32 for values in stored.values())
    assert [entry.domain for entry in model.opset_import] == [""]


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("symmetric", [False, True])
def test_other_peoples_full_range_weights_do_not_saturate(source, tmp_path, backend, symmetric):
    """On a processor without VNNI, both runtimes' default integer kernels get these files wrong."""
    images = iter({"x": image[None]} for image in preprocess_batch(drawn_crops(), PRESETS["torchreid"], tiny.SIZE))
    reader = SimpleNamespace(get_next=lambda: next(images, None))
    extra = {"ActivationSymmetric": True, "QuantizeBias": False, "OpTypesToExcludeOutputQuantization": ["Conv"]}
    options = {"op_types_to_quantize": ["Conv"], "extra_options": extra} if symmetric else {}
    quantization.quantize_static(source, tmp_path / "b.onnx", reader, per_channel=True, **options)
    assert reidrt.verify(tmp_path / "b.onnx", against=source, backend=backend).parity.worst_cosine >= 0.999


def outlier_network(path):
    """One channel is ten thousand times the others at the input of layer n1, whose weights ignore it."""
    body = "s = Mul(f, p_8x1x1) a = Conv(s, w_8x8x1x1) b = Conv<pads=[1,1,1,1]>(a, w_16x8x3x3) y = Flatten(b)"
    model = onnx.load(graphs.network(path, body))
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor).copy()
        if tensor.name == "p_8x1x1":
            values[0] = 1e4
        if tensor.name == "w_8x8x1x1":
            values[:, 0] = 0
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    onnx.save(model, path)
    return path


def test_a_sensitive_layer_stays_in_float(tmp_path):
    source = outlier_network(tmp_path / "a.onnx")
    report = reidrt.export(source, tmp_path / "b.onnx", precision="int8", calibration=tiny.crops(40))
    assert report.parity.worst_cosine >= 0.99 and 0.5 <= report.int8_share < 1


@pytest.mark.slow
def test_a_quantised_model_that_sees_nothing_is_never_written(tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "_BUDGET", 99)  # Every layer, as the quantisers' defaults have it.
    source, options = outlier_network(tmp_path / "a.onnx"), {"precision": "int8", "calibration": tiny.crops(40)}
    with pytest.raises(reidrt.ParityError, match="b.onnx was not written"):
        reidrt.export(source, tmp_path / "b.onnx", **options)
    unchecked = reidrt.export(source, tmp_path / "b.onnx", check=False, **options)
    assert not reidrt.verify(unchecked.path, against=source).ok


def test_the_check_uses_crops_that_calibration_never_saw(source, tmp_path, monkeypatch):
    seen, real = [], pipeline.plan_int8
    monkeypatch.setattr(pipeline, "plan_int8", lambda *given: seen.extend((plan := real(*given)).images) or plan)
    report = reidrt.export(source, tmp_path / "b.onnx", precision="int8", calibration=tiny.crops(40))
    assert len({image.tobytes() for image in seen}) + report.parity.crops == 40


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        (None, "INT8 needs `calibration`"),
        (tiny.crops(9), "Too few calibration crops: 9 different ones, where int8 needs at least 32"),
        (tiny.crops(2) * 50, "2 different ones"),
        ("absent", "absent is not a folder"),
    ],
)
def test_too_few_crops(source, tmp_path, calibration, message):
    with pytest.raises(reidrt.InputError, match=message):
        reidrt.export(source, tmp_path / "b.onnx", precision="int8", calibration=calibration)


def test_a_missing_quantiser_names_its_extra(source, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "nncf", None)
    with pytest.raises(reidrt.BackendUnavailableError, match=r"reidrt\[quantize\]"):
        reidrt.export(source, tmp_path / "b.xml", precision="int8", calibration=tiny.crops(40))


@pytest.fixture(scope="session")
def street_crops(data):
    """The detections of every 16th frame."""
    rows, video, crops = (
        np.loadtxt(data / "pets09/det.txt", delimiter=","),
        cv2.VideoCapture(str(data / "pets09/vtest.avi")),
        [],
    )
    for index in range(795):
        _, frame = video.read()
        for left, top, width, height in rows[rows[:, 0] == index + 1, 2:6] if index % 16 == 0 else ():
            left, top, right, bottom = np.rint([left, top, left + width, top + height]).clip(0).astype(int)
            crops.append(frame[top:bottom, left:right].copy())
    assert len(crops) == 278
    return crops


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.slow
def test_trained_weights_hold_up_in_another_scene(data, reference, street_crops, tmp_path, suffix):
    source = data / "checkpoints/osnet_x0_25_msmt17.pt"
    report = reidrt.export(source, tmp_path / f"a.{suffix}", precision="int8", calibration=street_crops)
    rows = reidrt.ReIDModel(report.path).embed_boxes(reference["frame"], reference["boxes"])
    cosines = 1 - reidrt.distances(rows, reference["msmt17"]).diagonal()
    assert cosines.mean() >= 0.97 and cosines.min() >= 0.90
    assert share_in_8_bits(report.path) >= 0.5


@pytest.mark.slow
def test_exports_side_by_side_never_touch_the_hosts_streams_or_filters(source, tmp_path):
    def host():
        return sys.stdout, sys.stderr, warnings.filters, list(warnings.filters), list(logging.getLogger().handlers)

    reidrt.export(source, tmp_path / "imports.tflite")
    before = host()
    with ThreadPoolExecutor(2) as pool:
        options = {"precision": "int8", "calibration": tiny.crops(40)}
        exports = [pool.submit(reidrt.export, source, tmp_path / name, **options) for name in ("b.onnx", "b.tflite")]
        while not all(export.done() for export in exports):
            assert host() == before
            time.sleep(0.005)
    assert host() == before and all(export.result().parity.ok for export in exports)


@pytest.mark.slow
def test_every_load_of_a_quantised_onnx_file_on_openvino_is_right(source, tmp_path):
    images = iter({"x": image[None]} for image in preprocess_batch(drawn_crops(), PRESETS["torchreid"], tiny.SIZE))
    reader = SimpleNamespace(get_next=lambda: next(images, None))
    quantization.quantize_static(source, tmp_path / "b.onnx", reader, per_channel=True)
    expected = reidrt.ReIDModel(source)(tiny.crops(4))
    for _ in range(200):
        with reidrt.ReIDModel(tmp_path / "b.onnx", backend="openvino") as model:
            assert tiny.worst_cosine(model(tiny.crops(4)), expected) > 0.99
