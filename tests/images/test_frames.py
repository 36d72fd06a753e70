import numpy as np
import pytest
from PIL import Image, ImageOps

from reidrt import InputError, StreamEmbedder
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
        ((FRAME.astype(np.uint16) * 257).astype(">u2"), FRAME),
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
        (FRAME > 9, "array of numbers for the frame"),
        ("street.jpg", "is a path"),
    ],
)
def test_ambiguous_frames_are_refused(model, frame, message):
    with pytest.raises(InputError, match=message):
        model.embed_boxes(frame, BOX)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK", "YCbCr", "L"])
@pytest.mark.parametrize("color", ["bgr", "rgb"])
def test_a_pil_frame_knows_its_own_colours(model, mode, color):
    picture = Image.fromarray(FRAME[:, :, ::-1]).convert(mode)
    wanted = tiny.expected([np.asarray(picture.convert("RGB"))[20:90, 10:40, ::-1]])
    tiny.assert_rows(model.embed_boxes(picture, BOX, color=color), wanted)
    tiny.assert_rows(model.embed_frames([picture], [BOX], color=color)[0], wanted)
    tiny.assert_rows(StreamEmbedder(model, color=color).get_features(BOX, picture), wanted)


def test_a_frames_exif_rotation_is_not_guessed(model, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(FRAME[::-1, ::-1, ::-1]).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as picture:
        with pytest.raises(InputError, match="EXIF rotation.*exif_transpose"):
            model.embed_boxes(picture, BOX)
        tiny.assert_rows(model.embed_boxes(ImageOps.exif_transpose(picture), BOX), model.embed_boxes(FRAME, BOX))


@pytest.mark.parametrize("boxes", [[BOX], np.array([BOX], np.float32), []])
def test_swapped_arguments_are_named(model, boxes):
    with pytest.raises(InputError, match="swapped"):
        model.get_features(FRAME, boxes)
