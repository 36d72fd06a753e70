"""`reidrt people`: its files, and what it refuses."""

import csv
import json
import os
import shutil
import sys
import tempfile
from fractions import Fraction
from functools import partial
from pathlib import Path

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
    assert [list(visit.values())[:4] for visit in visits] == [["1", "", "door", "0.000"], ["2", "", "door", "3.840"]]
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
    assert second.json()["people"] == 2 and not (folder / "door.people.mp4").exists()  # Its ids may have changed.
    assert "1,,door,09:30:00.000,09:30:01.400,1.400" in (folder / "visits.csv").read_text()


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


def test_a_file_that_is_saved_during_the_run_stays(people, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    real = reidrt.Detector.__call__
    save = partial((tmp_path / "out/visits.csv").write_text, "my notes")
    monkeypatch.setattr(reidrt.Detector, "__call__", lambda *given, **named: (save(), real(*given, **named))[1])
    result = people("door.mp4", "-o", "out", "--min-score", "0.51")
    assert result.status == 2 and (tmp_path / "out/visits.csv").read_text() == "my notes"
    assert (tmp_path / "out/report.html").exists() and (tmp_path / "out/door.people.txt").exists()


def test_its_own_stale_files_go_and_its_drawn_video_is_no_camera(people, tmp_path):
    visitors_video(tmp_path / "till.mp4", [2])
    visitors_video(tmp_path / "yard.mp4", [3])
    assert people("door.mp4", "till.mp4", "yard.mp4", "-o", ".", "--draw").status == 0
    (tmp_path / "yard.people.txt").write_text("edited")
    (tmp_path / ".reidrt-0123456789abcdef").mkdir()  # As a run that is killed leaves it.
    assert people("door.mp4", "door.people.mp4", "-o", ".", "--draw", "--json").json()["people"] == 2
    left = {path.name for pattern in ("*.people.*", ".reidrt-*") for path in tmp_path.glob(pattern)}
    assert left == {"door.people.mp4", "door.people.txt", "yard.people.txt", ".reidrt-results"}


@pytest.mark.skipif(os.name != "posix", reason="it has other permissions")
def test_results_are_no_more_open_than_the_footage(people, tmp_path):
    video = Path(shutil.copy("door.mp4", tempfile.mkdtemp()))  # The tests' own folders are private.
    video.parent.chmod(0o755)
    umask = os.umask(0o022)
    try:
        for mode in (0o644, 0o640, 0o600):
            video.chmod(mode)
            assert people(video, "-o", "out").status == 0
            assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("out/[a-z]*")} == {mode}
    finally:
        shutil.rmtree(video.parent)
        assert os.umask(umask) == 0o022


def test_a_scene_gives_its_tables_with_clock_times_and_names_as_text(people, tmp_path):
    (tmp_path / "hall").mkdir()
    shutil.copy("door.mp4", "hall/20260301_090000.mp4")
    view = {"lines": {"=<b>": [[0.2, 1], [0.2, 0]]}, "zones": {"</script>'": [[0, 0], [1, 0], [1, 1], [0, 1]]}}
    (tmp_path / "scene.json").write_text(json.dumps({"hall": view}))
    media.image_file(tmp_path / "staff/Bo/1.png", story.PEOPLE[1])
    result = people("hall", "-o", "out", "--scene", "scene.json", "--exclude", "staff")
    assert "Camera hall: 1 file, 2026-03-01 09:00:00 to 2026-03-01 09:00:05" in result.err
    assert "Line =<b> on hall: 1 in and 0 out" in result.out and "Left out 1" in result.out
    assert (tmp_path / "out/crossings.csv").read_text().splitlines() == [
        "person,name,camera,line,direction,time",
        "1,,hall,'=<b>,in,2026-03-01 09:00:00.600",
    ]
    assert (tmp_path / "out/zones.csv").read_text().splitlines() == [
        "person,name,camera,zone,start,end,seconds",
        "1,,hall,</script>',2026-03-01 09:00:00.000,2026-03-01 09:00:01.400,1.400",
    ]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "=<b>" not in page and page.count("</script>") == 1
    assert people("hall", "-o", "out").status == 0 and not (tmp_path / "out/zones.csv").exists()


def test_a_number_that_is_no_count_is_not_given_as_one(people, tmp_path):
    media.encoded(tmp_path / "a.mp4", [story.scene([(0, n, 10)])[:, ::-1][:30].repeat(2, axis=1) for n in range(150)])
    assert "not a count" in people("a.mp4", "-o", "out").out
    summary = people("a.mp4", "-o", "out", "--json").json()
    assert not summary["is_count"] and "not a count" in summary["problems"][0]
    assert "which is not a count</h1>" in (tmp_path / "out/report.html").read_text("utf-8")


def test_the_detector_follows_the_back_end_where_it_can(people, monkeypatch):
    used = []
    real = reidrt.Detector.close
    monkeypatch.setattr(reidrt.Detector, "close", lambda self: used.append(self.info.backend) or real(self))
    for backend in ("openvino", "tflite"):
        assert people("door.mp4", "-o", "out", "--backend", backend, "--person-class", "person").status == 0
    assert used == ["openvino", "onnxruntime"]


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
        ("empty", "a folder"),
        ("b.mp4", "not exist"),
        ("door.mp4", "twice"),
    ],
)
def test_what_is_no_video_is_refused_and_nothing_is_written(people, tmp_path, name, complaint):
    (tmp_path / "notes.mp4").write_text("no video")
    (tmp_path / "empty").mkdir()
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
