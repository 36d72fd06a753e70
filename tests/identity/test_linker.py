"""`Linker` on drawn footage."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from reidrt import Gallery, InputError, Linker
from tests.support import tiny
from tests.support.story import PEOPLE, doorway, frames_of, live, scene, share_right, standing, story

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("track", [int, lambda n: f"t{n}", lambda n: (0x9ABCDEF1 << 32) + int(n)])
def test_it_links_live(model, track):
    linker, truth = Linker(model), story()[:, 6]
    ids = live(linker, story(), track=track)
    assert share_right(ids, truth) > 0.9 and linker.embedded <= linker.boxes / 3
    assert sorted(person.frames for person in linker.people) == pytest.approx([40, 80, 80, 80], abs=6)
    assert len(set(ids[truth == 3])) == 1


def test_an_id_that_was_given_in_doubt_is_resolved(model):
    """Person 0 returns behind a pillar, and gets a new id until they step out."""
    linker = Linker(model)
    first = live(linker, standing([0, 1, 2], range(1, 41)))[0]
    hidden = scene([])
    early = linker.update(hidden, [[-50, 100, -30, 140]], [7])
    later = [linker.update(scene([(0, 0, 100)]), [[0, 100, 20, 140]], [7])[0] for _ in range(30)]
    assert early[0] != first == later[-1] and np.count_nonzero(np.diff(later)) <= 1
    assert linker.resolve([[early[0], -1], [999, first]]).tolist() == [[first, -1], [999, first]]
    assert len(linker.people) == 3 and linker.resolve([]).shape == (0,)


def test_visitors_who_never_share_a_frame(model):
    linker, rows = Linker(model), doorway([*range(20), 3, 11, 3])
    ids = live(linker, rows, time=lambda number: 1000 + number / 10)
    assert share_right(linker.resolve(ids), rows[:, 6]) > 0.98 and len(linker.people) == 20
    assert [visit.start for visit in linker.people[3].visits] == pytest.approx([1012.1, 1080.1, 1088.1])


@pytest.mark.parametrize("sign", ["time", "an earlier time", "reset"])
def test_track_ids_that_start_again_stand_for_new_people(model, sign):
    linker = Linker(model)
    before = live(linker, standing([0, 1], range(1, 31)), "door", lambda number: 100 + number / 10)
    if sign == "reset":
        linker.reset("door")
    start = {"time": 106, "an earlier time": 0, "reset": 103}[sign]
    after = live(linker, standing([5, 0], range(1, 31)), "door", lambda number: start + number / 10)
    assert after[0] not in before and set(linker.resolve(after[1::2])) == {before[0]}
    assert [person.seconds for person in linker.people] == pytest.approx([6, 3, 3], abs=0.2)


def test_a_low_frame_rate_is_no_outage_and_a_coarse_clock_no_error(model):
    for time, seconds in ((lambda number: 10 * number, 390), (lambda number: number // 10, 4)):
        linker = Linker(model)
        assert set(live(linker, standing([0], range(1, 41)), time=time)) == {1}
        assert linker.people[0].seconds == pytest.approx(seconds, rel=0.25)


def test_the_trackers_word_stands_at_a_low_frame_rate(model):
    linker = Linker(model, strictness=1000)
    assert len(set(live(linker, standing([0], range(1, 21)), time=lambda number: 10 * number)[1:])) == 1


def test_camera_threads_share_a_linker(model):
    linker = Linker(model)
    live(linker, story(), "first")
    with ThreadPoolExecutor(4) as pool:
        ids = np.concatenate(list(pool.map(lambda camera: live(linker, story(), camera), range(4))))
    assert share_right(ids, np.tile(story()[:, 6], 4)) > 0.9


def test_time_on_two_cameras_at_once_counts_once(model):
    linker = Linker(model)
    for number, frame in enumerate(frames_of(standing([0], range(1, 31)))):
        for camera in "ab":
            linker.update(frame, [[0, 0, 20, 40]], [1], camera, number / 10)
    (person,) = linker.people
    assert (person.frames, person.seconds, len(person.sightings)) == (30, pytest.approx(3), 2)


@pytest.mark.slow
def test_its_memory_is_bounded(model):
    linker, frame, sizes = Linker(model, max_people=5), tiny.frame(), []
    tracemalloc.start()
    for number in range(900):
        linker.update(frame, [[number * 7 % 120, number % 50, 150, 100]], [number // 3])
        if number in (300, 899):
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000 and len(linker.gallery) <= 5


def test_it_forgets_those_seen_longest_ago(model):
    linker, rows = Linker(model, max_people=3), doorway([0, 1, 3, 4, 1, 0])
    ids = linker.resolve(live(linker, rows))
    assert ids[29::30].tolist() == [1, 2, 3, 4, 2, 5] and [person.id for person in linker.people] == [2, 4, 5]


def test_bad_input(model):
    linker, boxes = Linker(model), [[0, 0, 20, 40], [-90, -90, -50, -50], [50, 0, 70, 40]]
    assert linker.update(tiny.frame(), [], []).tolist() == []
    for no_track in (-1, None, 2**64 - 1):
        assert linker.update(tiny.frame(), boxes, [4, 5, no_track]).tolist() == [1, 2, -1]
    for ids, message in (
        ([1, 1, 2], "Track 1 is in this frame twice"),
        ([1], "must be 3 whole"),
        ([1, 2, 0.5], "whole"),
    ):
        with pytest.raises(InputError, match=message):
            linker.update(tiny.frame(), boxes, ids)


def test_saving_and_loading_loses_nothing(model, tmp_path):
    options = {"max_people": 7, "min_seconds": 0.2, "frame_rate": 10, "known": {"ada": PEOPLE[2]}}
    linker = Linker(model, **options)
    ids = live(linker, story(), "door")
    linker.save(tmp_path / "g.npz")
    again = Linker.load(tmp_path / "g.npz", model)
    assert again.people == linker.people and [person.name for person in again.people].count("ada") == 1
    assert np.array_equal(again.resolve(ids), linker.resolve(ids))
    more = live(again, story() + np.array([0, 100, 0, 0, 0, 0, 0]), "door")
    assert share_right(again.resolve(np.r_[ids, more]), np.tile(story()[:, 6], 2)) > 0.9
    assert max(person.seconds for person in again.people) == pytest.approx(16, abs=0.5)
    live(again, doorway(range(10, 20)))
    assert len(again.gallery) == 7


def test_the_box_format_and_colour_order_come_back(model, tmp_path):
    linker, frame = Linker(model, box_format="ltwh", color="rgb"), scene([(0, 100, 100)])[:, :, ::-1]
    linker.update(frame, [[100, 100, 20, 40]], [1])
    linker.save(tmp_path / "g")
    again = Linker.load(tmp_path / "g", model)
    again.update(frame, [[100, 100, 20, 40]], [1])
    assert again.embedded == 1 and again.gallery.search(model.embed(PEOPLE[0]), k=1).distances[0, 0] < 1e-4


def test_a_large_gallery_is_taken_whole(model, tmp_path):
    gallery = Gallery(model)
    gallery.add(range(1, 1501), np.random.default_rng(0).normal(size=(1500, tiny.DIM)))
    gallery.save(tmp_path / "g")
    assert len(Linker.load(tmp_path / "g", model).gallery) == 1500


def test_no_save_drops_another_writers_people(model, tmp_path):
    path = tmp_path / "g.npz"
    Linker(model).save(path)
    one, other = Linker.load(path, model), Linker(model, Gallery.load(path))
    live(one, story())
    one.save(path)
    one.save(path)
    for linker, message in ((other, "Another writer"), (Linker(model), "never read.*overwrite=True")):
        with pytest.raises(InputError, match=message):
            linker.save(path)
    assert len(Gallery.load(path)) >= 4
    other.save(path, overwrite=True)
    assert len(Gallery.load(path)) == 0


def test_whoever_is_removed_from_the_gallery_leaves_no_visits(model, tmp_path):
    linker = Linker(model, min_seconds=0)
    live(linker, doorway([0]), "secret")
    linker.save(tmp_path / "g")
    gallery = Gallery.load(tmp_path / "g")
    gallery.remove(1)
    gallery.save(tmp_path / "g")
    assert b"stretches" not in (tmp_path / "g").read_bytes() and Linker.load(tmp_path / "g", model).people == ()


@pytest.mark.parametrize("name", ["linker-gallery-v1.npz", "linker-v1.npz"])
def test_stored_linkers_open(model, name):
    """Each has seen persons 0, 1 and 2 for 30 frames. The first is a plain gallery, and the second knows "ada"."""
    linker = Linker.load(FIXTURES / name, model)
    assert sorted(linker.gallery.labels) == [1, 2, 3]
    assert live(linker, standing([2, 7, 0], range(1, 31)), "door")[-3:].tolist() == [3, 4, 1]
    first = linker.people[0]
    assert (first.frames, first.name) == ((60, "ada") if name == "linker-v1.npz" else (30, None))


@pytest.mark.parametrize("is_same_tracker", [True, False])
def test_those_in_view_keep_their_ids_over_a_save_and_load(model, tmp_path, is_same_tracker):
    """They are twins, so only their tracks can tell. A new tracker's first id is someone else, somewhere else."""
    linker = Linker(model, box_format="ltwh")
    for _ in range(10):
        before = linker.update(scene([(0, 10, 10), (0, 100, 10)]), [[10, 10, 20, 40], [100, 10, 20, 40]], ["a", "b"])
    for _ in range(2):
        linker.save(tmp_path / "a.npz")
        linker = Linker.load(tmp_path / "a.npz", model)
    if is_same_tracker:
        after = linker.update(scene([(0, 10, 10), (0, 100, 10)]), [[100, 10, 20, 40], [10, 10, 20, 40]], ["b", "a"])
        assert after.tolist() == before.tolist()[::-1]
    else:
        assert linker.update(scene([(7, 60, 100)]), [[60, 100, 20, 40]], ["a"])[0] not in before
