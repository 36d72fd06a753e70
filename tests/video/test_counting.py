"""Who is counted, and when the number is said not to be a count."""

import numpy as np
import pytest

import reidrt
from tests.support import media, story


def video(tmp_path, placed, count, **options):
    return media.encoded(
        tmp_path / "a.mp4", [story.scene(placed(number)) for number in range(count)], crf="8", **options
    )


@pytest.fixture(scope="module")
def real(detector):
    return reidrt.open_detector(detector)


def scoring(real, score):
    """Return a detector that scores each person by a function of their left edge."""

    def detect(frame):
        found = real(frame)
        found = found[found[:, 4] > 0.6]
        found[:, 4] = [score(left) for left in found[:, 0]]
        return found

    return detect


def test_a_poster_is_nobody_however_the_footage_is_cut_and_one_who_shifts_a_little_counts(find, tmp_path):
    frames = [
        story.scene([(0, 10, 10), (1, 100 + n // 40 % 2 * 2, 10), *[(2, 2 * n, 30)] * (n < 90)]) for n in range(400)
    ]
    whole = media.encoded(tmp_path / "a.mp4", frames, crf="8")
    parts = [
        media.encoded(tmp_path / f"{first}.mp4", frames[first : first + 100], crf="8") for first in range(0, 400, 100)
    ]
    for videos in (whole, parts):
        result = find({"a": videos})
        assert sorted(round(person.seconds) for person in result.people) == [4, 16]
        np.testing.assert_allclose(result.cameras[0].fixtures, [[10, 10, 30, 50]], atol=2)


def test_one_who_arrives_counts_at_a_modest_score_though_they_then_stand(find, real, tmp_path):
    path = video(tmp_path, lambda n: [(0, min(2 * n, 60), 10)], 500)
    (person,) = find(path, detector=scoring(real, lambda left: 0.52)).people
    assert person.seconds == pytest.approx(20, abs=0.1)


def test_what_is_boxed_for_a_while_at_a_modest_score_and_never_changes_is_nobody(find, tmp_path):
    looks = iter(range(10**6))
    path = video(tmp_path, lambda n: [(0, 10, 10), (1, n, 100)], 150)
    result = find(
        path,
        detector=lambda frame: [[10, 10, 30, 50, 0.52]] * (20 < next(looks) < 40),
        scene={"a": {"ignore": [[[0, 0.5], [1, 0.5], [1, 1], [0, 1]]]}},
    )
    assert not result.people and not result.problems


def test_weak_boxes_at_both_ends_belong_to_the_track(find, real, tmp_path):
    path = video(tmp_path, lambda n: [(0, 3 * n, 60)], 50)
    detect = scoring(real, lambda left: 0.95 if 40 < left < 110 else 0.3)
    assert [person.seconds for person in find(path, detector=detect).people] == [pytest.approx(2)]


def test_min_score_moves_the_threshold(find, real, tmp_path):
    path = video(tmp_path, lambda n: [(0, 3 * n, 60)], 40)
    detect = scoring(real, lambda left: 0.4)
    assert [len(find(path, detector=detect, min_score=score).people) for score in (None, 0.3)] == [0, 1]
    with pytest.raises(reidrt.InputError, match="min_score"):
        find(path, min_score=40)


@pytest.mark.parametrize("turns", [1, 3])
def test_a_camera_on_its_side_is_turned(find, tmp_path, turns):
    frames = [np.rot90(story.scene([(0, 2 * n, 20), (1, 170 - 2 * n, 100)]), turns).copy() for n in range(85)]
    result = find(media.encoded(tmp_path / "a.mp4", frames, crf="8"))
    assert [round(person.seconds, 1) for person in result.people] == [3.4, 3.4] and "turned" in result.notes[0]
    for number, _, left, top, width, height, _ in result.tracks["a"][::9].round().astype(int):
        assert (
            np.abs(frames[number - 1][top : top + height, left : left + width] - 128.0).max(axis=2) > 9
        ).mean() > 0.8


def doubt(find, *arguments, **options):
    with pytest.warns(reidrt.ReIDWarning, match="not a count"):
        result = find(*arguments, **options)
    assert result.problems == result.doubts
    return " ".join(result.doubts)


def test_movement_that_no_box_explains_is_no_count_unless_it_is_ignored(find, tmp_path):
    path = video(tmp_path, lambda n: [(0, n, 10)], 150)
    assert "has no box" in doubt(find, path, detector=lambda frame: [])
    assert not find(
        path, detector=lambda frame: [], scene={"a": {"ignore": [[[0, 0], [1, 0], [1, 0.5], [0, 0.5]]]}}
    ).problems


def test_tracks_that_are_thrown_away_are_no_count(find, tmp_path):
    assert "too brief" in doubt(
        find, video(tmp_path, lambda n: [(n // 30, n % 30 * 5, 10 + n // 30 % 2 * 90)], 150), min_seconds=2
    )


def test_boxes_that_cannot_be_followed_are_no_count(find, tmp_path):
    path = video(
        tmp_path, lambda n: [(0, n * 47 % 170, 10), (1, n * 67 % 170, 100)], 40, milliseconds=1000 * np.arange(40)
    )
    assert "frame rate" in doubt(find, path)


def test_a_mirror_is_no_count(find, tmp_path):
    path = video(tmp_path, lambda n: [(n // 50, n % 50 * 3, top) for top in (10, 100)] * (n % 50 < 40), 200)
    assert "mirror" in doubt(find, path)


def test_colour_and_grey_are_no_count(find, tmp_path):
    def frame(number):
        pixels = story.scene([(number // 75, 2 * (number % 75), 60)])
        if number >= 75:
            pixels[60:100, 2 * (number % 75) :][:, :20] = np.where(story.PEOPLE[1][:, :, :1] > 128, 250, 20)
        return pixels

    path = media.encoded(tmp_path / "a.mp4", list(map(frame, range(150))), crf="8")
    assert "night mode" in doubt(find, path, strictness=4)


def test_a_second_video_stream_is_named_and_a_cover_picture_is_none(find, tmp_path):
    import av

    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        streams = [container.add_stream("libx264", 25, width=200, height=160) for _ in range(2)]
        for stream in streams:
            for number in range(30):
                frame = av.VideoFrame.from_ndarray(story.scene([(0, 3 * number, 60)]), "bgr24")
                frame.pts = number
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    with pytest.warns(reidrt.ReIDWarning, match="2 video streams"):
        assert len(find(tmp_path / "a.mkv").people) == 1
    result = find(media.with_cover(video(tmp_path, lambda n: [(0, 3 * n, 60)], 30), story.scene([])))
    assert len(result.people) == 1 and not result.problems
