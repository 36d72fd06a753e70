import numpy as np
import pytest

from reidrt import InputError
from reidrt.images.boxes import as_boxes, locate


def corners(boxes, box_format="xyxy"):
    found, valid = locate(as_boxes(boxes), box_format, 100, 200)
    return [box if ok else None for box, ok in zip(found.tolist(), valid, strict=True)]


@pytest.mark.parametrize(
    ("box", "box_format", "wanted"),
    [
        ([10.5, 11.5, 20.5, 41.5], "xyxy", [10, 12, 20, 42]),  # Half to even.
        ([-5, -5, 20, 40], "xyxy", [0, 0, 20, 40]),
        ([190, 90, 250, 150], "xyxy", [190, 90, 200, 100]),
        ([10.2, 10, 10.8, 50], "xyxy", [10, 10, 11, 50]),
        ([10.2, 10, 10.4, 50], "xyxy", None),
        ([-50, 10, -5, 50], "xyxy", None),
        ([60, 80, 20, 10], "xyxy", None),
        ([0, 0, 1, 1], "xyxy", [0, 0, 1, 1]),
        ([20, 10, 60, 90, np.nan, 0], "xyxy", [20, 10, 60, 90]),
        ([20, 10, 40, 80], "ltwh", [20, 10, 60, 90]),
        ([20, 10, -5, 80], "ltwh", None),
        ([40, 50, 40, 80], "cxcywh", [20, 10, 60, 90]),
        ([0.1, 0.1, 0.3, 0.9], "xyxyn", [20, 10, 60, 90]),
    ],
)
def test_one_box(box, box_format, wanted):
    assert corners([box], box_format) == corners(box, box_format) == [wanted]


def test_unsigned_integers_do_not_wrap():
    assert corners(np.array([[150, 10, 150, 50]], np.uint8), "ltwh") == [[150, 10, 200, 60]]


@pytest.mark.parametrize(
    ("boxes", "box_format", "message"),
    [
        ([[0.1, 0.1, 0.6, 0.9], [0.2, 0, 1.02, 1]], "xyxy", "look like fractions"),
        ([[20, 10, 60, 90]], "xyxyn", "takes fractions"),
        ([[1, 2, 3]], "xyxy", r"shape \(1, 3\)"),
        ([1, 2, 3, 4, 5, 6, 7, 8], "xyxy", r"shape \(8,\)"),
        ([[1, 2, 3, 4], [1, 2]], "xyxy", "array of numbers"),
        ([["1", "2", "3", "4"]], "xyxy", "array of numbers"),
    ],
)
def test_refused(boxes, box_format, message):
    with pytest.raises(InputError, match=message):
        corners(boxes, box_format)
