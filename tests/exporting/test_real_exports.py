import numpy as np
import pytest
import safetensors.numpy

import reidrt
from reidrt.loading.options import Options
from reidrt.loading.reid.pipeline import open_network
from reidrt.scheduling import RunnerRequest
from reidrt.specs.description import BatchRule
from tests.checkpoints.test_architectures import REFERENCES
from tests.support import seeded
from tests.support.graphs import plain_run
from tests.support.tiny import worst_cosine

every_format = pytest.mark.parametrize("suffix", ["onnx", "xml", "tflite"])


def rows_of(path, reference, **options):
    with reidrt.ReIDModel(path, **options) as model:
        return model.embed_boxes(reference["frame"], reference["boxes"])


@every_format
@pytest.mark.parametrize(("precision", "least"), [("fp32", 0.9999), ("fp16", 0.999)])
@pytest.mark.parametrize("batch", ["dynamic", 8])
@pytest.mark.slow
def test_checkpoint(data, reference, tmp_path, suffix, precision, least, batch):
    source = data / "checkpoints/osnet_x0_25_msmt17.pt"
    report = reidrt.export(source, tmp_path / f"a.{suffix}", precision=precision, batch=batch)
    assert worst_cosine(rows_of(report.path, reference), reference["msmt17"]) >= least


@pytest.mark.parametrize(("suffix", "batch"), [("onnx", 4), ("onnx", "dynamic"), ("tflite", "dynamic")])
@pytest.mark.slow
def test_someone_elses_batch_1_file(data, reference, tmp_path, suffix, batch):
    report = reidrt.export(data / "models/osnet_market_batch1.onnx", tmp_path / f"a.{suffix}", batch=batch)
    assert worst_cosine(rows_of(report.path, reference, max_batch=4), reference["market1501"]) >= 0.9999
    if suffix == "onnx":
        assert plain_run(report.path, np.ones((4, 3, 256, 128), np.float32)).shape == (4, 512)


@pytest.mark.parametrize("file", ["omz_0248_nhwc.onnx", "external_data/osnet_x0_25_msmt17.onnx"])
@pytest.mark.slow
def test_other_exporters_files_to_tflite(data, reference, tmp_path, file):
    report = reidrt.export(data / "models" / file, tmp_path / "a.tflite")
    assert worst_cosine(rows_of(report.path, reference), rows_of(data / "models" / file, reference)) >= 0.9999


def test_a_checkpoint_on_the_tflite_backend(data, reference):
    rows = rows_of(data / "checkpoints/osnet_x0_25_msmt17.pt", reference, backend="tflite")
    assert worst_cosine(rows, reference["msmt17"]) >= 0.9999


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCES)
def test_every_architecture_in_every_format(tmp_path, cache, name):
    """Against the authors' network itself, which is stricter than the export's own check and much quicker."""
    record = seeded.reference(name)
    safetensors.numpy.save_file(seeded.seeded_state_dict(record["shapes"]), tmp_path / "a.safetensors")
    images, wanted = seeded.seeded_input(), np.array(record["output"])
    for suffix in ("onnx", "xml", "tflite"):
        path = reidrt.export(tmp_path / "a.safetensors", tmp_path / f"a.{suffix}", architecture=name, check=False).path
        form = open_network(path, Options())
        (run,) = form.backend.runners(form.placement, RunnerRequest(1, 2, BatchRule(2, 2), reidrt.Preprocess()))
        (rows,) = run(images.transpose(0, 2, 3, 1).copy() if suffix == "tflite" else images)
        assert (np.linalg.norm(rows - wanted, axis=1) / np.linalg.norm(wanted, axis=1)).max() <= 1e-4
