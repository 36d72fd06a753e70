import numpy as np
import pytest

from reidrt import InputError
from tests.support import tiny

FRAME = tiny.frame()
GREY = FRAME[:, :, 0]
BOX = [10, 20, 40, 90]


@pytest.mark.parametrize(
    ("form", "clean"),
    [
        (np.dstack([FRAME, GREY]), FRAME),
        (FRAME.astype(np.float32), FRAME),
        (FRAME / 255, FRAME),
        ((FRAME / 255).astype(np.float16), FRAME),
        (FRAME.astype(np.uint16) * 257, FRAME),
        (FRAME.astype(np.int64), FRAME),
        (np.ascontiguousarray(FRAME.transpose(2, 0, 1)), FRAME),
        (np.asfortranarray(FRAME), FRAME),
        (FRAME[::-1, ::-1].copy()[::-1, ::-1], FRAME),
        (GREY, np.dstack([GREY] * 3)),
        (GREY[:, :, None], np.dstack([GREY] * 3)),
    ],
)
def test_forms_give_the_clean_result(model, form, clean):
    form = form.view()
    form.flags.writeable = False
    tiny.assert_rows(model.embed_boxes(form, BOX), tiny.expected([clean[20:90, 10:40]]))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME * np.nan, "NaN"),
        ((FRAME - 120.0) / 58, "does not show its scale"),
        (FRAME / 230, "does not show its scale"),
        (FRAME.astype(np.uint16) * 16, "does not show its scale"),
        (FRAME[None], r"shape \(1, 100, 150, 3\)"),
        (FRAME[:, :, :2], r"shape \(100, 150, 2\)"),
        (FRAME > 9, "array of numbers"),
    ],
)
def test_ambiguous_frames_are_refused(model, frame, message):
    with pytest.raises(InputError, match=message):
        model.embed_boxes(frame, BOX)
