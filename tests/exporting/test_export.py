import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import reidrt
from reidrt import InputError, ModelError, ParityError, Preprocess, ReIDModel, export
from reidrt.backends.registry import format_named
from reidrt.loading.identify import kind_of
from tests.support import graphs, tiny, torch_files

SUFFIXES = ["onnx", "xml", "tflite"]
every_format = pytest.mark.parametrize("suffix", SUFFIXES)
F = np.float32
MIXING = [("ReduceMean", {"axes": [0]}), ("Add", "x", "features"), ("Mul", F(0.5))]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@every_format
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("batch", ["dynamic", 8])
def test_any_precision_with_any_batch(tiny_onnx, tmp_path, suffix, precision, batch):
    report = export(tiny_onnx, tmp_path / f"new/b.{suffix}", precision=precision, batch=batch)
    model = ReIDModel(report.path)
    info = model.info
    assert (info.stored_precision, info.input_dtype, info.layout) == (
        precision,
        "float32",
        "nhwc" if suffix == "tflite" else "nchw",
    )
    assert info.batch_range == ((1, None) if batch == "dynamic" else (8, 8))
    tiny.assert_rows(model(tiny.crops(11)), tiny.expected(tiny.crops(11)), 1e-4 if precision == "fp32" else 1e-3)
    assert report.parity.ok and report.batch_sizes == ((1, 2, 3, 14, 100) if batch == "dynamic" else (1, 2, 3, 8))
    assert report.size_bytes == sum(map(len, contents(tmp_path / "new").values())) and report.speed.speedup > 0


@every_format
def test_preprocessing_and_size_travel_with_the_file(tmp_path, suffix):
    source = tiny.onnx_file(tmp_path / "a.onnx", size=("h", "w"))
    preprocessing = Preprocess(color="bgr", mean=(100, 110, 120), std=(50, 60, 70), resize="area", letterbox=True)
    export(source, tmp_path / f"b.{suffix.upper()}", preprocess=preprocessing, input_size=tiny.SIZE)
    model = ReIDModel(tmp_path / f"b.{suffix.upper()}")
    assert (model.info.preprocess, model.info.preprocess_source, model.input_shape) == (
        preprocessing,
        "metadata",
        tiny.SIZE,
    )
    tiny.assert_rows(
        model(tiny.crops(3)), ReIDModel(source, preprocess=preprocessing, input_size=tiny.SIZE)(tiny.crops(3))
    )


@every_format
@pytest.mark.parametrize(
    "options",
    [
        {"layout": "nhwc"},
        {"dtype": "float16"},
        {"external": "a.data"},
        {"batch": 4},
        {
            "dtype": "uint8",
            "layout": "nhwc",
            "head": [("Sub", tiny.channels(tiny.MEAN)), ("Div", tiny.channels(tiny.STD))],
        },
        {"tail": [("Unsqueeze", np.array([2, 3]))], "output_shape": ["n", tiny.DIM, 1, 1]},
        {"tail": [("Squeeze",)], "batch": 1, "output_shape": [tiny.DIM]},
    ],
)
def test_any_source_gets_the_standard_interface(tmp_path, suffix, options):
    report = export(tiny.onnx_file(tmp_path / "a.onnx", **options), tmp_path / f"b.{suffix}")
    model = ReIDModel(report.path)
    assert (model.info.input_dtype, model.info.layout) == ("float32", "nhwc" if suffix == "tflite" else "nchw")
    tiny.assert_rows(model(tiny.crops(3), normalize=False), tiny.expected(tiny.crops(3), normalize=False))


@every_format
def test_an_fp16_file_as_the_source(tiny_onnx, tmp_path, suffix):
    half = export(tiny_onnx, tmp_path / "half.onnx", precision="fp16", batch=1).path
    assert ReIDModel(export(half, tmp_path / f"b.{suffix}").path).info.stored_precision == "fp32"


def test_a_source_whose_nodes_are_out_of_order(tmp_path):
    head = [("Sub", tiny.channels(tiny.MEAN)), ("Div", tiny.channels(tiny.STD))]
    model = onnx.load(tiny.onnx_file(tmp_path / "a.onnx", head=head))
    model.graph.node.reverse()
    onnx.save(model, tmp_path / "a.onnx")
    report = export(tmp_path / "a.onnx", tmp_path / "b.tflite")
    tiny.assert_rows(ReIDModel(report.path)(tiny.crops(3)), tiny.expected(tiny.crops(3)))


def test_fp16_keeps_shapes_and_scales_exact(tmp_path):
    body = """r = Resize(f, , <1.0,1.0,2.0,2.0>) c = Clip(r, <0.0>, <3.0e38>)
        s = Shape(c) o = ConstantOfShape(s) a = Add(c, o) y = Flatten(a)"""
    report = export(graphs.network(tmp_path / "a.onnx", body, batch="n"), tmp_path / "b.onnx", precision="fp16")
    onnx.checker.check_model(report.path, full_check=True)


@pytest.mark.parametrize("output", ["features", "node2"])
def test_output_cuts_before_the_classifier(tmp_path, output):
    source = tiny.onnx_file(tmp_path / "a.onnx", tail=[("MatMul", np.ones((tiny.DIM, 5), F))], output_shape=["n", 5])
    model = ReIDModel(export(source, tmp_path / "b.tflite", output=output).path)
    tiny.assert_rows(model(tiny.crops(3)), tiny.expected(tiny.crops(3)))
    with pytest.raises(ModelError, match="no tensor 'feature'.*such as features"):
        export(source, tmp_path / "c.onnx", output="feature")
    with pytest.raises(ModelError, match="not one vector per crop"):
        export(source, tmp_path / "c.onnx", output="node0")


@every_format
def test_a_failed_check_leaves_the_older_target_untouched(tiny_onnx, tmp_path, monkeypatch, suffix):
    target = export(tiny_onnx, tmp_path / f"b.{suffix}").path
    file_format = type(format_named(kind_of(target.name)))
    real = file_format.write
    before = contents(tmp_path)

    def with_other_weights(self, job, *arguments):
        job.model.graph.initializer[0].raw_data = tiny.MATRIX[::-1].tobytes()
        real(self, job, *arguments)

    monkeypatch.setattr(file_format, "write", with_other_weights)
    with pytest.raises(ParityError, match="was not written.*the worst cosine is"):
        export(tiny_onnx, target, overwrite=True)
    assert contents(tmp_path) == before


def test_right_at_batch_1_and_nonsense_at_14(tmp_path, caplog):
    source = tiny.onnx_file(tmp_path / "a.onnx", tail=MIXING)
    for batch in ("dynamic", 14):
        with pytest.raises(ParityError, match="depends on its batch mates"):
            export(source, tmp_path / "b.onnx", batch=batch)
    assert "node 'node3' (ReduceMean)" in caplog.text and list(tmp_path.iterdir()) == [source]
    assert export(source, tmp_path / "b.onnx", batch=1).parity.ok
    assert export(source, tmp_path / "c.onnx", check=False).parity is None


@every_format
def test_fp16_overflow_is_found_though_a_cpu_would_hide_it(tmp_path, suffix):
    source = tiny.onnx_file(tmp_path / "a.onnx", tail=[("Mul", F(6e4)), ("Mul", F(1e-4))])
    with pytest.raises(ParityError, match=r"non-finite.*node 'node3' \(Mul\) reaches.*FP32"):
        export(source, tmp_path / f"b.{suffix}", precision="fp16")


def test_a_collapse_that_the_source_shares_only_warns(tmp_path):
    with pytest.warns(reidrt.ReIDWarning, match="sees everyone alike"):
        report = export(
            tiny.onnx_file(tmp_path / "a.onnx", tail=[("Add", F(500))]), tmp_path / "b.onnx", precision="fp16"
        )
    assert report.parity.ok


def test_a_target_in_the_home_folder(tiny_onnx, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert export(tiny_onnx, "~/b.onnx").path == tmp_path / "b.onnx"
    assert ReIDModel("~/b.onnx").embedding_dim == tiny.DIM


def test_nothing_is_replaced_unasked(tiny_onnx, tmp_path):
    for existing, target in (("b.onnx", "b.onnx"), ("c.bin", "c.xml")):
        (tmp_path / existing).write_text("mine")
        with pytest.raises(InputError, match=f"{existing} exists.*--overwrite"):
            export(tiny_onnx, tmp_path / target)
        assert (tmp_path / existing).read_text() == "mine"
        assert export(tiny_onnx, tmp_path / target, overwrite=True).parity.ok


def test_an_interrupted_move_restores_both_openvino_files(tiny_onnx, tmp_path, monkeypatch):
    target, real = export(tiny_onnx, tmp_path / "b.xml").path, Path.replace
    before = contents(tmp_path)

    def replace(self, destination):
        if self.name == "export.xml":
            raise OSError(28, "No space left on device")
        return real(self, destination)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(InputError, match="No space left"):
        export(tiny_onnx, target, precision="fp16", overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"source": "absent.pt"}, ModelError, "absent.pt does not exist"),
        ({"source": object()}, InputError, "Expected a model's path"),
        ({"target": "b.pt"}, InputError, "End the target in"),
        ({"target": "b.engine", "device": "cpu"}, reidrt.BackendUnavailableError, "has only cuda"),
        ({"max_batch": 8}, InputError, "max_batch is for an engine"),
        ({"precision": "int4"}, InputError, "Unknown precision"),
        ({"batch": 0}, InputError, "batch, unless"),
        ({"batch": "any"}, InputError, "batch, unless"),
        ({"batch": 10**6}, InputError, "above the limit"),
        ({"input_size": (64, 32)}, InputError, "fixed at"),
    ],
)
def test_bad_arguments_write_nothing(tiny_onnx, tmp_path, monkeypatch, options, error, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        export(**{"source": tiny_onnx, "target": "b.onnx"} | options)
    assert not list(tmp_path.iterdir())


def test_a_tflite_file_is_no_source(tmp_path):
    with pytest.raises(InputError, match="Use the checkpoint, ONNX file or IR"):
        export(tiny.for_backend("tflite", tmp_path), tmp_path / "b.tflite")


def test_notes_with_local_paths_are_stripped(tiny_onnx, tmp_path):
    model = onnx.load(tiny_onnx)
    model.graph.node[0].doc_string = "/home/someone/train.py"
    model.graph.node[1].metadata_props.add(key="stack_trace", value="/home/someone/model.py")
    onnx.save(model, tmp_path / "a.onnx")
    assert b"/home/someone" not in export(tmp_path / "a.onnx", tmp_path / "b.onnx").path.read_bytes()


@pytest.mark.filterwarnings("ignore:.*sees everyone alike")
def test_the_report_says_why_the_file_is_smaller(tmp_path):
    weights = torch_files.random_weights("osnet_x0_25") | {"classifier.weight": np.ones((1000, 512), F)}
    state = {"state_dict": torch_files.tensors(weights), "optimizer": torch_files.tensors({"m": np.ones(10**6, F)})}
    (tmp_path / "a.pt").write_bytes(torch_files.saved(state))
    report = export(tmp_path / "a.pt", tmp_path / "b.onnx", input_size=(64, 32))
    assert "classifier and other unused tensors (2.05 MB) and training state and packaging (4." in report.size_note
    assert ReIDModel(report.path).info.architecture == "osnet_x0_25"


VERSION_1 = (Path(__file__).parents[1] / "fixtures/metadata-v1.json").read_text().strip()


def with_metadata(folder, text):
    model = onnx.load(tiny.onnx_file(folder / "a.onnx", size=("h", "w")))
    onnx.helper.set_model_props(model, {"reidrt": text})
    onnx.save(model, folder / "a.onnx")
    return folder / "a.onnx"


def test_metadata_of_version_1_is_read_and_written(tmp_path):
    source = with_metadata(tmp_path, json.dumps(json.loads(VERSION_1) | {"added later": 1}))
    tiny.assert_rows(ReIDModel(source)(tiny.crops(3)), tiny.expected(tiny.crops(3)))
    written = onnx.load(export(source, tmp_path / "b.onnx").path).metadata_props[0].value
    assert json.loads(written) == json.loads(VERSION_1) | {"assumed": False}


def test_metadata_that_says_assumed_is_read_and_written(tmp_path):
    record = (Path(__file__).parents[1] / "fixtures/metadata-v1-assumed.json").read_text().strip()
    with pytest.warns(reidrt.ReIDWarning, match="assumed"):
        report = export(with_metadata(tmp_path, record), tmp_path / "b.onnx")
    assert report.preprocess_assumed and onnx.load(report.path).metadata_props[0].value == record


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VERSION_1.replace('"version": 1', '"version": 2'), "version 2. Upgrade reidrt"),
        (VERSION_1[:50], "damaged"),
        (VERSION_1.replace("rgb", "yuv"), "damaged"),
        (VERSION_1.replace("32, 16", "99999, 99999"), "damaged"),
        ("[]", "damaged"),
    ],
)
def test_metadata_that_cannot_be_trusted(tmp_path, text, message):
    with pytest.raises(ModelError, match=message):
        ReIDModel(with_metadata(tmp_path, text))
