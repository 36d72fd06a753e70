"""`find_people` on drawn videos, in which it is known who is who."""

import datetime
import re
import zoneinfo

import cv2
import numpy as np
import pytest

import reidrt
from reidrt.identity import Person, Visit
from reidrt.video.pictures import take_pictures
from reidrt.video.summaries import most_in_view, moves_of
from tests.support import media, story


def test_each_person_has_a_box_in_each_frame_of_their_visits(find, door):
    result = find(door)
    assert [len(person.visits) for person in result.people] == [2, 1, 1] and len(result.gallery) == 3
    rows = result.tracks["door"]
    visit, step = np.divmod(rows[:, 0].astype(int) - 1, 96)
    assert np.array_equal(rows[:, 1], np.array([1, 2, 3, 1])[visit])
    assert np.abs(rows[:, 2:6] - np.column_stack([2 * step, *np.outer([60, 20, 40], np.ones(len(rows)))])).max() <= 3
    for person in result.people:
        frames = (rows[:, 1] == person.id).sum()
        assert (person.frames, person.seconds) == (frames, pytest.approx(frames / 25))
        assert all(31 <= visit.last_frame - visit.first_frame <= 35 for visit in person.visits)


def test_clock_times_put_the_cameras_on_one_line(find, door, till):
    result = find({"in": door, "out": till}, start=["2026-03-01 23:59:50", datetime.datetime(2026, 3, 2, 0, 0, 20)])
    (both,) = (person for person in result.people if len(person.sightings) == 2)
    assert len(result.people) == 4
    assert [(visit.camera, round(visit.start)) for visit in both.visits] == [("in", 8), ("out", 30)]
    assert result.clock.text(both.visits[1].start) == "2026-03-02 00:00:20"
    ((origin, destination, people, seconds),) = moves_of(result.people)
    assert (origin, destination, people, round(seconds)) == ("in", "out", [both], 21)


@pytest.mark.parametrize(
    ("start", "complaint"),
    [
        ("09:30", "2 cameras and 1 start"),
        (["09:30", "2026-03-01 09:30"], "not alike"),
        (["23:50", "00:10"], "midnight"),
        (["03/01/2026 09:30", "09:30"], "Cannot read the start time"),
    ],
)
def test_ambiguous_clock_times_are_refused(find, door, till, start, complaint):
    with pytest.raises(reidrt.InputError, match=complaint):
        find([door, till], start=start)


def test_a_photo_finds_its_person_and_a_strangers_finds_nobody(find, door):
    uncropped = story.scene([(1, 90, 30)])
    result = find(door, find=[uncropped, story.PEOPLE[2], story.PEOPLE[9]], known={"ada": [story.PEOPLE[1]]})
    assert [search.match and search.match.id for search in result.searches] == [2, 3, None]
    assert result.searches[0].crop.shape == pytest.approx((40, 20, 3), abs=2) and result.searches[0].match.name == "ada"
    assert all(len(search.candidates) == 3 for search in result.searches)


@pytest.mark.parametrize(("placed", "complaint"), [([], "finds nobody"), ([(1, 20, 30), (2, 120, 30)], "2 people")])
def test_a_photo_without_one_clear_person_is_refused_before_the_work(find, door, calls, placed, complaint):
    with pytest.raises(reidrt.InputError, match=complaint):
        find(door, find=story.scene(placed))
    assert len(calls) == 1


@pytest.mark.parametrize("frames", [1, 30])
def test_a_video_with_nobody_in_it(find, tmp_path, frames):
    result = find(media.encoded(tmp_path / "a.mp4", [story.scene([])] * frames), find=story.PEOPLE[0])
    assert (result.people, result.tracks["a"].shape, result.searches[0].match) == ((), (0, 7), None)


@pytest.mark.parametrize("step", [100, 40, 17])
@pytest.mark.parametrize("frames_before", [120, 121, 122])
@pytest.mark.slow
def test_time_that_a_camera_did_not_record_is_no_time_in_view(find, tmp_path, step, frames_before):
    """A camera that records on motion leaves gaps."""
    numbers = np.arange(240)
    milliseconds = step * numbers + 600_000 * (numbers >= frames_before)
    frames = [story.scene([(0, number // 2, 60)]) for number in numbers]
    (person,) = find(media.encoded(tmp_path / "a.mkv", frames, milliseconds=milliseconds)).people
    assert len(person.visits) == 2
    assert person.seconds == pytest.approx(240 * step / 1000, abs=0.35)


def test_a_frame_of_a_time_lapse_lasts_until_the_next(find, tmp_path):
    frames = [story.scene([(0, 2 * number, 60)] * (2 <= number < 8)) for number in range(10)]
    (person,) = find(media.encoded(tmp_path / "a.mkv", frames, milliseconds=5000 * np.arange(10), crf="8")).people
    assert [(visit.start, visit.end) for visit in person.visits] == [(10, 40)]


def walk(path):
    """Write twenty seconds of one person, in an MP4 with its index first, as cameras and web servers have it."""
    import av

    source = media.encoded(path.with_name("plain.mp4"), [story.scene([(0, n % 100, 60)]) for n in range(500)], bf="0")
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(source)) as plain, av.open(str(path), "w", options=options) as container:
        stream = container.add_stream_from_template(plain.streams.video[0])
        for packet in plain.demux():
            if packet.size:
                packet.stream = stream
                container.mux(packet)
    return path


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".flv"])
@pytest.mark.slow
def test_a_video_that_is_cut_short_says_what_is_lost(find, tmp_path, suffix):
    path = walk(tmp_path / f"a{suffix}")
    assert find(path).times["a"][-1] == pytest.approx(20)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.warns(reidrt.ReIDWarning, match="cut short") as caught:
        result = find(path)
    missing = int(re.search(r"last (\d+) seconds", str(caught[0].message))[1])
    assert len(result.people) == 1 and missing + result.times["a"][-1] == pytest.approx(20, abs=0.6)


def test_frames_that_cannot_be_decoded_are_reported_on_each_run(find, tmp_path):
    path = walk(tmp_path / "a.mp4")
    content = bytearray(path.read_bytes())
    tenth = len(content) // 10
    content[6 * tenth : 7 * tenth] = bytes(tenth)
    path.write_bytes(content)
    for _ in range(2):
        with pytest.warns(reidrt.ReIDWarning, match=r"\d\d frames cannot be decoded"):
            result = find(path)
        assert result.times["a"][-1] == pytest.approx(20)
        (problem,) = result.problems
        assert problem.startswith("a.mp4 is damaged")


@pytest.mark.parametrize(("aspect", "stretch"), [("1/2", (1, 2)), ("2/1", (2, 1))])
def test_people_are_found_in_a_video_whose_pixels_are_not_square(find, tmp_path, aspect, stretch):
    """The boxes are in the stored pixels, as other programs read them, and the pictures are as a player shows them."""
    down, across = stretch
    frames = [story.scene([(0, number, 60)]).repeat(down, axis=0).repeat(across, axis=1) for number in range(40)]
    result = find(media.encoded(tmp_path / "a.mp4", frames, crf="8", **{"x264-params": f"sar={aspect}"}))
    assert len(result.people) == 1
    np.testing.assert_allclose(
        np.median(result.tracks["a"][:, 3:6], axis=0), [60 * down, 20 * across, 40 * down], atol=2
    )
    for jpeg in take_pictures(result, lambda done, total: None).portraits[1]:
        assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape[:2] == pytest.approx(
            (128, 64), abs=4
        )


def test_frames_without_times_need_a_rate(find, tmp_path):
    raw = media.encoded(tmp_path / "a.h264", story.frames_of(story.standing([0], range(1, 31))), crf="8")
    with pytest.raises(reidrt.InputError, match="--frame-rate"):
        find(raw)
    assert [person.seconds for person in find(raw, frame_rate=5).people] == [pytest.approx(6)]


def test_only_short_gaps_without_a_leap_are_filled(find, tmp_path):
    """Person 1 keeps the picture moving. Person 0 is hidden for 0.4 s, then for 1.6 s, and at last leaps."""
    is_shown = np.isin(np.arange(150), [*range(30), *range(40, 70), *range(110, 130), *range(135, 150)])
    frames = [story.scene([(1, n, 110), *[(0, n // 4 + 140 * (n > 130), 20)] * int(is_shown[n])]) for n in range(150)]
    rows = find(media.encoded(tmp_path / "a.mp4", frames, crf="8")).tracks["a"]
    own = rows[rows[:, 3] < 50]
    assert len(set(own[:, 1])) == 1 and np.isin([35, 90, 133], own[:, 0]).tolist() == [True, False, False]
    assert own[own[:, 0] == 35, 2] == pytest.approx(8.5, abs=1.5)


def test_known_people_may_be_uncut_photos_and_those_who_match_nobody_are_named(find, door):
    result = find(door, known={"ada": [story.scene([(1, 90, 30)])], "bo": [story.PEOPLE[9]]})
    assert [person.name for person in result.people] == [None, "ada", None] and result.unmatched == ("bo",)
    assert result.known_pictures["ada"].shape == pytest.approx((40, 20, 3), abs=2)


def test_a_heic_photo_is_named_for_what_it_is(find, door, tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
    with pytest.raises(reidrt.InputError, match="HEIC"):
        find(door, find=tmp_path / "a.jpg")


def test_a_function_is_a_detector_whose_results_are_not_cached(find, door, detector, cache):
    seen = []
    real = reidrt.open_detector(detector)
    for _ in range(2):
        seen.clear()
        result = find(door, detector=lambda frame: seen.append(frame.shape) or real(frame).tolist())
        assert len(result.people) == 3 and set(seen) == {(160, 200, 3)}


@pytest.mark.parametrize(
    ("found", "complaint"),
    [([[1, 2, 30, 40]], "shape"), ([[0.1, 0.1, 0.5, 0.9, 0.9]], "fractions"), ([[1, 2, 30, 40, 90]], "scores")],
)
def test_a_function_that_gives_other_rows_is_refused(find, door, found, complaint):
    with pytest.raises(reidrt.ModelError, match=complaint):
        find(door, detector=lambda frame: found)


def test_clock_times_are_true_over_a_change_of_the_clocks(find, door, till):
    zone = zoneinfo.ZoneInfo("Europe/Berlin")
    starts = [datetime.datetime(2026, 3, 29, *time, tzinfo=zone) for time in ((1, 59, 40), (3, 0, 0))]
    result = find([door, till], start=starts)
    assert result.times["till"][0] == 20 and result.clock.text(21) == "2026-03-29 03:00:01+02:00"


def test_someone_on_two_cameras_counts_once_and_a_brief_peak_shows():
    def person(*visits):
        return Person(1, None, 0, 0, tuple(Visit(*visit, 0, 0) for visit in visits), ())

    people = [person(("a", 0, 6), ("b", 2, 4), ("b", 5, 12)), person(("a", 11.2, 11.3))]
    assert most_in_view(people, np.arange(0, 21, 5)).tolist() == [1, 1, 2, 0]
    assert most_in_view(people, np.arange(0, 21, 5), "a").tolist() == [1, 1, 1, 0]
    assert [(move.origin, move.destination, move.seconds) for move in moves_of(people)] == [("a", "b", 0)]
