"""`link` on drawn footage."""

import numpy as np
import pytest

import reidrt
from reidrt import InputError
from tests.support import media
from tests.support.command import reidrt_command
from tests.support.story import PEOPLE, doorway, footage, frames_of, share_right, standing, story


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    return footage(tmp_path_factory.mktemp("hall"), story())


def test_a_swap_is_undone_and_a_return_is_recognised(model, hall):
    rows = np.random.default_rng(0).permutation(story())
    result = reidrt.link(model, hall, rows)
    assert share_right(result.ids, rows[:, 6]) > 0.94 and len(result.people) == 4
    assert result.boxes == len(rows) and result.embedded <= len(rows) / 3
    assert len({(frame, person) for frame, person in zip(rows[:, 0], result.ids, strict=True)}) == len(rows)
    returning = result.people[result.ids[rows[:, 6] == 2][0] - 1]
    assert (returning.first_frame, returning.last_frame, returning.frames, returning.seconds) == (1, 80, 40, None)


@pytest.mark.parametrize(("max_gap", "people"), [(39, 5), (40, 4)])
def test_whoever_is_away_too_long_is_new(model, hall, max_gap, people):
    assert len(reidrt.link(model, hall, story(), min_seconds=0.5, max_gap=max_gap).people) == people


def test_strays_keep_an_id_and_are_not_counted(model, tmp_path):
    rows = np.vstack([doorway([5], length=24), doorway([6], length=25) + np.array([30, 1, 0, 0, 0, 0, 0])])
    result = reidrt.link(model, footage(tmp_path, rows), rows)
    assert [person.id for person in result.people] == result.gallery.labels == [1]
    assert result.ids.tolist() == [2] * 24 + [1] * 25
    assert len(reidrt.link(model, tmp_path, rows, min_seconds=0).people) == 2
    assert len(reidrt.link(model, tmp_path, rows, frame_rate=10).people) == 2


def test_visitors_who_never_share_a_frame(model, tmp_path):
    rows = doorway([*range(20), 3, 11, 3])
    result = reidrt.link(model, footage(tmp_path, rows), rows, frame_rate=10)
    assert share_right(result.ids, rows[:, 6]) == 1 and len(result.people) == 20
    regular = result.people[3]
    assert [time for visit in regular.visits for time in (visit.start, visit.end)] == pytest.approx(
        [12, 15, 80, 83, 88, 91]
    )
    assert (regular.frames, regular.seconds) == (90, pytest.approx(9))
    assert result.gallery.search(model.embed([PEOPLE[11]]), k=1).labels[0, 0] == 12
    assert len(reidrt.link(model, tmp_path, rows, frame_rate=10, strictness=100).people) == 23


def test_a_lone_person_with_a_second_box_is_one(model, tmp_path):
    rows = doorway([0] * 4)
    second = rows[rows[:, 0] % 40 > 3] + np.array([0, 100, 1, 0, 0, -1, 0])
    result = reidrt.link(model, footage(tmp_path, rows), np.vstack([rows, second]))
    assert set(result.ids[: len(rows)]) == {1} and len(result.people) == len(result.people[0].visits) == 1


@pytest.mark.parametrize(
    "is_kept", [lambda f: f % 3 == 1, lambda f: np.isin(f % 5, (1, 3)), lambda f: (f <= 5) | (f % 3 == 2)]
)
def test_skipped_frames_cost_no_time_in_view(model, hall, is_kept):
    rows = story()[is_kept(story()[:, 0])]
    result = reidrt.link(model, hall, rows, frame_rate=10, min_seconds=0)
    assert share_right(result.ids, rows[:, 6]) > 0.9
    assert sum(person.seconds for person in result.people) == pytest.approx(
        28, rel=0.05
    )  # A last frame lasts one stride.


def test_seconds_follow_each_frames_own_time(model, tmp_path):
    rows = doorway([0, 1], length=20, pause=0)
    times = np.cumsum([0] + [100] * 20 + [400] * 20)
    video = media.encoded(tmp_path / "a.mkv", [*frames_of(rows), frames_of(rows)[0]], milliseconds=times)
    assert [person.seconds for person in reidrt.link(model, video, rows).people] == pytest.approx([2, 8])


def test_a_raw_stream_gets_no_made_up_seconds(model, tmp_path):
    rows = doorway([0])
    (person,) = reidrt.link(model, media.encoded(tmp_path / "a.h264", frames_of(rows)), rows).people
    assert (person.frames, person.seconds, person.visits[0].start) == (30, None, None)


@pytest.mark.parametrize("count", [4, 12])
def test_two_cameras_see_the_same_people_at_once(model, tmp_path, count):
    door, till = standing(range(count), range(1, 31)), standing(range(count, 0, -1), range(11, 41))
    cameras = {"door": (footage(tmp_path / "a", door), door), "till": (footage(tmp_path / "b", till), till)}
    result = reidrt.link(model, cameras, frame_rate=10)
    assert share_right(np.r_[result.ids["door"], result.ids["till"]], np.r_[door[:, 6], till[:, 6]]) == 1
    on_both = [person for person in result.people if len(person.sightings) == 2]
    assert [(person.frames, round(person.seconds, 6)) for person in on_both] == [(40, 4)] * (count - 1)
    assert [visit.camera for visit in on_both[0].visits] == ["door", "till"]


@pytest.mark.parametrize("form", ["crops", "folder", "gallery", "file"])
def test_only_known_people_get_names(model, hall, tmp_path, form):
    known = {"Zoë": [PEOPLE[2], PEOPLE[2][2:]], "bo": [PEOPLE[0]], "absent": [PEOPLE[8]]}
    gallery = reidrt.Gallery(model)
    for name, crops in known.items():
        gallery.add(name, model.embed(crops))
        for number, crop in enumerate(crops):
            media.image_file(tmp_path / "known" / name / f"{number}.png", crop)
    gallery.save(tmp_path / "g.npz")
    source = {"crops": known, "folder": tmp_path / "known", "gallery": gallery, "file": tmp_path / "g.npz"}[form]
    result = reidrt.link(model, hall, story(), known=source)
    names = [result.people[result.ids[story()[:, 6] == person][0] - 1].name for person in range(4)]
    assert names == ["bo", None, "Zoë", None]


@pytest.mark.parametrize(
    "option", [{"strictness": 0}, {"min_seconds": -1}, {"frame_rate": 0}, {"known": 3}, {"known": {"a": []}}], ids=str
)
def test_a_bad_option_is_named(model, hall, option):
    with pytest.raises(InputError, match=next(iter(option))):
        reidrt.link(model, hall, story(), **option)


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


def test_the_commands_table_leads_with_the_count_and_the_longest_stay(tiny_onnx, hall, tmp_path, capsys):
    np.savetxt(tmp_path / "in.txt", story()[:, :6], "%d", ",")
    media.image_file(tmp_path / "known/[bold]ada/1.png", PEOPLE[2])
    options = "--known", tmp_path / "known", "--save-gallery", tmp_path / "g.npz", "--frame-rate", 10
    files = "--tracks", tmp_path / "in.txt", "-o", tmp_path / "out.txt"
    lines = reidrt_command(capsys, "link", tiny_onnx, hall, *files, *options).out.splitlines()
    assert lines[0] == "5 tracks became 4 people."
    assert lines[3].split()[1] == "8.0" and lines[6].split()[1:] == ["[bold]ada", "4.0", "40", "2", "1", "80"]
    assert reidrt.Gallery.load(tmp_path / "g.npz").labels == [1, 2, 3, 4]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_non_finite_box_is_reported(model, hall, value):
    rows = story().astype(float)
    rows[5, 3] = value
    with pytest.warns(reidrt.ReIDWarning, match="1 of the 280 boxes .* invalid.* first is in frame 2"):
        reidrt.link(model, hall, rows)
    with pytest.warns(reidrt.ReIDWarning, match="non-finite"):
        reidrt.Linker(model).update(frames_of(story())[0], [[0, value, 20, 40]], [1])
