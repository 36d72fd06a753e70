"""The examples, with the real trackers, on a drawn clip that has empty frames, off-frame boxes and an empty box."""

import json

import boxmot
import cv2
import numpy as np
import pytest
import torch
from boxmot.reid.core.crops import crop_obb

from tests.support import media, tiny
from tests.support.processes import ROOT, python


@pytest.fixture
def clip(tmp_path):
    """Two people stand still, and the detector misses them now and then."""
    people, numbers, boxes, frames = [cv2.resize(crop, (60, 120)) for crop in tiny.crops(2)], [], [], []
    for number in range(1, 25):
        frames.append(np.random.default_rng(0).integers(100, 140, (240, 320, 3), np.uint8))
        frames[-1][60:180, 40:100], frames[-1][60:180, 200:260] = people
        if number in (1, 12, 13):
            continue
        extras = {5: [(400, 10, 460, 130)], 7: [(10, 10, 10, 90)], 18: [(-90, -200, -30, -80)]}.get(number, [])
        for box in extras + [(left, 60, left + 60, 180) for left in (40, 200)]:
            numbers.append(number)
            boxes.append(box)
    media.video_file(tmp_path / "a.avi", frames)
    return tmp_path / "a.avi", media.detection_file(tmp_path / "det.txt", numbers, boxes)


def example(line, tiny_onnx, clip):
    name, *flags = line.split()
    folder = clip[0].parent
    done = python(ROOT / "examples" / name, tiny_onnx, *clip, *flags, cwd=folder, offline=True, YOLO_CONFIG_DIR=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["StrongSort", "BotSort", "DeepOcSort"])
def test_boxmots_trackers_take_the_model(model, clip, name):
    tracker = getattr(boxmot, name)(reid_model=model)
    frame = cv2.VideoCapture(str(clip[0])).read()[1]
    people = np.array([[left, 60, left + 60, 180, 0.9, 0] for left in (40, 200)], np.float32)
    ids = [sorted(tracker.update(people, frame)[:, 4].tolist()) for _ in range(8)]
    assert len(set(ids[-1])) == 2 and ids[-1] == ids[-3]


@pytest.mark.parametrize("line", ["deep_sort.py", "ultralytics_botsort.py"])
def test_two_people_keep_their_ids(tiny_onnx, clip, line):
    lines = [text.partition(" ") for text in example(line, tiny_onnx, clip).splitlines() if text[:1].isdigit()]
    ids = {int(number): json.loads(rest) for number, _, rest in lines}
    assert len(ids) == 24 and len(ids[11]) == 2 and ids[24] == ids[11] == ids[8] and ids[1] == []


@pytest.mark.parametrize("flags", ["", "--interval 4"])
def test_strongsort_writes_results_and_a_video(tiny_onnx, clip, tmp_path, flags):
    example(f"strongsort.py {flags}", tiny_onnx, clip)
    rows = np.loadtxt(tmp_path / "results.txt", delimiter=",")
    assert rows.shape[1] == 10 and {(row[1], round(row[2])) for row in rows} == {(1, 40), (2, 200)}
    assert cv2.VideoCapture(str(tmp_path / "tracks.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 24


def test_strongsort_goes_by_our_embeddings(model):
    """Whoever stands in a known place with another look is somebody new."""
    tracker, box = boxmot.StrongSort(reid_model=model), np.array([[20, 10, 60, 90, 0.9, 0]], np.float32)
    for seed, detections in [(0, box)] * 5 + [(0, box[:0])] * 2 + [(1, box)] * 5:
        tracks = tracker.update(detections, tiny.frame(seed))
    assert tracks[:, 4].tolist() == [1]  # Its ids count from 0.


def test_the_manuals_blocks_run(tmp_path):
    """In a process of its own, because Ultralytics must not reach the network."""
    code = """if True:
        import pathlib, warnings, pytest, reidrt
        from tests.support import manual
        names = manual.furnish(pathlib.Path.cwd(), pytest.MonkeyPatch())
        pages = [page for page in manual.PAGES if page.name in ("trackers.md", "models.md")]
        hosted = [block for page in pages for block in manual.blocks(page, "python") if manual.TRACKERS.search(block)]
        assert len(hosted) == 5
        warnings.simplefilter("error", reidrt.ReIDWarning)
        warnings.filterwarnings("ignore", "The preprocessing of .* is unknown")
        for block in hosted:
            manual.run_python(block, names)"""
    done = python("-c", code, cwd=tmp_path, offline=True, YOLO_CONFIG_DIR=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64])
def test_tensors(model, dtype):
    boxes = torch.tensor([[4, 8, 40, 80], [64, 0, 96, 72]], dtype=dtype, requires_grad=dtype.is_floating_point)
    wanted = model.embed_boxes(tiny.frame(), boxes.tolist())
    for given in (boxes, list(boxes)):
        tiny.assert_rows(
            model.embed_boxes(torch.from_numpy(tiny.frame()), given, masks=torch.ones(2, 100, 150) > 0), wanted
        )


@pytest.mark.parametrize("angle", [0, 0.4, -0.7])
def test_oriented_boxes_turn_the_way_that_boxmots_do(model, angle):
    box = np.array([70, 50, 30, 64, angle], np.float32)
    ours = model.for_tracker(box_format="cxcywha").get_features(box, tiny.frame())
    assert tiny.worst_cosine(ours, model.embed([crop_obb(box, tiny.frame())])) > 0.99


def test_an_export_that_accepts_unit_is_right_inside_ultralytics(data, reference, tmp_path):
    code = """if True:
        import sys, cv2, numpy as np, reidrt
        from ultralytics.trackers.utils.reid import ReID
        checkpoint, picture, rows = sys.argv[1:]
        frame, boxes = cv2.imread(picture), np.load(rows)["boxes"][:8]
        centres = np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], range(8)])
        encoder = ReID(str(reidrt.export(checkpoint, "a.onnx", accepts="unit").path), device="cpu")
        theirs = np.array(encoder(frame, centres))
        ours = reidrt.ReIDModel(checkpoint).embed(encoder._crop_detections(frame, centres))
        print(((theirs * ours).sum(axis=1) / np.linalg.norm(theirs, axis=1)).min())"""
    files = ("checkpoints/osnet_x0_25_msmt17.pt", "mot17-04/img1/000001.jpg", "reference/mot17-04_frame1.npz")
    done = python("-c", code, *(data / name for name in files), cwd=tmp_path, offline=True, YOLO_CONFIG_DIR=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) >= 0.99
