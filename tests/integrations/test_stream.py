import numpy as np
import pytest

import reidrt
from reidrt import StreamEmbedder
from tests.support import media, tiny

LEFT, RIGHT = np.array([10, 10, 40, 90]), np.array([100, 10, 130, 90])
FRAME = tiny.frame() // 4 + 60


def computed(stream, boxes, frame=FRAME):
    before = stream.computed
    stream.get_features(boxes, frame)
    return stream.computed - before


def test_a_lone_walker_is_embedded_once_an_interval_and_row_i_stays_box_i(model):
    stream = StreamEmbedder(model, interval=3)
    for turn in range(9):
        order, shift = [turn % 2, 1 - turn % 2], np.array([1, 0, 1, 0])
        rows = stream.get_features(np.array([LEFT, RIGHT])[order] + turn * shift, FRAME)
        tiny.assert_rows(rows, model.embed_boxes(FRAME, np.array([LEFT, RIGHT])[order] + turn // 3 * 3 * shift))
        rows[:] = 0  # Trackers change rows in place.
    assert (stream.requested, stream.computed) == (18, 6)


def test_an_interval_of_1_repeats_nothing(model):
    stream = StreamEmbedder(model, interval=1)
    assert [computed(stream, [LEFT, RIGHT]) for _ in range(3)] == [2, 2, 2]


def test_overlapping_boxes_are_embedded_until_they_have_parted(model):
    stream = StreamEmbedder(model, interval=99)
    lefts = [50, 44, 38, 38, 44, 50]
    assert [computed(stream, [LEFT, (left, 10, left + 30, 90)]) for left in lefts] == [2, 0, 2, 2, 2, 0]


@pytest.mark.parametrize(
    ("boxes", "frame"),
    [([LEFT], 255 - FRAME), ([(10, 10, 40, 55)], FRAME), ([RIGHT], FRAME)],
    ids=["colour", "size", "place"],
)
def test_a_change_is_embedded_at_once(model, boxes, frame):
    stream = StreamEmbedder(model, interval=99)
    stream.get_features([LEFT], FRAME)
    tiny.assert_rows(stream.get_features(boxes, frame), model.embed_boxes(frame, boxes))


def test_nothing_is_carried_over_an_empty_frame_or_a_reset(model):
    stream = StreamEmbedder(model, interval=99)
    assert [computed(stream, boxes) for boxes in ([LEFT], [LEFT], [], [LEFT])] == [1, 0, 0, 1]
    stream.reset()
    assert computed(stream, [LEFT]) == 1 and stream.get_features([], FRAME).shape == (0, tiny.DIM)


def test_invalid_and_tiny_boxes_and_options(model):
    options = {"box_format": "ltwh", "color": "rgb", "on_invalid": "ignore"}
    stream, boxes = StreamEmbedder(model, **options), [(np.nan, 0, 5, 5), LEFT, (500, 0, 9, 9), (99, 9, 1, 1)]
    for _ in range(2):
        tiny.assert_rows(stream.get_features(boxes, FRAME), model.embed_boxes(FRAME, boxes, **options))
    assert (stream.requested, stream.computed) == (8, 2)
    with pytest.raises(reidrt.InputError, match="interval must be"):
        StreamEmbedder(model, interval=0)


def test_torchreids_call(tiny_onnx, tmp_path):
    crops, extractor = tiny.crops(2), reidrt.FeatureExtractor("osnet_x0_25", tiny_onnx, device="cpu")
    wanted, path = tiny.expected(crops, normalize=False), str(media.image_file(tmp_path / "a.png", crops[0]))
    tiny.assert_rows(extractor([path, crops[1][:, :, ::-1]]), wanted)
    tiny.assert_rows(extractor(path), wanted[:1])
    halved = reidrt.FeatureExtractor(model_path=tiny_onnx, pixel_std=[0.458, 0.448, 0.45])
    tiny.assert_rows(halved(crops[1][:, :, ::-1]), wanted[1:] / 2)
    with pytest.raises(reidrt.InputError, match="needs `model_path`"):
        reidrt.FeatureExtractor("osnet_x0_25")
