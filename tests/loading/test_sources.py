"""Files and options that are wrong, and runtimes that are missing."""

import sys

import onnx
import pytest

import reidrt
from reidrt import BackendUnavailableError, InputError, ModelError, ReIDModel
from tests.support import tiny, torch_files

SUFFIXES = [".onnx", ".xml", ".tflite", ".engine", ".pt", ".pth", ".pth.tar-60", ".pyth", ".safetensors"]


def without(monkeypatch, *modules):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_missing_empty_and_junk_files(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    with pytest.raises(ModelError, match=f"a{suffix} does not exist"):
        ReIDModel(path)
    for content, message in (
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "a web page"),
        (bytes(range(255, 0, -1)), "damaged|TensorRT|NVIDIA"),
    ):
        path.write_bytes(content)
        with pytest.raises(reidrt.ReIDError, match=f"a{suffix}.*({message})"):
            ReIDModel(str(path))


@pytest.mark.parametrize(
    ("make", "right"),
    [
        (tiny.onnx_file, ".onnx"),
        (tiny.tflite_file, ".tflite"),
        (tiny.ir_file, ".xml"),
        (lambda path: path.write_bytes(torch_files.saved({}, "legacy")), ".pt"),
        (lambda path: path.write_bytes(torch_files.saved({}, "zip")), ".pt"),
        (lambda path: path.write_bytes(b"ptrt" + bytes(99)), ".engine"),
    ],
)
def test_a_mislabelled_file_is_told_its_suffix(tmp_path, make, right):
    make(tmp_path / f"a{right}")
    for wrong in {".onnx", ".tflite", ".xml", ".pt", ".model"} - {right, ".model" if right == ".pt" else right}:
        path = tmp_path / f"b{wrong}"
        path.write_bytes((tmp_path / f"a{right}").read_bytes())
        with pytest.raises(ModelError, match=f"b{wrong} is not what its suffix says.*{right}"):
            ReIDModel(path)


def test_a_near_miss_of_a_zoo_name_is_not_downloaded():
    with pytest.raises(ModelError, match="pass 'osnet_x0_25_msmt17' to download"):
        ReIDModel("osnet_x0_25_msmt17.pt")
    with pytest.raises(ModelError, match="or a zoo name: .*osnet_x0_25_msmt17"):
        ReIDModel("best")


def test_openvino_by_xml_bin_or_folder(tmp_path):
    xml = tiny.ir_file(tmp_path / "a.xml")
    for path in (xml, xml.with_suffix(".bin"), tmp_path):
        assert ReIDModel(path).info.source == str(xml)
    tiny.ir_file(tmp_path / "b.xml")
    with pytest.raises(ModelError, match="holds a.xml, b.xml"):
        ReIDModel(tmp_path)


def test_openvino_files_that_are_incomplete_or_old(tmp_path):
    xml = tiny.ir_file(tmp_path / "a.xml")
    weights = xml.with_suffix(".bin")
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(ModelError, match="a.bin is truncated"):
        ReIDModel(xml)
    weights.rename(tmp_path / "b.bin")
    with pytest.raises(ModelError, match="a.bin, which is missing"):
        ReIDModel(xml)
    with pytest.raises(ModelError, match="no b.xml beside it"):
        ReIDModel(tmp_path / "b.bin")
    xml.write_text(xml.read_text().replace('version="11"', 'version="7"', 1))
    with pytest.raises(ModelError, match="IR version 7, which OpenVINO no longer reads"):
        ReIDModel(xml)


def test_onnx_side_files(tmp_path):
    path = tiny.onnx_file(tmp_path / "a.onnx", external="side.data")
    ReIDModel(path)
    (tmp_path / "side.data").write_bytes(b"short")
    with pytest.raises(ModelError, match="a.onnx"):
        ReIDModel(path)
    (tmp_path / "side.data").unlink()
    with pytest.raises(ModelError, match="side.data, which is missing"):
        ReIDModel(path)
    graph = onnx.load(path, load_external_data=False)
    graph.graph.initializer[0].external_data[0].value = "../side.data"
    path.write_bytes(graph.SerializeToString())
    with pytest.raises(ModelError, match="outside its folder"):
        ReIDModel(path)


def test_an_open_input_size_is_given_or_warned_about(tmp_path):
    path = tiny.onnx_file(tmp_path / "a.onnx", size=("h", "w"))
    tiny.assert_rows(ReIDModel(path, input_size=tiny.SIZE)(tiny.crops(3)), tiny.expected(tiny.crops(3)))
    # The tiny network cannot run at the default size, which also shows that the default was fed.
    with (
        pytest.warns(reidrt.ReIDWarning, match="256 x 128 is assumed"),
        pytest.raises(ModelError, match=r"\(1, 3, 256, 128\).*Check `input_size`"),
    ):
        ReIDModel(path)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"preprocess": "imagenet"}, InputError, "'imagenet'. Use one of: torchreid, fastreid, openvino-zoo, unit"),
        ({"device": "gpu"}, InputError, "Unknown device 'gpu'"),
        ({"device": 0}, InputError, "Unknown device 0"),
        ({"device": "cuda:99"}, BackendUnavailableError, "cannot run .* on cuda:99"),
        ({"device": "cuda", "backend": "tflite"}, BackendUnavailableError, "the tflite back end has only cpu"),
        ({"backend": "torch"}, InputError, "Unknown backend 'torch'"),
        ({"backend": "tensorrt", "device": "cpu"}, BackendUnavailableError, "the tensorrt back end has only cuda"),
        ({"precision": "int4"}, InputError, "Unknown precision"),
        ({"threads": 0}, InputError, "threads must be"),
        ({"max_batch": 2.5}, InputError, "max_batch must be"),
        ({"input_size": 256}, InputError, "must be .height, width."),
        ({"input_size": (64, 32)}, InputError, r"fixed at \(32, 16\)"),
        ({"architecture": "resnet50"}, InputError, "for checkpoints"),
        ({"output": "logits"}, ModelError, "no output 'logits'"),
    ],
)
def test_bad_options(tiny_onnx, options, error, message):
    with pytest.raises(error, match=message):
        ReIDModel(tiny_onnx, **options)


@pytest.mark.parametrize("source", [None, "", 3, "hf://owner/repo", "hf://owner/repo/../x.onnx"])
def test_bad_sources(source):
    with pytest.raises(InputError, match="hf://"):
        ReIDModel(source)


def test_a_backend_that_cannot_read_the_format(tmp_path):
    with pytest.raises(InputError, match="backend='onnxruntime' cannot run.*use: tflite"):
        ReIDModel(tiny.tflite_file(tmp_path / "a.tflite"), backend="onnxruntime")


def test_onnx_falls_back_to_openvino_then_opencv(tiny_onnx, monkeypatch):
    assert ReIDModel(tiny_onnx).info.backend == "onnxruntime"
    without(monkeypatch, "onnxruntime")
    assert ReIDModel(tiny_onnx).info.backend == "openvino"
    without(monkeypatch, "openvino")
    with pytest.warns(reidrt.ReIDWarning, match=r"OpenCV's DNN module.*reidrt\[onnx\]"):
        assert ReIDModel(tiny_onnx).info.backend == "opencv"


@pytest.mark.parametrize(("backend", "extra"), [("onnxruntime", "onnx"), ("openvino",) * 2, ("tflite",) * 2])
def test_a_missing_runtime_names_its_extra(tmp_path, monkeypatch, backend, extra):
    path = tiny.for_backend(backend, tmp_path)
    without(monkeypatch, "onnxruntime", "openvino", "ai_edge_litert.interpreter", "tflite_runtime.interpreter")
    with pytest.raises(BackendUnavailableError, match=rf"reidrt\[{extra}\]"):
        ReIDModel(path, backend=backend if backend == "onnxruntime" else None)
