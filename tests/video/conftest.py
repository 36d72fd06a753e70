import pytest

from tests.support.detectors import detector_file, visitors_video


@pytest.fixture(scope="session")
def detector(tmp_path_factory):
    return detector_file(tmp_path_factory.mktemp("detector") / "tiny.onnx")


@pytest.fixture(scope="session")
def door(tmp_path_factory):
    """Persons 0, 1, 2 and then 0 again."""
    path = tmp_path_factory.mktemp("door") / "door.mp4"
    visitors_video(path, [0, 1, 2, 0])
    return path


@pytest.fixture(scope="session")
def till(tmp_path_factory):
    path = tmp_path_factory.mktemp("till") / "till.mp4"
    visitors_video(path, [2, 4])
    return path
