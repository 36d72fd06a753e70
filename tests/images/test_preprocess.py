import hashlib

import cv2
import numpy as np
import pytest
from PIL import Image

from reidrt import InputError, Preprocess
from reidrt.images import figures
from reidrt.images.crops import Crop
from reidrt.images.preprocess import PRESETS
from reidrt.images.preprocessor import Preprocessor
from tests.support import tiny


def encoded(preprocessing, crop, layout="nhwc", **options):
    slot = np.zeros((32, 16, 3) if layout == "nhwc" else (3, 32, 16), options.get("dtype", "float32"))
    Preprocessor(preprocessing, (32, 16), layout, **options).write(crop, slot)
    return slot if layout == "nhwc" else slot.transpose(1, 2, 0)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("preset", "method", "wanted"),
    [
        ("torchreid", cv2.INTER_LINEAR, lambda rgb: (rgb / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]),
        ("fastreid", cv2.INTER_CUBIC, lambda rgb: rgb),
        ("openvino-zoo", cv2.INTER_LINEAR, lambda rgb: rgb[:, :, ::-1]),
        ("unit", cv2.INTER_LINEAR, lambda rgb: rgb / 255),
    ],
)
def test_presets_from_either_channel_order(layout, preset, method, wanted):
    rgb = tiny.frame()
    for crop in (Crop(rgb, "rgb"), Crop(rgb[:, :, ::-1], "bgr")):
        resized = cv2.resize(rgb, (16, 32), interpolation=method)
        np.testing.assert_allclose(encoded(PRESETS[preset], crop, layout), wanted(resized), atol=1e-6)


@pytest.mark.parametrize("shape", [(600, 300), (20, 10)])
@pytest.mark.parametrize(("resize", "method"), [("pillow-linear", Image.BILINEAR), ("pillow-cubic", Image.BICUBIC)])
def test_pillows_filters_on_fine_stripes(shape, resize, method):
    rgb = np.zeros((*shape, 3), np.uint8)
    rgb[:, ::2] = (255, 120, 30)
    wanted = Image.fromarray(rgb).resize((16, 32), method)
    assert np.array_equal(encoded(Preprocess(resize=resize), Crop(rgb[:, :, ::-1], "bgr"), "nchw"), wanted)


def test_quantising_rounds_and_clips():
    crop = Crop(np.full((4, 4, 3), (0, 101, 255), np.uint8), "rgb")
    assert encoded(Preprocess(), crop, dtype="int8", quantisation=(0.6, -100))[0, 0].tolist() == [-100, 68, 127]


@pytest.mark.parametrize(("shape", "inside"), [((8, 8), np.s_[8:24]), ((390, 1), np.s_[:, 7:8])])
def test_letterbox(shape, inside):
    wanted = np.full((32, 16, 3), (124, 116, 104))
    wanted[inside] = (3, 2, 1)
    crop = Crop(np.full((*shape, 3), (1, 2, 3), np.uint8), "bgr")
    assert np.array_equal(encoded(Preprocess(letterbox=True), crop), wanted)


def test_preprocessing_are_values():
    assert {Preprocess(std=[255] * 3), Preprocess(std=np.full(3, 255.0))} == {PRESETS["unit"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "yuv"}, "Unknown color"),
        ({"resize": "bilinear"}, "Unknown resize"),
        ({"mean": 5}, "three finite numbers"),
        ({"std": (1, 1, np.nan)}, "three finite numbers"),
        ({"std": (1, 0, 1)}, "must be positive"),
        ({"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}, "Multiply both by 255"),
    ],
)
def test_bad_preprocessing(options, message):
    with pytest.raises(InputError, match=message):
        Preprocess(**options)


def test_the_figures_are_frozen():
    pixels = np.stack([figure.pixels for figure in figures.first_views()])
    assert (figures.VERSION, hashlib.sha256(pixels).hexdigest()[:16]) == (1, "cb06d58e50d087f9")
