"""One camera in many files, and spending time only where something happens."""

import av
import cv2
import numpy as np
import pytest

import reidrt
from reidrt.video.drawing import draw_video, frames_at
from tests.support import media, story

WALK = [
    story.scene([(0, 2 * number, 60)] * (number < 88) + [(1, number - 30, 110)] * (number >= 30))
    for number in range(150)
]


def segments(folder, parts):
    """Write each (second, frames) under a recorder's name."""
    folder.mkdir()
    for second, frames in parts:
        media.encoded(folder / f"20260301_0900{second:02}.mp4", frames, crf="8")
    return folder


def spans(result):
    return np.array([[(visit.start, visit.end) for visit in person.visits] for person in result.people])


@pytest.mark.parametrize(
    "cuts", [[(0, 50), (50, 100), (100, 150)], [(0, 75), (50, 125), (100, 150)]], ids=["end to end", "overlapping"]
)
def test_people_do_not_depend_on_how_the_footage_was_cut(find, tmp_path, cuts):
    whole = find(media.encoded(tmp_path / "whole.mp4", WALK, crf="8"))
    result = find(segments(tmp_path / "door", [(first // 25, WALK[first:last]) for first, last in cuts]))
    np.testing.assert_allclose(spans(result), spans(whole), atol=0.1)
    rows = result.tracks["door"]
    assert np.array_equal(np.unique(rows[:, 0]), np.arange(1, 151)) and len(rows) == len(np.unique(rows[:, :2], axis=0))
    np.testing.assert_allclose(rows[rows[:, 1] == 2, 2], rows[rows[:, 1] == 2, 0] - 31, atol=2)


def test_a_gap_is_nobodys_time_and_the_drawn_video_goes_on_over_it(find, tmp_path):
    larger = [frame.repeat(2, axis=0).repeat(2, axis=1) for frame in WALK[100:]]
    result = find(segments(tmp_path / "door", [(0, WALK[:100]), (30, larger)]))
    np.testing.assert_allclose(
        [(visit.start, visit.end) for visit in result.people[1].visits], [(1.2, 4), (30, 32)], atol=0.1
    )
    assert len(result.people) == 2 and np.median(result.tracks["door"][:, 5]) == pytest.approx(80, abs=2)
    draw_video(result, result.cameras[0], tmp_path / "drawn.mp4", lambda *_: None)
    with av.open(tmp_path / "drawn.mp4") as drawn:
        stream = drawn.streams.video[0]
        assert (stream.frames, stream.average_rate, stream.codec_context.height) == (150, 25, 320)


def test_a_damaged_segment_costs_only_itself(find, tmp_path):
    folder = segments(tmp_path / "door", [(0, WALK[:50]), (2, WALK[50:100]), (4, WALK[100:])])
    (folder / "20260301_090004.mp4").write_bytes((folder / "20260301_090004.mp4").read_bytes()[:900])
    with pytest.warns(reidrt.ReIDWarning, match="Cannot open 20260301_090004.mp4.*It is left out"):
        result = find(folder)
    assert len(result.people) == 2 and result.times["door"][-1] == pytest.approx(4) and not result.doubts


@pytest.mark.slow
def test_the_detector_rests_through_noise_a_clock_and_changing_light_and_misses_nobody(find, tmp_path, calls):
    random = np.random.default_rng(0)
    frames = []
    for number in range(750):
        frame = story.scene([(0, 3 * (number - 333), 60)] * (333 <= number < 358)).repeat(2, axis=0).repeat(2, axis=1)
        cv2.putText(frame, f"09:00:{number // 25:02}", (4, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255, 255, 255))
        light = 1 + 0.05 * (number > 500)
        frames.append((frame * light + random.normal(0, 2, (*frame.shape[:2], 1))).clip(0, 255).astype(np.uint8))
    result = find(media.encoded(tmp_path / "a.mp4", frames, preset="ultrafast"))
    assert spans(result).ravel() == pytest.approx([13.32, 14.32], abs=0.12) and len(calls) < 30


def test_someone_who_sits_still_keeps_their_time(find, tmp_path, calls):
    lefts = [*range(0, 80, 2), *[80] * 750, *range(80, 180, 2)]
    frames = [story.scene([])] * 10 + [story.scene([(0, left, 60)]) for left in lefts]
    (person,) = find(media.encoded(tmp_path / "a.mp4", frames, crf="8")).people
    assert person.seconds == pytest.approx(len(lefts) / 25, abs=0.15) and len(calls) < 60


@pytest.mark.parametrize("seconds", [1.6, 5])
def test_someone_who_keeps_still_through_a_short_video_is_counted(find, tmp_path, seconds):
    frames = [story.scene([(0, 80, 60)])] * round(25 * seconds)
    (person,) = find(media.encoded(tmp_path / "a.mp4", frames, crf="8")).people
    assert person.seconds == pytest.approx(seconds)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi"])
def test_pictures_are_of_the_right_frames_though_it_seeks(find, tmp_path, suffix):
    (camera,) = find(media.encoded(tmp_path / f"a{suffix}", WALK, crf="8", g="20")).cameras
    (part,) = camera.timeline.parts
    assert len(part.key_frames) >= 7 or suffix == ".avi"
    for position, frame in (found := list(frames_at(camera, part, [3, 40, 41, 99, 149]))):
        errors = [np.abs(frame.astype(int) - other).mean() for other in WALK]
        assert np.argmin(errors) == position
    assert len(found) == 5
    (tmp_path / f"a{suffix}").write_bytes(media.encoded(tmp_path / f"b{suffix}", WALK[::-1]).read_bytes())
    assert not list(frames_at(camera, part, [3]))
