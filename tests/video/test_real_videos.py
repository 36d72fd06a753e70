"""The real detectors and model, from the videos alone."""

import numpy as np
import pytest

import reidrt
from reidrt.footage import Video
from reidrt.images import overlaps
from reidrt.video import open_detector


def corners(rows):
    return np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])


@pytest.mark.parametrize("name", ["omz_0200_fp16", "yolov8n_int8.onnx", "yolo26n_int8.onnx"])
@pytest.mark.slow
def test_each_detector_finds_five_of_six(data, name):
    truth = np.loadtxt(data / "pets09/gt.txt", delimiter=",")
    detector = open_detector(data / "detectors" / name)
    found = detector(Video(data / "pets09/vtest.avi").frame(99))
    shared = overlaps(corners(truth[truth[:, 0] == 100]), found[found[:, 4] >= detector.sure_score, :4])
    assert (shared.max(axis=1) > 0.5).sum() >= 5 and (shared.max(axis=0) < 0.3).sum() <= 1


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("detectors/yolox_nano.onnx", r"gives \[1,3549,85\].*YOLOX"),
        ("models/omz_0288_fp32", "must take one image and end in a DetectionOutput"),
        ("checkpoints/osnet_x0_25_msmt17.pt", "yolo export"),
    ],
)
def test_what_is_no_detector_of_ours_is_named(data, name, complaint):
    with pytest.raises(reidrt.ModelError, match=complaint):
        open_detector(data / name)


@pytest.mark.slow
def test_six_who_come_one_by_one(data, zoo_mirror):
    assert len(reidrt.find_people(data / "clips/one-by-one/video.mp4").people) in (5, 6)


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
