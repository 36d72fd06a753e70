"""The real detectors and model, from the videos alone."""

import itertools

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
def test_terrace_in_ten_second_files_has_the_same_nine_people(data, zoo_mirror, tmp_path):
    """The files are lossless, so that only the cutting differs. One camera is named as Hikvision's, one as FFmpeg's."""
    import av

    videos = {str(camera): data / f"clips/terrace-{camera}/video.mp4" for camera in (0, 1)}
    for path, name in zip(videos.values(), ("D01_2026030109{:02}{:02}", "door_2026-03-01_09-{:02}-{:02}"), strict=True):
        with av.open(str(path)) as source:
            frames = source.decode(video=0)
            for second in range(0, 120, 10):
                with av.open(str(tmp_path / f"{name.format(*divmod(second, 60))}.mp4"), "w") as target:
                    stream = target.add_stream("libx264", 25, {"qp": "0", "preset": "ultrafast"})
                    stream.codec_context.width, stream.codec_context.height = 360, 288
                    for frame in itertools.islice(frames, 250):
                        target.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), frame.format.name)))
                    target.mux(stream.encode())
    truths = [np.loadtxt(path.with_name("gt.txt"), delimiter=",") for path in videos.values()]

    def in_turn(cameras):
        return np.vstack([np.c_[rows[:, 0] + 5000 * n, rows[:, 1:6]] for n, rows in enumerate(cameras)])

    whole, cut = results = reidrt.find_people(videos), reidrt.find_people(tmp_path)
    scores = [idf1(in_turn(result.tracks.values()), in_turn(truths)) for result in results]
    seconds = [sum(person.seconds for person in result.people) for result in results]
    assert len(whole.people) == len(cut.people) == 9
    assert abs(scores[0] - scores[1]) < 1 and seconds[1] == pytest.approx(seconds[0], rel=0.03)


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
