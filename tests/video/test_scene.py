"""Lines, zones, ignored parts, and people to leave out."""

import json

import numpy as np
import pytest

import reidrt
from reidrt.video.drawing import frames_at
from tests.support import media, story

LEVEL = [[0, 0.5], [1, 0.5]]  # Feet are on it at a top of 40.
LOWER_HALF = [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]


@pytest.fixture
def follow(find, tmp_path):
    """Runs a scene on one person, who has a top in each frame, or None while hidden. Another keeps moving."""

    def follow(tops, left=90, **view):
        frames = [
            story.scene([(1, n % 10, 0), *([] if top is None else [(0, left, top)])]) for n, top in enumerate(tops)
        ]
        return find(media.encoded(tmp_path / "a.mp4", frames, crf="8"), scene={"a": view})

    return follow


def test_in_is_to_the_right_of_a_line_and_only_its_length_counts(follow):
    lines = {"level": LEVEL, "reversed": LEVEL[::-1], "short": [[0.7, 0.5], [1, 0.5]]}
    crossings = follow([*range(0, 80, 2), *range(80, 0, -2)], lines=lines).crossings
    assert sorted((one.line, one.direction, round(one.time, 1)) for one in crossings) == [
        *(("level", "in", 0.8), ("level", "out", 2.4), ("reversed", "in", 2.4), ("reversed", "out", 0.8)),
    ]


@pytest.mark.parametrize(("after", "directions"), [(range(40, 80, 2), ["in"]), (range(40, 0, -2), [])])
def test_one_who_hovers_on_a_line_crosses_it_at_most_once(follow, after, directions):
    hovering = (40 + 4 * np.sin(np.arange(100) / 4)).astype(int)
    crossings = follow([*range(0, 40, 2), *hovering, *after], lines={"a": LEVEL}).crossings
    assert [one.direction for one in crossings] == directions


def test_a_crossing_and_a_stay_hold_while_the_person_is_hidden(follow):
    tops = [*range(0, 30), *[None] * 40, *range(60, 90), *[None] * 100, *range(90, 121), *[120] * 19]
    result = follow(tops, lines={"a": LEVEL}, zones={"low": LOWER_HALF})
    (crossing,), (stay,) = result.crossings, result.stays
    assert (crossing.direction, stay.zone, stay.person) == ("in", "low", crossing.person)
    assert (stay.start, stay.end) == pytest.approx((2.8, 10), abs=0.1)  # To the end, with feet on the frame's edge.


def test_boxes_in_an_ignored_part_are_in_no_count_or_row(follow):
    assert len(follow(range(60, 120), ignore=[LOWER_HALF]).people) == 1
    rows = follow(range(100), ignore=[LOWER_HALF]).tracks["a"]
    assert len(set(rows[:, 1])) == 2 and 75 < (rows[:, 3] + rows[:, 5]).max() < 80


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"hall": {}}', "names no camera.*'door'"),
        ('{"door": {"lines": {"a": [[10, 300], [600, 300]]}}}', "in pixels"),
        ('{"door": {"lines": {"a": [[NaN, 0], [1, 1]]}}}', "outside the frame"),
        ('{"door": {"lines": {"a": [[0, 0], [0, 0]]}}}', "no length"),
        ('{"door": {"zones": {"a": [[0, 0], [1, 1]]}}}', "three or more"),
        ('{"door": {"ignore": [[0, 0], [1, 0], [1, 1]]}}', "each ignored part"),
        ('{"door": {"line": {}}}', "only lines, zones and ignore"),
        ('{"door": {}, "door": {}}', "twice"),
        ("[]", "in braces"),
        ("door: lines", "not JSON"),
    ],
)
def test_a_wrong_scene_is_refused_before_the_work(find, door, tmp_path, calls, text, complaint):
    (tmp_path / "scene.json").write_text(text)
    with pytest.raises(reidrt.InputError, match=complaint):
        find(door, scene=tmp_path / "scene.json")
    assert not calls


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scene_as_windows_saves_it(find, door, tmp_path, encoding):
    scene = {"door": {"lines": {"Tür": [[0.2, 1], [0.2, 0]]}}}
    (tmp_path / "scene.json").write_text(json.dumps(scene, ensure_ascii=False), encoding)
    assert [(one.person, one.line) for one in find(door, scene=tmp_path / "scene.json").crossings] == [
        (n, "Tür") for n in (1, 2, 3, 1)
    ]


def test_the_excluded_are_in_no_result_and_are_blurred(find, door):
    exclude = {"staff": [story.scene([(0, 50, 50)])], "absent": [story.PEOPLE[9]]}
    result = find(door, exclude=exclude, find=story.PEOPLE[0], scene={"door": {"lines": {"a": [[0.2, 1], [0.2, 0]]}}})
    assert (len(result.people), len(result.gallery), result.excluded, result.unmatched) == (2, 2, 1, ("absent",))
    assert [one.person for one in result.crossings] == [1, 2] and result.searches[0].match is None
    assert result.tracks["door"][:, 0].min() > 90 and result.tracks["door"][:, 0].max() < 240
    (camera,) = result.cameras
    for position, frame in frames_at(camera, camera.timeline.parts[0], [0, 35, 110, 323]):
        person = frame[60:100, 2 * (position % 96) :][:, :20].astype(int)
        assert (np.abs(np.diff(person, axis=0)).max() > 20) == (position == 110)
