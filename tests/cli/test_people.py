"""`reidrt people`: its files, and what it refuses."""

import csv
import shutil
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

import reidrt
from reidrt.footage import Video
from tests.support import media, story
from tests.support.detectors import detector_file, visitors_video


@pytest.fixture
def people(run, tiny_onnx, tmp_path):
    visitors_video(tmp_path / "door.mp4", [0, 1])
    options = "--model", tiny_onnx, "--preprocess", "torchreid", "--detector", detector_file(tmp_path / "d.onnx")
    return lambda *arguments: run("people", *arguments, *options)


def test_it_writes_its_files_and_replaces_them_on_the_next_run(people, tmp_path, model):
    media.image_file(tmp_path / "who.png", story.scene([(1, 50, 50)]))
    first = people("door.mp4", "-o", "deep/out", "--draw", "--find", "who.png")
    assert first.status == 0 and "Found 2 people" in first.out and "who.png probably shows person 2" in first.out
    assert "holds pictures" in first.err
    folder = tmp_path / "deep/out"
    visits = list(csv.DictReader((folder / "visits.csv").read_text().splitlines()))
    assert [list(visit.values())[:4] for visit in visits] == [["1", "", "door", "0.080"], ["2", "", "door", "3.920"]]
    assert len(reidrt.Gallery.load(folder / "people.npz", model)) == 2
    rows = np.loadtxt(folder / "door.people.txt", delimiter=",")
    assert rows.shape[1] == 10 and set(rows[:, 1]) == {1, 2}
    with av.open(folder / "door.people.mp4") as drawn:
        stream = drawn.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        assert (stream.frames, stream.average_rate) == (132, 25)
    changes = np.abs(Video(folder / "door.people.mp4").frame(20).astype(int) - Video(tmp_path / "door.mp4").frame(20))
    assert changes[100, 40:60].mean() > 30 > 10 * changes[:, 100:].mean()

    second = people("door.mp4", "-o", folder, "--start", "9:30", "--json")
    assert second.json()["people"] == 2 and "from an earlier run" in second.err
    assert "1,,door,09:30:00.080,09:30:01.400,1.320" in (folder / "visits.csv").read_text()


@pytest.mark.parametrize(("is_turned", "wanted"), [(False, 2), (True, Fraction(1, 2))])
def test_a_drawn_video_keeps_the_shape_of_its_pixels(people, tmp_path, is_turned, wanted):
    path = media.encoded(tmp_path / "wide.mp4", [story.scene([])] * 5, **{"x264-params": "sar=2/1"})
    if is_turned:
        media.flag_as_turned(path)
    assert people("wide.mp4", "-o", "out", "--draw").status == 0
    with av.open(tmp_path / "out/wide.people.mp4") as drawn:
        assert drawn.streams.video[0].sample_aspect_ratio == wanted


def test_the_report_says_what_could_not_be_read(people, tmp_path):
    assert people("door.mp4", "-o", "out", "--json").json()["problems"] == []
    assert "could not be read" not in (tmp_path / "out/report.html").read_text("utf-8")
    path = media.encoded(tmp_path / "a&b.mkv", [story.scene([(0, number, 60)]) for number in range(150)], g="10")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (problem,) = people(path, "-o", "out", "--json").json()["problems"]
    assert problem.startswith("a&b.mkv is cut short")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "could not be read" in page and "a&amp;b.mkv is cut short" in page and str(tmp_path) not in page


def test_names_stay_text(people, tmp_path):
    name = '=1+1 <img src=x onerror="a()"> & Zoë'
    media.image_file(tmp_path / "known" / name / "1.png", story.PEOPLE[0])
    shutil.copy("door.mp4", "@<b>[red].mp4")
    assert people("@<b>[red].mp4", "-o", "out", "--known", "known", "--draw").status == 0
    first = next(csv.DictReader((tmp_path / "out/visits.csv").read_text("utf-8").splitlines()))
    assert (first["name"], first["camera"]) == (f"'{name}", "'@<b>[red]")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;img src=x" in page and "Zoë" in page and "<img src=x" not in page and "@<b>" not in page


def test_videos_of_one_name_stay_apart(people, tmp_path):
    (tmp_path / "b").mkdir()
    visitors_video(tmp_path / "b/door.mp4", [3])
    assert people("door.mp4", "b/door.mp4", "-o", "out").status == 0
    assert sorted(path.name for path in tmp_path.glob("out/*.txt")) == ["door-1.people.txt", "door-2.people.txt"]


def test_a_file_that_is_not_its_own_stays(people, tmp_path):
    assert people("door.mp4", "-o", "out").status == 0
    assert "would destroy the input" in people("door.mp4", "-o", "out", "--known", "out/people.npz").err
    (tmp_path / "out/visits.csv").write_text("my notes")
    refused = people("door.mp4", "-o", "out")
    assert refused.status == 2 and "--overwrite" in refused.err
    assert (tmp_path / "out/visits.csv").read_text() == "my notes"
    assert people("door.mp4", "-o", "out", "--overwrite").status == 0


def test_nobody_is_an_answer(people, tmp_path):
    media.encoded(tmp_path / "empty.mp4", [story.scene([])] * 9)
    result = people("empty.mp4", "-o", "out", "--draw")
    assert result.status == 0 and "Found nobody" in result.out
    assert "Nobody was found" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("notes.mp4", "Cannot open"),
        ("a.png", "a picture"),
        (".", "a folder"),
        ("b.mp4", "not exist"),
        ("door.mp4", "twice"),
    ],
)
def test_what_is_no_video_is_refused_and_nothing_is_written(people, tmp_path, name, complaint):
    (tmp_path / "notes.mp4").write_text("no video")
    media.image_file(tmp_path / "a.png", story.scene([]))
    result = people("door.mp4", name, "-o", "out")
    assert result.status == 2 and complaint in result.err and not (tmp_path / "out").exists()


def test_a_missing_extra_is_named(people, monkeypatch):
    monkeypatch.setitem(sys.modules, "trackers", None)
    result = people("door.mp4", "-o", "out")
    assert result.status == 2 and "reidrt[video]" in result.err


def test_its_own_options_come_before_the_models(run):
    own, shared = run("people", "--help").out.split("Model options:")
    assert "--find" in own and "--backend" in shared and "--backend" not in own
