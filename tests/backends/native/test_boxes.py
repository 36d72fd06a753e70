"""A frame's boxes as one call of the native engine, which resizes them itself."""

import weakref

import numpy as np
import pytest

import reidrt
from reidrt.backends.native.build import X86
from reidrt.backends.native.library import best_instruction_set
from reidrt.images import Preprocessor
from tests.support import graphs

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*sees everyone alike"),
    pytest.mark.skipif(best_instruction_set() not in X86, reason="Elsewhere OpenCV resizes."),
]
FRAME = np.random.default_rng(0).integers(0, 256, (300, 700, 3), np.uint8)


@pytest.fixture
def load(tmp_path):
    path = graphs.network(tmp_path / "a.onnx", "g = GlobalAveragePool(f)\ny = Flatten(g)")
    return lambda **options: reidrt.ReIDModel(path, **{"backend": "native", "preprocess": "torchreid"} | options)


def boxes_of(count):
    """Sides from one pixel to the frame's, and first a box of twice the network's size, which OpenCV treats apart."""
    random = np.random.default_rng(count)
    starts = random.integers(0, (700, 300), (count, 2))
    boxes = np.c_[starts, starts + np.exp(random.uniform(0, 7, (count, 2))).astype(int)]
    return np.r_[[[668, 236, 700, 300]], boxes[1:]]


def as_crops(model, frame, boxes, **options):
    return model.embed([frame[top:bottom, left:right] for left, top, right, bottom in boxes], **options)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("color", ["bgr", "rgb"])
def test_boxes_give_the_very_rows_of_their_crops_with_no_python_per_box(load, monkeypatch, threads, color):
    model = load(threads=threads)
    expected = {count: as_crops(model, FRAME, boxes_of(count), color=color) for count in (1, 2, 3, 6, 11, 32)}
    monkeypatch.delattr(Preprocessor, "write")
    for count, rows in expected.items():
        np.testing.assert_array_equal(model.embed_boxes(FRAME, boxes_of(count), color=color), rows)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME[::-1],
        FRAME[:, ::-1],
        FRAME[:, :, ::-1],
        np.tile(FRAME, (2, 2, 1))[::2, 9:709],
        np.broadcast_to(FRAME[:1], FRAME.shape),
    ],
    ids=["upside down", "mirrored", "colours turned", "every other row", "one row for all"],
)
def test_any_view_of_a_frame_and_any_number_of_boxes(load, frame):
    model = load(threads=2)
    for count in 7, 64, 65, 1000:
        np.testing.assert_array_equal(
            model.embed_boxes(frame, boxes_of(count)), as_crops(model, frame, boxes_of(count))
        )


@pytest.mark.parametrize("preprocess", ["fastreid", reidrt.Preprocess(letterbox=True)])
def test_other_ways_to_resize_are_kept(load, preprocess):
    model = load(preprocess=preprocess)
    np.testing.assert_array_equal(model.embed_boxes(FRAME, boxes_of(5)), as_crops(model, FRAME, boxes_of(5)))


def test_rows_stay_the_callers_and_the_frame_is_let_go(load):
    model, frame = load(threads=2), FRAME.copy()
    first = model.embed_boxes(frame, boxes_of(4))
    kept, watch = first.copy(), weakref.ref(frame)
    model.embed_boxes(frame, boxes_of(5))
    del frame
    model.close()
    assert np.array_equal(first, kept) and watch() is None
