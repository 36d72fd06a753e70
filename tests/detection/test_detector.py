"""`open_detector`: its families, its back ends and its classes."""

import pickle

import numpy as np
import pytest

import reidrt
from reidrt.footage import Video
from reidrt.images import overlaps
from tests.backends.onnxruntime.test_cuda import gpu_build  # noqa: F401
from tests.support import story
from tests.support.detectors import detector_file

FRAME = story.scene([(0, 30, 20), (1, 150, 50)])[:100].repeat(3, axis=0).repeat(3, axis=1)


def assert_finds_both(detector):
    found = detector(FRAME)
    inside = found[(found[:, 4] > 0.6) & (found[:, 3] - found[:, 1] > 110)]
    np.testing.assert_allclose(sorted(inside[:, :4].tolist()), [[90, 60, 150, 180], [450, 150, 510, 270]], atol=4)


@pytest.mark.parametrize("backend", [None, "openvino"])
@pytest.mark.parametrize("layout", ["anchors", "boxes"])
def test_boxes_come_back_from_the_letterbox_in_either_layout(tmp_path, layout, backend):
    with reidrt.open_detector(detector_file(tmp_path / "a.onnx", layout), backend=backend) as detector:
        assert (detector.info.backend, detector.info.device) == (backend or "onnxruntime", "cpu")
        assert_finds_both(detector)
        assert_finds_both(pickle.loads(pickle.dumps(detector)))
    with pytest.raises(reidrt.ReIDError, match="closed"):
        detector(FRAME)


def test_on_cuda(gpu_build, tmp_path):  # noqa: F811
    with reidrt.open_detector(detector_file(tmp_path / "a.onnx"), device="cuda") as detector:
        assert detector.info.device == "cuda:0"
        assert_finds_both(detector)


def test_on_tensorrt(stand_ins, tmp_path):
    with reidrt.open_detector(detector_file(tmp_path / "a.onnx"), backend="tensorrt") as detector:
        assert (detector.info.backend, detector.info.device) == ("tensorrt", "cuda:0")
        assert_finds_both(detector)


@pytest.mark.parametrize("notes", [{"end2end": "True"}, {"end2end": "False", "args": "{'nms': True}"}])
def test_the_metadata_tells_the_layout_of_a_pose_model_with_few_boxes(tmp_path, notes):
    path = detector_file(
        tmp_path / "a.onnx", "wide boxes", task="pose", description="YOLO trained on UA-DETRAC", **notes
    )
    assert reidrt.open_detector(path)(FRAME)[0, 4] > 0.6


@pytest.mark.parametrize(
    ("names", "classes", "taken"),
    [
        ("{0: 'person', 1: 'staff'}", ["person", "Staff"], ("person", "staff")),
        ("{0: 'customer', 1: 'staff'}", "staff", ("staff",)),
        ("{1: 'item'}", None, ("item",)),
    ],
)
def test_classes_that_are_people(tmp_path, names, classes, taken):
    detector = reidrt.open_detector(detector_file(tmp_path / "a.onnx", names=names), classes=classes)
    assert detector.info.classes == taken
    assert_finds_both(detector)


@pytest.mark.parametrize(
    ("notes", "complaint"),
    [
        ({"names": None}, "nor has Ultralytics' metadata"),
        ({"names": "{0: 'car', 1: 'bus'}"}, "no class 'person', only car, bus"),
        ({"names": "{0: 'person', 1: 'staff'}"}, "person, staff.*--person-class"),
        ({"task": "obb"}, "for the task 'obb'"),
        ({"head": "RTDETRDecoder"}, "an RT-DETR"),
        ({"names": "__import__('os')"}, "Cannot load the detector"),
    ],
)
def test_a_detector_that_cannot_be_read_is_named(tmp_path, notes, complaint):
    with pytest.raises(reidrt.ReIDError, match=complaint):
        reidrt.open_detector(detector_file(tmp_path / "a.onnx", **notes))


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("detectors/yolox_nano.onnx", r"\(1, 3549, 85\).*YOLOX"),
        ("models/omz_0288_fp32", "neither ends in a DetectionOutput"),
        ("checkpoints/osnet_x0_25_msmt17.pt", "yolo export"),
    ],
)
def test_what_is_no_detector_of_ours_is_named(data, name, complaint):
    with pytest.raises(reidrt.ModelError, match=complaint):
        reidrt.open_detector(data / name)


@pytest.fixture(scope="module")
def square(data):
    """A frame of PETS09, and the corners of its six people."""
    truth = np.loadtxt(data / "pets09/gt.txt", delimiter=",")
    boxes = truth[truth[:, 0] == 100, 2:6]
    return Video(data / "pets09/vtest.avi").frame(99), np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def sure(detector, frame):
    found = detector(frame)
    return found[found[:, 4] >= detector.sure_score]


@pytest.mark.parametrize(
    "name", ["omz_0200_fp16", "omz_0201_fp16", "omz_0202_fp16", "yolov8n_int8.onnx", "yolo26n_int8.onnx"]
)
@pytest.mark.slow
def test_each_detector_finds_most_of_six_and_the_same_on_two_runtimes(data, square, name):
    first, second = (
        sure(reidrt.open_detector(data / "detectors" / name, backend=backend), square[0])
        for backend in ("onnxruntime", "openvino")
    )
    shared = overlaps(square[1], first[:, :4])
    assert (shared.max(axis=1) > 0.5).sum() >= 5 - (name == "omz_0201_fp16") and (shared.max(axis=0) < 0.3).sum() <= 1
    assert len(first) == len(second) and overlaps(first[:, :4], second[:, :4]).max(axis=1).min() > 0.9


def test_the_default_runs_on_the_native_engine_and_gives_what_its_whole_graph_gives_in_openvino(zoo_mirror, square):
    import cv2
    import openvino

    frame = cv2.resize(square[0], (384, 384))
    detector = reidrt.open_detector()
    whole = openvino.compile_model(zoo_mirror / "person-detection-0201.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    entries = whole(frame.transpose(2, 0, 1)[None].astype("f4"))[0].reshape(-1, 7)
    entries = entries[entries[:, 2] >= 0.2]
    found = detector(frame)
    assert detector.info.backend == "native" and len(found) >= 5
    np.testing.assert_allclose(found[:, 4], entries[:, 2], atol=0.003)
    np.testing.assert_allclose(found[:, :4], (384 * entries[:, 3:]).clip(0, 384), atol=0.1)
