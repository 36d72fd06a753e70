"""`reidrt match` and `reidrt eval`."""

from pathlib import Path

import cv2
import pytest

import reidrt
from tests.support import media, tiny

ODD = "[bold]$\\frac$ 人"


@pytest.fixture
def folders(tmp_path):
    crops = media.crop_folder(tmp_path / "gallery", 4)
    media.image_file(tmp_path / f"query/{ODD}.png", crops[2])
    (tmp_path / "query/broken.png").write_bytes(b"x")
    return crops


@pytest.mark.filterwarnings("error:Glyph")
def test_table_json_and_picture(run, tiny_onnx, folders):
    result = run("match", tiny_onnx, "query", "gallery", "--picture", "a.png", "--save-gallery", "g")
    assert result.status == 0 and "broken.png" in result.err
    assert result.out.splitlines()[2].split() == [*f"{ODD}.png".split(), "00002.png", "1", "0.000"]
    assert cv2.imread("a.png").std() > 20
    good, broken = run("match", tiny_onnx, "query", "g", "-k", 9, "--json").json()["results"]
    wanted = sorted(reidrt.distances(tiny.expected(folders[2:3]), tiny.expected(folders))[0])
    assert [found["distance"] for found in good["matches"]] == pytest.approx(wanted, abs=1e-5)
    assert (good["query"], broken["valid"], broken["matches"]) == (f"{ODD}.png", False, [])


def test_a_gallery_saved_from_python(run, tiny_onnx, model, folders):
    gallery = reidrt.Gallery(model)
    gallery.add([1, 2, ODD, 4], model(folders))
    gallery.save("g")
    result = run("match", tiny_onnx, "gallery/00002.png", "g", "--picture", "a.png")
    assert ODD in result.out.splitlines()[2] and Path("a.png").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("query empty", "empty holds no images"),
        ("query junk", "not a gallery"),
        ("query/broken.png gallery", "no image could"),
    ],
)
def test_bad_input(run, tiny_onnx, folders, line, message):
    Path("empty").mkdir()
    Path("junk").write_bytes(b"junk")
    result = run("match", tiny_onnx, *line.split())
    assert (result.status, result.out) == (2, "") and message in result.err


@pytest.mark.filterwarnings("error:Glyph")
def test_eval(run, tiny_onnx, tmp_path):
    for number, crop in enumerate(tiny.crops(3)):
        for name in "ab":
            media.image_file(tmp_path / ODD / f"{number}/{name}.png", crop)
    found = run("eval", tiny_onnx, ODD, "--metric", "euclidean", "--raw", "--json", "--picture", "a.png").json()
    assert [found[key] for key in ("rank1", "rank5", "rank10", "map", "normalized")] == [100, 100, 100, 100, False]
    assert cv2.imread("a.png").std() > 20 and "100.00" in run("eval", tiny_onnx, ODD).out
    assert "Unknown metric" in run("eval", tiny_onnx, ODD, "--metric", "l1").err
