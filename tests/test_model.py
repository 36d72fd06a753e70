import pickle
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import reidrt
from reidrt import InputError
from tests.support import tiny
from tests.support.tiny import assert_rows, expected

FRAME = tiny.frame()
BOXES = np.array([[10, 20, 40, 90], [60, 5, 100, 70], [120, 30, 150, 100]], np.float32)
ROWS = expected([FRAME[20:90, 10:40], FRAME[5:70, 60:100], FRAME[30:100, 120:150]])
INVALID = [[200, 20, 240, 90], [40, 90, 10, 20], [10, 20, 10, 90], [np.nan, 20, 40, 90], [10, 20, np.inf, 90]]


def test_boxes_and_the_tracker_call(model):
    assert_rows(model.embed_boxes(FRAME, BOXES), ROWS)
    assert_rows(model.get_features(BOXES, FRAME), ROWS)
    assert_rows(model.embed_boxes(FRAME[:, :, ::-1], BOXES, color="rgb"), ROWS)
    raw = model.embed_boxes(FRAME, BOXES[:1], normalize=False)
    assert_rows(raw, expected([FRAME[20:90, 10:40]], normalize=False))
    assert raw.flags.owndata and raw.flags.c_contiguous


@pytest.mark.parametrize("nothing", [[], (), np.empty((0, 4)), np.empty((0, 6)), np.empty(0)])
def test_nobody_in_view(model, nothing):
    rows, valid = model.embed_boxes(FRAME, nothing, return_valid=True)
    assert (rows.shape, rows.dtype, valid.shape, valid.dtype) == ((0, tiny.DIM), np.float32, (0,), bool)
    assert model.embed(nothing).shape == (0, tiny.DIM)


def test_invalid_boxes_keep_their_rows_and_match_nobody(model):
    boxes = [BOXES[0], *INVALID, INVALID[0], BOXES[1]]
    with pytest.warns(reidrt.ReIDWarning, match="Box 1, 2, 3, 4, 5, 6 is invalid") as caught:
        rows, valid = model.embed_boxes(FRAME, boxes, return_valid=True)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert valid.tolist() == [True, *[False] * 6, True]
    assert_rows(rows[valid], ROWS[:2])
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-6)
    assert np.abs(rows[~valid] @ rows.T - np.eye(8)[~valid]).max() < 0.5
    assert np.array_equal(model.embed_boxes(FRAME, boxes, on_invalid="ignore"), rows)
    later = model.embed_boxes(tiny.frame(seed=1), boxes, on_invalid="ignore")
    assert np.abs((later * rows).sum(axis=1)[~valid]).max() < 0.5


def test_invalid_boxes_can_raise(model):
    with pytest.raises(InputError, match="Box 1 of frame 1 is invalid"):
        model.embed_frames([FRAME] * 2, [BOXES, [BOXES[0], INVALID[0]]], on_invalid="raise")


def test_several_frames_equal_one_at_a_time(model):
    frames = [FRAME, tiny.frame(1), tiny.frame(2)[:80], FRAME]
    boxes = [BOXES, [], [INVALID[0], BOXES[1]], INVALID]
    rows, valid = model.embed_frames(iter(frames), boxes, on_invalid="ignore", return_valid=True)
    for position, pair in enumerate(zip(frames, boxes, strict=True)):
        alone, mask = model.embed_boxes(*pair, on_invalid="ignore", return_valid=True)
        assert_rows(rows[position], alone, 1e-6)
        assert rows[position].flags.owndata and np.array_equal(valid[position], mask)
    assert model.embed_frames([], []) == []


def test_for_tracker(model):
    view = model.for_tracker(box_format="ltwh", color="rgb", on_invalid="ignore")
    view.warmup()
    rows = view.get_features([[10, 20, 30, 70], [0, 0, 0, 0]], FRAME[:, :, ::-1])
    assert_rows(rows[:1], ROWS[:1])
    assert (view.embedding_dim, view.input_shape) == (tiny.DIM, tiny.SIZE)


def test_crops_in_every_form(model, tmp_path):
    crops = tiny.crops(3)
    paths = [tmp_path / name for name in ("a.png", "人 b.PNG", "c.bmp")]
    for crop, path in zip(crops, paths, strict=True):
        Image.fromarray(crop[:, :, ::-1]).save(path)
    images = [Image.fromarray(crop[:, :, ::-1]) for crop in crops]
    stacked = np.stack([cv2.resize(crop, tiny.SIZE[::-1]) for crop in crops])
    for form in (crops, iter(crops), stacked, paths, np.array([str(path) for path in paths]), images):
        assert_rows(model(form), expected(crops))
    # `color` speaks of arrays only.
    assert_rows(model([paths[0], images[1].convert("RGBA"), crops[2][:, :, ::-1]], color="rgb"), expected(crops))
    for single in (crops[0], paths[0], str(paths[0]), images[0]):
        assert_rows(model(single), expected(crops[:1]))


def test_more_crops_than_one_window(model):
    crops = tiny.crops(600)
    assert_rows(model(crops), expected(crops))
    with pytest.raises(InputError, match="Crop 600 is None"):
        model([*crops, None])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.embed_boxes(None, BOXES), "frame is None. Check that"),
        (lambda m: m.embed_boxes(None, []), "frame is None"),
        (lambda m: m.embed_boxes(FRAME, None), "boxes are None"),
        (lambda m: m.embed_boxes(FRAME, BOXES, color="RGB"), "Unknown color"),
        (lambda m: m.embed_boxes(FRAME, BOXES, box_format="xywh"), "Unknown box_format.*ltwh, cxcywh"),
        (lambda m: m.embed_boxes(FRAME, BOXES, on_invalid="skip"), "Unknown on_invalid"),
        (lambda m: m.embed_frames([FRAME], []), "1 frames and 0 sets"),
        (lambda m: m.embed_frames(None, []), "list of frames"),
        (lambda m: m.embed_frames([FRAME] * 2, [BOXES, [1, 2]]), "Frame 1: The boxes have shape"),
        (lambda m: m.embed(None), "got NoneType"),
        (lambda m: m.embed([FRAME, FRAME[:0]]), "Crop 1 has no pixels"),
        (lambda m: m.embed(np.zeros((5, 32, 16), np.uint8)), "neither one"),
        (lambda m: m.embed(["absent.jpg"]), "Cannot read the image absent.jpg"),
        (lambda m: m.embed([__file__]), "not an image"),
        (lambda m: m.for_tracker(return_valid=True), "Unknown for_tracker option"),
        (lambda m: m.for_tracker(color="grey"), "Unknown color"),
    ],
)
def test_bad_input(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_closing(tiny_onnx):
    with reidrt.ReIDModel(tiny_onnx) as model:
        model.warmup()
    model.close()
    assert model.embedding_dim == tiny.DIM
    for boxes in (BOXES, []):
        with pytest.raises(reidrt.ReIDError, match="has been closed"):
            model.embed_boxes(FRAME, boxes)


def test_wild_boxes_raise_no_numpy_warning(model):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        rows = model.embed_boxes(FRAME, [[-1e300, -1e300, 1e300, 1e300], [np.inf] * 4], on_invalid="ignore")
    assert_rows(rows[:1], expected([FRAME]))


def test_a_model_pickled_by_the_first_release_loads(tmp_path, monkeypatch):
    monkeypatch.setattr("reidrt.zoo.download", lambda *_: tiny.onnx_file(tmp_path / "a.onnx"))
    model = pickle.loads((Path(__file__).parent / "fixtures/model-v1.pickle").read_bytes())
    assert (model.info.source, model.info.threads, model.info.preprocess_source) == ("hf://o/r/a.onnx", 1, "argument")
    tiny.assert_rows(model(tiny.crops(2)), tiny.expected(tiny.crops(2)))
