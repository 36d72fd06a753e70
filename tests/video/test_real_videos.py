"""The real detectors and model, from the videos alone."""

import numpy as np
import pytest

import reidrt
from reidrt.footage import Video
from reidrt.images import overlaps
from reidrt.video.timeline import corners_of as corners
from tests.support.scores import idf1


@pytest.mark.parametrize(
    ("clip", "counts", "least"),
    [("tud-campus", range(6, 9), 84), pytest.param("kitti-17", range(9, 12), 84, marks=pytest.mark.slow)],
)
def test_counts_and_ids_on_labelled_clips(data, zoo_mirror, clip, counts, least):
    result = reidrt.find_people(data / "clips" / clip / "video.mp4")
    truth = np.loadtxt(data / "clips" / clip / "gt.txt", delimiter=",")
    assert len(result.people) in counts and idf1(result.tracks["video"], truth[truth[:, 6] != 0]) >= least


@pytest.mark.slow
def test_six_who_come_one_by_one(data, zoo_mirror):
    assert len(reidrt.find_people(data / "clips/one-by-one/video.mp4").people) == 6


@pytest.mark.slow
def test_two_cameras_and_a_photo_from_one_in_the_other(data, zoo_mirror):
    videos = {str(camera): data / f"clips/terrace-{camera}/video.mp4" for camera in (0, 1)}
    people = reidrt.find_people(videos).people
    assert 9 <= len(people) <= 11 and sum(len(person.sightings) == 2 for person in people) >= 8

    truths = [np.loadtxt(path.with_name("gt.txt"), delimiter=",") for path in videos.values()]
    video = Video(videos["0"])
    photos = []
    wanted = []
    for number in range(200, 3000, 100):
        rows = truths[0][truths[0][:, 0] == number]
        boxes = corners(rows).astype(int)
        is_clear = ((overlaps(boxes, boxes) > 0.1).sum(axis=1) == 1) & (boxes[:, 0] >= 0) & (boxes[:, 2] <= 360)
        for person, (left, top, right, bottom) in zip(rows[is_clear, 1], boxes[is_clear].clip(0), strict=True):
            photos.append(video.frame(number - 1)[top:bottom, left:right])
            wanted.append(person)
    result = reidrt.find_people({"1": videos["1"]}, find=photos)

    def true_person(person):
        votes = []
        for row in result.tracks["1"][result.tracks["1"][:, 1] == person.id][::25]:
            labelled = truths[1][truths[1][:, 0] == row[0]]
            votes += labelled[overlaps(corners(row[None]), corners(labelled))[0] > 0.5, 1].tolist()
        return max(votes, key=votes.count, default=None)

    who = {person.id: true_person(person) for person in result.people}
    firsts = np.array([who[search.candidates[0].person.id] for search in result.searches])
    assert len(photos) > 30 and np.mean(firsts == wanted) >= 0.9
