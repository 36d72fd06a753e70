"""Building TensorRT engines, as exports and through the cache."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import reidrt
from reidrt import ModelError, ParityError, ReIDModel, ReIDWarning
from tests.support import nvidia, tiny
from tests.support.command import reidrt_command


@pytest.fixture
def tiny_onnx(tmp_path_factory):
    """With a convolution for INT8 to quantise."""
    identity = ("Conv", np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1))
    return tiny.onnx_file(tmp_path_factory.mktemp("source") / "tiny.onnx", head=[identity])


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("batch", ["dynamic", 8])
@pytest.mark.parametrize("where", ["stand_ins", nvidia.ON_REAL_TENSORRT])
def test_every_precision_and_batch(request, tiny_onnx, tmp_path, where, precision, batch):
    request.getfixturevalue(where)
    report = reidrt.export(
        tiny_onnx, tmp_path / "a.engine", precision=precision, batch=batch, calibration=tiny.crops(60)
    )
    assert report.parity.ok and report.max_batch == (8 if batch == 8 else 32)
    with ReIDModel(report.path) as model:
        assert (model.info.precision, model.info.preprocess_source) == (precision, "metadata")
        assert model.info.batch_range == ((8, 8) if batch == 8 else (1, 32))
        crops = tiny.crops(35, seed=1)
        assert tiny.worst_cosine(model.embed(crops), tiny.expected(crops)) > (0.99 if precision == "int8" else 0.9999)


@pytest.mark.parametrize(
    ("tensorrt_version", "precision", "flags"),
    [
        ("8.5.2", "fp32", set()),
        ("8.5.2", "fp16", {"TF32", "FP16", "OBEY_PRECISION_CONSTRAINTS"}),
        ("8.6.1", "int8", {"TF32", "INT8"}),
        ("10.3.0", "fp16", {"TF32"}),
        ("11.4.0", "fp32", set()),
    ],
)
def test_flags_by_version(stand_ins, tiny_onnx, tmp_path, precision, flags):
    reidrt.export(tiny_onnx, tmp_path / "a.engine", precision=precision, calibration=tiny.crops(60), max_batch=12)
    (build, *_), sides = stand_ins.builds, (3, *tiny.SIZE)
    assert (build["flags"], build["profile"]) == (flags, ((1, *sides), (6, *sides), (12, *sides)))


@pytest.mark.parametrize(
    ("step", "cause"),
    [("parse", "parse .*Plugin not found"), ("build_serialized_network", "build .*any implementation")],
)
def test_tensorrts_reasons_are_passed_on(stand_ins, tiny_onnx, tmp_path, step, cause):
    stand_ins.refused.add(step)
    with pytest.raises(ModelError, match=f"TensorRT 11.4.0 cannot {cause}"):
        reidrt.export(tiny_onnx, tmp_path / "out" / "a.engine")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_wrong_engine_is_neither_exported_nor_cached(stand_ins, tiny_onnx, tmp_path, cache):
    stand_ins.distort = lambda rows: np.roll(rows, 1, axis=1)
    with pytest.raises(ParityError, match="a.engine was not written"):
        reidrt.export(tiny_onnx, tmp_path / "a.engine")
    with pytest.raises(ParityError, match="other embeddings once converted"):
        ReIDModel(tiny_onnx, backend="tensorrt")
    assert list(tmp_path.rglob("*.engine*")) == []


def test_engines_are_cached_by_model_version_gpu_and_options(stand_ins, fake_driver, tiny_onnx, tmp_path, monkeypatch):
    def builds(path=tiny_onnx, **options):
        before = len(stand_ins.builds)
        ReIDModel(path, backend="tensorrt", **options).close()
        return len(stand_ins.builds) - before

    assert [builds(), builds(), builds(max_batch=4), builds(precision="fp16"), builds(device="cuda:1")] == [
        1,
        0,
        1,
        1,
        1,
    ]
    assert builds(tiny.onnx_file(tmp_path / "b.onnx", tail=[("Neg",)])) == 1
    monkeypatch.setattr("tensorrt.__version__", "11.5.0")
    assert builds() == 1
    assert [len(build["timings"]) for build in stand_ins.builds] == [0, 1, 2, 0, 3, 0]


def test_timings_that_tensorrt_refuses_are_dropped(stand_ins, tiny_onnx, monkeypatch):
    monkeypatch.setattr("reidrt.cache.stored", lambda key: [b"from another version"])
    ReIDModel(tiny_onnx, backend="tensorrt").close()
    assert stand_ins.builds[0]["timings"] == b""


def test_the_preprocessing_stands_beside_a_bare_plan(stand_ins, tiny_onnx, tmp_path):
    path = reidrt.export(tiny_onnx, tmp_path / "a.engine", preprocess="unit").path
    record = tmp_path / "a.engine.json"
    assert path.read_bytes().startswith(b"ftrt") and str(ReIDModel(path).info.preprocess) == "unit"
    text = record.read_text()
    assert json.loads(text)["engine"]["built_with"] == "TensorRT 11.4.0 on Stand-in A (compute capability 8.6)"

    record.write_text("\ufeff" + text.replace("\n", "\r\n"), "utf-8")
    assert str(ReIDModel(path).info.preprocess) == "unit"
    record.write_text(text[:40])
    with pytest.raises(ModelError, match="a.engine.json.* is damaged"):
        ReIDModel(path)
    record.unlink()
    with pytest.warns(ReIDWarning, match="a.engine.json"):
        ReIDModel(path)
    record.write_text(text)
    tiny.engine_file(path)
    with pytest.warns(ReIDWarning, match="belongs to another engine"):
        assert str(ReIDModel(path).info.preprocess) == "torchreid"


def test_a_record_of_version_1_is_read_and_written(stand_ins, tiny_onnx, tmp_path):
    path = reidrt.export(tiny_onnx, tmp_path / "a.engine", preprocess="fastreid", precision="fp16").path
    record = json.loads((Path(__file__).parents[2] / "fixtures/engine-v1.json").read_text())
    record["engine"]["sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()  # No plan outlives its TensorRT.
    assert json.loads((tmp_path / "a.engine.json").read_text()) == record | {"assumed": False}
    (tmp_path / "a.engine.json").write_text(json.dumps(record))
    info = ReIDModel(path).info
    assert (str(info.preprocess), info.preprocess_source, info.precision) == ("fastreid", "metadata", "fp16")


def test_commands(stand_ins, tiny_onnx, tmp_path, capsys):
    path = tmp_path / "a.engine"
    exported = reidrt_command(capsys, "export", tiny_onnx, path, "--precision", "fp16", "--max-batch", 6, "--json")
    assert (exported.status, exported.json()["max_batch"]) == (0, 6)
    for arguments in (["verify", path, "--against", tiny_onnx], ["inspect", path], ["demo", path, "--cuda-graphs"]):
        assert reidrt_command(capsys, *arguments).status == 0
    assert "cuda:0" in reidrt_command(capsys, "bench", path, "--frames", 2, "--json").out


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "least"), [(None, 0.9999), ("fp16", 0.999)])
@pytest.mark.parametrize("cuda_graphs", [False, True])
def test_trained_weights_match_pytorch(real_tensorrt, data, reference, precision, least, cuda_graphs):
    options = {"backend": "tensorrt", "precision": precision, "cuda_graphs": cuda_graphs}
    with ReIDModel(data / "checkpoints/osnet_x0_25_msmt17.pt", **options) as model:
        rows = model.embed_boxes(reference["frame"], reference["boxes"])
    assert tiny.worst_cosine(rows, reference["msmt17"]) >= least
