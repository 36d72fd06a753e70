"""Image files as cameras and editors write them."""

import cv2
import numpy as np
import pytest
from PIL import Image

import reidrt
from reidrt.datasets.folders import find_images
from tests.support import tiny

CROP = cv2.resize(tiny.crops(1)[0], (64, 128))
PICTURE = Image.fromarray(CROP[:, :, ::-1])


def lying_down():
    exif = Image.Exif()
    exif[0x0112] = 6
    return PICTURE.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


@pytest.mark.parametrize(
    ("name", "picture", "options"),
    [
        ("a.JPG", PICTURE, {"progressive": True}),
        ("人 é.jpeg", *lying_down()),
        ("cmyk.jpg", PICTURE.convert("CMYK"), {}),
        ("palette.png", PICTURE.quantize(), {}),
        ("clear.png", PICTURE.quantize(), {"transparency": bytes([200] * 256)}),
        ("alpha.PNG", PICTURE.convert("RGBA"), {}),
        ("a.webp", PICTURE, {"quality": 95}),
        ("a.tif", PICTURE, {}),
        ("a.bmp", PICTURE, {}),
        ("a.jfif", PICTURE, {}),
        ("a.jp2", PICTURE, {}),
        ("a.ppm", PICTURE, {}),
        ("really a png.jpg", PICTURE, {"format": "png"}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_files_and_pil_images_give_the_clean_result(model, tmp_path, name, picture, options):
    picture.save(tmp_path / name, **options)
    assert find_images(tmp_path) == [tmp_path / name]
    with Image.open(tmp_path / name) as opened:
        assert tiny.worst_cosine(model([tmp_path / name, opened]), tiny.expected([CROP, CROP])) > 0.999


def test_16_bits_are_read_and_12_in_16_are_not_guessed(model, tmp_path):
    for name, gain in (("16.png", 257), ("12.png", 16)):
        cv2.imwrite(str(tmp_path / name), CROP.astype(np.uint16) * gain)
    tiny.assert_rows(model(tmp_path / "16.png"), tiny.expected([CROP]))
    with pytest.raises(reidrt.InputError, match="12.png is uint16 .* does not show its scale"):
        model(tmp_path / "12.png")


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp"])
def test_half_a_file_is_no_image(model, tmp_path, name):
    PICTURE.save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(reidrt.InputError, match=f"Cannot decode .*{name}"):
        model(path)


def test_pictures_that_are_left_out_are_named(tmp_path):
    for name in ("a.jpg", "IMG_1.HEIC", "Thumbs.db", "._a.jpg", "notes.txt"):
        (tmp_path / name).touch()
    with pytest.warns(reidrt.ReIDWarning, match="Leaving out IMG_1.HEIC in "):
        assert find_images(tmp_path) == [tmp_path / "a.jpg"]


@pytest.mark.parametrize("optimised", [0, 1])
def test_a_jpeg_with_a_zeroed_block_is_refused_and_a_flat_one_is_not(model, optimised):
    def jpeg(pixels):
        return cv2.imencode(".jpg", cv2.resize(pixels, (400, 800)), [cv2.IMWRITE_JPEG_OPTIMIZE, optimised])[1].tobytes()

    content = bytearray(jpeg(np.random.default_rng(0).integers(0, 256, (200, 100, 3), np.uint8)))
    content[len(content) // 2 : len(content) // 2 + 512] = bytes(512)
    with pytest.raises(reidrt.InputError, match="damaged"):
        model.embed([bytes(content)])
    flat = jpeg(np.full((8, 8, 3), (30, 90, 200), np.uint8))
    assert model.embed([flat]).shape == (1, tiny.DIM) and (bytes(512) in flat) == optimised
