"""Which files make a camera, what it is called, and when its segments start."""

import shutil

import pytest

import reidrt
from reidrt.footage import open_cameras, summary_of
from tests.support import media, story


@pytest.fixture(scope="module")
def ten_seconds(tmp_path_factory):
    return media.encoded(tmp_path_factory.mktemp("video") / "a.mp4", [story.scene([])] * 250)


@pytest.fixture
def files(ten_seconds, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ten_seconds, name)
        return list(names)

    return make


def starts(videos, start=None):
    cameras = open_cameras(videos, start, None).cameras
    return {camera.name: [segment.start for segment in camera.segments] for camera in cameras}


@pytest.mark.parametrize(
    "names",
    [
        ["D01_20260301235950.mp4", "D01_20260302000000.mp4"],
        ["Door_00_20260301235950.mp4", "Door_00_20260302000000.mp4"],
        ["NVR_ch1_main_20260301235950_20260302000000.dav", "NVR_ch1_main_20260302000000_20260302000010.dav"],
        ["2026-03-01/23.59.50-00.00.00[R][0@0][0].dav", "2026-03-02/00.00.00-00.00.10[M][0@0][0].dav"],
        [
            "2026-03-01/001/dav/23/23.59.50-00.00.00[R][0@0][0].dav",
            "2026-03-02/001/dav/00/00.00.00-00.00.10[R][0@0][0].dav",
        ],
        ["2026-03-01/23/door/59.50.mp4", "2026-03-02/00/door/00.00.mp4"],
        ["door_2026-03-01_23-59-50.mp4", "door_2026-03-02_00-00-00.mp4"],
        ["VID_20260301_235950123.mp4", "VID_20260302_000000456.mp4"],
        ["RecM01_20260301_235950_000000_6D28808_1A2B3C.mp4", "RecM01_20260302_000000_000010_6D28808_9F01.mp4"],
        ["2026/03/01/235950.mp4", "2026/03/02/000000.mp4"],
        ["2026-03-01T23:59:50.mkv", "2026-03-02T00:00:00.mkv"],
    ],
)
def test_recorders_names_give_times_over_midnight(files, names):
    listed = files(*(f"export/{name}" for name in names))
    assert starts("export") == {"export": [0, 10]}
    assert list(starts(listed[::-1]).values()) == [[0, 10]]
    assert open_cameras("export", None, None).clock.text(10) == "2026-03-02 00:00:00"


@pytest.mark.parametrize(
    ("pattern", "cameras"),
    [
        ("{}_202603010900{}.mp4", ["D01", "D02"]),
        ("2026-03-01/09/{}/00.{}.mp4", ["door", "till"]),
        ("{}/VID_20260301_0900{}.mp4", ["door", "till"]),
        ("20260301_0900{1}_{0}.mp4", ["door", "till"]),
        ("20260301_0900{1}_{0}.mp4", ["01", "02"]),
    ],
)
def test_a_folder_of_several_cameras(files, pattern, cameras):
    listed = files(*(f"export/{pattern.format(camera, second)}" for camera in cameras for second in ("00", "10", "40")))
    assert starts("export") == starts(listed) == {camera: [0, 10, 40] for camera in cameras}


def test_folders_of_days_are_one_camera(files):
    files("2026-03-01/door_20260301_090000.mp4", "2026-03-02/door_20260302_090000.mp4")
    assert starts(["2026-03-01", "2026-03-02"]) == {"door": [0, 86400]}


def test_lone_and_overlapping_files_keep_their_names(files):
    assert starts(files("door_20260301_090000.mp4")) == {"door_20260301_090000": [0]}
    assert starts(files("VID_20260301_090000.mp4", "VID_20260301_090002.mp4")) == {
        "VID_20260301_090000": [0],
        "VID_20260301_090002": [2],
    }


def test_plain_files_start_together_and_it_is_said(files):
    footage = open_cameras(files("a.mp4", "b.mp4", "c_20260301_090000.mp4"), None, None)
    assert [camera.segments[0].start for camera in footage.cameras] == [0, 0, 0] and "start together" in footage.notes[
        0
    ]


def test_files_that_count_up_follow_each_other_and_it_is_said(files):
    files("door/clip10.mp4", "door/clip9.mp4", "door/door.people.mp4", "door/.hidden.mp4")
    (camera,), _, (note,) = open_cameras("door", None, None)
    assert [segment.title for segment in camera.segments] == ["clip9.mp4", "clip10.mp4"] and "no times" in note
    assert starts({"in": ["door/clip10.mp4", "door/clip9.mp4"]}) == {"in": [0, None]}


def test_a_start_wins_over_the_names(files):
    listed = files("door/20260301_090000.mp4", "door/20260301_090030.mp4", "till/20260301_120000.mp4")
    assert starts(["door", "till"], ["10:00:05", "10:00"]) == {"door": [5, 35], "till": [0]}
    assert len(starts(listed, ["10:00"] * 3)) == 3  # One for each file makes each a camera.


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        (["x/door.mp4", "x/till.mp4"], "could be several cameras.*--start"),
        (["x/01-03-2026_09-00-00.mp4", "x/02-03-2026_09-00-00.mp4"], "two ways.*--start"),
        (["x/a_20260301_090000.mp4", "x/a_20260301_090010.mp4", "x/other.mp4"], "one clock.*--start"),
        (["x/23.59.50.mp4", "x/00.00.00.mp4"], "Midnight"),
        (["x/a.txt"], "no videos"),
    ],
)
def test_what_is_ambiguous_is_refused(files, names, complaint):
    files(*names)
    with pytest.raises(reidrt.InputError, match=complaint):
        starts("x")


def test_the_summary_has_spans_gaps_and_overlaps(files):
    files(*(f"door/20260301_0900{second:02}.mp4" for second in (0, 10, 17, 40)))
    (camera,), clock, _ = open_cameras("door", None, None)
    assert summary_of(camera, clock) == (
        "Camera door: 4 files, 2026-03-01 09:00:00 to 2026-03-01 09:00:50. "
        "No footage from 2026-03-01 09:00:27 to 2026-03-01 09:00:40. "
        "1 of them start before the last has ended, and that time counts once."
    )
