"""Oriented boxes, masks, and boxes that are no arrays."""

import math
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from reidrt import InputError, ReIDWarning
from tests.support import tiny

FRAME, BOX = tiny.frame(), (50, 20, 80, 84)


@pytest.mark.parametrize("turns", range(-4, 5))
def test_every_description_of_an_upright_box_is_the_plain_crop(model, turns):
    box = (65, 52, *((64, 30) if turns % 2 else (30, 64)), turns * math.pi / 2, 0.9)
    tiny.assert_rows(model.embed_boxes(FRAME, [box], box_format="cxcywha"), model.embed_boxes(FRAME, [BOX]))


@pytest.mark.parametrize("degrees", [-60, 25, 90])
def test_a_turned_person_comes_out_upright(model, degrees):
    large = cv2.copyMakeBorder(FRAME, 30, 30, 0, 0, cv2.BORDER_REFLECT)
    turned = cv2.warpAffine(large, cv2.getRotationMatrix2D((64.5, 81.5), -degrees, 1), large.shape[1::-1])
    rows = model.for_tracker(box_format="cxcywha").get_features([(65, 82, 30, 64, math.radians(degrees))], turned)
    assert tiny.worst_cosine(rows, model.embed_boxes(FRAME, [BOX])) > 0.999


def test_unusable_oriented_boxes(model):
    past_a_corner, wild = (-20, -20, 10, 200, math.pi / 4), (0, 0, 1e300, 1e300, 1)
    boxes = [past_a_corner, (9, 9, 0, 9, 0), (9, 9, 9, 9, np.nan), (0, 0, 9, 30, 1), wild]
    _, valid = model.embed_boxes(FRAME, boxes, box_format="cxcywha", on_invalid="ignore", return_valid=True)
    assert valid.tolist() == [False, False, False, True, True]
    for box, message in (((9, 9, 9, 30, 45), "look like degrees"), (BOX, r"Pass \(N, 5\)")):
        with pytest.raises(InputError, match=message):
            model.embed_boxes(FRAME, [box], box_format="cxcywha")


@pytest.mark.parametrize(
    "form", [lambda m: m[None], lambda m: [m[20:84, 50:80]], lambda m: m * 255, lambda m: [m * 0.6 + 0.2]]
)
@pytest.mark.parametrize("color", ["bgr", "rgb"])
def test_a_mask_blanks_the_background(model, form, color):
    mask, blanked = np.zeros(FRAME.shape[:2], bool), np.full_like(FRAME, (104, 116, 124))
    mask[30:70, 55:70] = True
    blanked[mask] = FRAME[mask]
    frame = FRAME if color == "bgr" else FRAME[:, :, ::-1]
    tiny.assert_rows(model.embed_boxes(frame, [BOX], masks=form(mask), color=color), model.embed_boxes(blanked, [BOX]))
    tiny.assert_rows(
        model.embed_frames([frame], [[BOX]], masks=[form(mask)], color=color)[0], model.embed_boxes(blanked, [BOX])
    )


def test_empty_missing_and_misfitting_masks(model):
    with pytest.warns(ReIDWarning, match="Box 0 is invalid.*mask is empty"):
        rows, valid = model.embed_boxes(FRAME, [BOX] * 2, masks=[np.zeros((100, 150)), None], return_valid=True)
    assert valid.tolist() == [False, True] and model.embed_boxes(FRAME, [], masks=[]).shape == (0, tiny.DIM)
    tiny.assert_rows(rows[1:], model.embed_boxes(FRAME, [BOX]))
    for masks, message in (([], "1 boxes and 0 masks"), (np.ones((1, 50, 75)), "neither the frame's")):
        with pytest.raises(InputError, match=message):
            model.embed_boxes(FRAME, [BOX], masks=masks)


class OnGpu:
    """Like PyTorch's and CuPy's arrays, it refuses NumPy."""

    def __array__(self, *_, **__):
        raise TypeError("can't convert a GPU array implicitly")


class Tensor(OnGpu):
    def detach(self):
        return self

    def cpu(self):
        return SimpleNamespace(dtype="torch.float32", numpy=lambda: np.array([BOX]))


class CupyArray(OnGpu):
    __cuda_array_interface__ = None

    def get(self):
        return np.array([BOX])


@pytest.mark.parametrize("boxes", [Tensor(), CupyArray(), SimpleNamespace(xyxy=Tensor())])
def test_boxes_on_a_gpu_or_in_a_container(model, boxes):
    tiny.assert_rows(model.get_features(boxes, FRAME), model.embed_boxes(FRAME, [BOX]))


def test_a_containers_corners_are_not_read_as_another_format(model):
    with pytest.raises(InputError, match="holds corners, not 'ltwh'"):
        model.embed_boxes(FRAME, SimpleNamespace(xyxy=[BOX]), box_format="ltwh")
