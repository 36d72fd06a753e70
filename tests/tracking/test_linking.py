"""`link` and `Linker` on drawn footage, in which it is known who is who."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import reidrt
from reidrt import InputError, Linker
from reidrt.tracking import joining
from tests.support import media, tiny
from tests.support.command import reidrt_command

PEOPLE = [cv2.resize(crop, (20, 40)) for crop in tiny.crops(14, seed=3)]


def scene(placed):
    """`placed` is (person, left, top) for each one in view."""
    frame = np.full((160, 200, 3), 128, np.uint8)
    for person, left, top in placed:
        frame[top : top + 40, left : left + 20] = PEOPLE[person]
    return frame


def story():
    """Rows of frame, track, left, top, width, height and the true person.

    Persons 0 and 1 cross, where their tracks swap. Person 2 leaves and returns under a new id. Person 3 stands by.
    """
    rows = []
    for frame in range(1, 81):
        swapped = int(frame > 40)
        rows += [(frame, swapped, 2 * frame, 0, 20, 40, 0), (frame, 1 - swapped, 162 - 2 * frame, 6, 20, 40, 1)]
        rows += [(frame, 9, 170, 110, 20, 40, 3)]
        if not 20 < frame <= 60:
            rows += [(frame, 2 + (frame > 60), 10 + frame, 60, 20, 40, 2)]
    return np.array(rows)


def frames_of(rows):
    return [scene(rows[rows[:, 0] == number][:, [6, 2, 3]]) for number in range(1, rows[:, 0].max() + 1)]


def footage(folder, rows):
    for number, frame in enumerate(frames_of(rows), 1):
        media.image_file(folder / f"{number}.png", frame)
    return folder


def share_right(ids, truth):
    """The share of rows whose id is the commonest of their person, provided that those ids differ."""
    commonest = {person: np.bincount(ids[truth == person]).argmax() for person in set(truth)}
    assert len(set(commonest.values())) == len(commonest)
    return np.mean([commonest[person] == found for person, found in zip(truth, ids, strict=True)])


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    return footage(tmp_path_factory.mktemp("hall"), story())


def test_a_swap_is_undone_and_a_return_is_recognised(model, hall):
    rows = np.random.default_rng(0).permutation(story())
    result = reidrt.link(model, hall, rows)
    assert share_right(result.ids, rows[:, 6]) > 0.94 and len(result.people) == 4
    assert result.boxes == len(rows) and result.embedded <= len(rows) / 4
    assert len({(frame, person) for frame, person in zip(rows[:, 0], result.ids, strict=True)}) == len(rows)
    returning = result.people[result.ids[rows[:, 6] == 2][0] - 1]
    assert (returning.first_frame, returning.last_frame, returning.frames, returning.seconds) == (1, 80, 40, None)


@pytest.mark.parametrize(("max_gap", "people"), [(39, 5), (40, 4)])
def test_whoever_is_away_too_long_is_new(model, hall, max_gap, people):
    assert len(reidrt.link(model, hall, story(), max_gap=max_gap).people) == people


def test_long_footage_is_joined_in_windows(model, hall, monkeypatch):
    monkeypatch.setattr(joining, "_FIRST_WINDOW", 3)
    assert share_right(reidrt.link(model, hall, story()).ids, story()[:, 6]) > 0.94


@pytest.mark.parametrize("count", [4, 12])
def test_two_cameras_see_the_same_people_at_once(model, tmp_path, count):
    def rows(people):
        return np.array([(f, n, n % 6 * 30, n // 6 * 50, 20, 40, p) for f in range(1, 9) for n, p in enumerate(people)])

    door, till = rows(range(count)), rows(range(count, 0, -1))
    cameras = {"door": (footage(tmp_path / "a", door), door), "till": (footage(tmp_path / "b", till), till)}
    result = reidrt.link(model, cameras)
    assert share_right(np.r_[result.ids["door"], result.ids["till"]], np.r_[door[:, 6], till[:, 6]]) == 1
    assert [len(person.sightings) for person in result.people].count(2) == count - 1


def test_odd_tracks(model, hall):
    rows = story()
    assert reidrt.link(model, hall, []).ids.shape == (0,)
    assert set(reidrt.link(model, hall, rows[rows[:, 1] == 9]).ids) == {1}
    with pytest.raises(InputError, match="id 0 is in frame 1 twice"):
        reidrt.link(model, hall, np.vstack([rows, rows[0]]))
    with pytest.raises(InputError, match="these are detections"):
        reidrt.link(model, hall, rows * (1, 0, 1, 1, 1, 1, 1) - (0, 1, 0, 0, 0, 0, 0))
    strays = [(5, -1, 0, 0, 9, 9, 0), *((frame, 50, -90, -90, 20, 40, 0) for frame in (5, 6, 7))]
    with pytest.warns(reidrt.ReIDWarning, match="1 of the .* have no id"):
        ids = reidrt.link(model, hall, np.vstack([strays, rows])).ids
    assert ids[0] == -1 and ids[1] == ids[2] == ids[3] not in ids[4:]


def test_the_command_keeps_each_rows_text(tiny_onnx, hall, tmp_path, capsys):
    lines = [f'{f};{t};{x},0;{y};{w};{h};"a;b"' for f, t, x, y, w, h, _ in story()]
    (tmp_path / "in.txt").write_text("\n".join(["frame;id;left;top;width;height;note", *lines]))
    arguments = "link", tiny_onnx, hall, "--tracks", tmp_path / "in.txt", "-o"
    found = reidrt_command(capsys, *arguments, tmp_path / "out.txt", "--sheets", tmp_path / "s", "--json").json()
    assert (found["people"], found["boxes"]) == (4, len(lines)) and len(list((tmp_path / "s").glob("*.png"))) == 4
    before, after = (
        [line.split(";") for line in (tmp_path / name).read_text().splitlines()] for name in ("in.txt", "out.txt")
    )
    assert [row[:1] + row[2:] for row in after] == [row[:1] + row[2:] for row in before]
    assert share_right(np.array([int(row[1]) for row in after[1:]]), story()[:, 6]) > 0.94
    assert "would destroy the input" in reidrt_command(capsys, *arguments, tmp_path / "in.txt").err
    (tmp_path / "in.txt").write_text("")
    assert "0 tracks became 0 people" in reidrt_command(capsys, *arguments, tmp_path / "out.txt").out


def live(linker, rows, camera=None):
    ids = []
    for number, frame in enumerate(frames_of(rows), 1):
        here = rows[rows[:, 0] == number]
        ids.append(linker.update(frame, np.c_[here[:, 2:4], here[:, 2:4] + here[:, 4:6]], here[:, 1], camera=camera))
        assert len(set(ids[-1])) == len(here)
    return np.concatenate(ids)


def test_the_linker_does_it_live_and_resumes(model, tmp_path):
    linker, truth = Linker(model), story()[:, 6]
    ids = live(linker, story())
    assert share_right(ids, truth) > 0.9 and linker.embedded <= linker.boxes / 3
    linker.save(tmp_path / "g.npz")
    again = live(Linker.load(tmp_path / "g.npz", model), story() + np.array([0, 100, 0, 0, 0, 0, 0]))
    assert share_right(np.r_[ids, again], np.r_[truth, truth]) > 0.9


def test_camera_threads_share_a_linker(model):
    linker = Linker(model)
    live(linker, story(), "first")
    with ThreadPoolExecutor(4) as pool:
        ids = np.concatenate(list(pool.map(lambda camera: live(linker, story(), camera), range(4))))
    assert share_right(ids, np.tile(story()[:, 6], 4)) > 0.9


def test_the_linkers_memory_is_bounded(model):
    linker, frame, sizes = Linker(model, max_people=5), tiny.frame(), []
    tracemalloc.start()
    for number in range(900):
        linker.update(frame, [[number * 7 % 120, number % 50, 150, 100]], [number // 3])
        if number in (300, 899):
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000 and len(linker.gallery) <= 5


def test_the_linkers_bad_input(model):
    linker, boxes = Linker(model), [[0, 0, 20, 40], [-90, -90, -50, -50], [50, 0, 70, 40]]
    assert linker.update(tiny.frame(), [], []).tolist() == []
    assert linker.update(tiny.frame(), boxes, [4, 5, -1]).tolist() == [1, 2, -1]
    for ids, message in (
        ([1, 1, 2], "Track 1 is in this frame twice"),
        ([1], "must be 3 whole"),
        ([1, 2, 0.5], "whole"),
    ):
        with pytest.raises(InputError, match=message):
            linker.update(tiny.frame(), boxes, ids)
