import os
from pathlib import Path

import cv2
import numpy as np
import pytest

import reidrt
from reidrt.loading.sources import locate
from tests.support import tiny

pytest_plugins = ["tests.support.nvidia"]


def pytest_configure():
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where CI has the data, a skip would hide a test that never ran."""
    report = yield
    if report.skipped and os.environ.get("REIDRT_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skipped while REIDRT_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REIDRT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("REIDRT_ZOO_MIRROR", str(tmp_path_factory.mktemp("empty-mirror")))  # No test asks Intel's server.
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of this test's own."""
    monkeypatch.setenv("REIDRT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("REIDRT_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("no test data: set REIDRT_TEST_DATA (see docs/development.md)")
    return folder


@pytest.fixture
def zoo_mirror(data, tmp_path, monkeypatch):
    """Open Model Zoo's own files, from the test data."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    for pattern in ("models/omz_028?_fp*/*", "detectors/omz_*/*"):
        for file in data.glob(pattern):
            (folder / file.name).symlink_to(file)
    monkeypatch.setenv("REIDRT_ZOO_MIRROR", str(folder))
    return folder


@pytest.fixture(scope="session")
def reference(data):
    """`boxes` on `frame`, and each checkpoint's raw output for them."""
    frame = cv2.imread(str(data / "mot17-04/img1/000001.jpg"))
    return dict(np.load(data / "reference/mot17-04_frame1.npz")) | {"frame": frame}


@pytest.fixture(scope="session")
def tiny_onnx(tmp_path_factory):
    return tiny.onnx_file(tmp_path_factory.mktemp("tiny") / "tiny.onnx")


@pytest.fixture(scope="session")
def model(tiny_onnx, _private_cache):
    with reidrt.ReIDModel(tiny_onnx, preprocess="torchreid") as loaded:
        yield loaded


@pytest.fixture(scope="session")
def resnet18_from_hub():
    try:
        locate("resnet18_imagenet")
    except reidrt.ModelError as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    return "resnet18_imagenet"
