import pytest

import reidrt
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


@pytest.fixture
def find(model, detector):
    return lambda videos, **options: reidrt.find_people(videos, **{"model": model, "detector": detector} | options)


@pytest.fixture
def calls(monkeypatch, cache):
    """The shape of each frame that a detector is given."""
    shapes = []
    real = reidrt.Detector.__call__

    def call(self, frame, **options):
        shapes.append(frame.shape)
        return real(self, frame, **options)

    monkeypatch.setattr(reidrt.Detector, "__call__", call)
    return shapes
