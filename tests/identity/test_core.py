"""The core on made-up vectors, and with trained weights on real clips."""

import itertools
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

import reidrt
from reidrt.footage import Video
from reidrt.identity import clustering, clusters, linking
from reidrt.identity.appearance import Appearance, unit_length
from reidrt.identity.clustering import cluster_tracklets
from reidrt.identity.clusters import is_furniture
from reidrt.identity.parameters import FITTED
from reidrt.identity.tracklets import UNKNOWN_HEIGHT, Place, TrackCutter, lone_tracklet
from tests.support import media
from tests.support.scores import idf1


def labelled(frames, looks, noise, **changes):
    """Cluster (boxes, track ids, people) per frame. Return each box's frame, label and person."""
    random, cutter, boxes_seen = np.random.default_rng(0), TrackCutter(None), []
    for number, (boxes, ids, people) in enumerate(frames):
        cut = cutter.advance(number, number / 10, np.reshape(boxes, (-1, 4)), ids)
        for tracklet, visible_seconds, person in zip(*cut, people, strict=True):
            boxes_seen.append((number, tracklet, person))
            if visible_seconds:
                tracklet.add_crop(unit_length(looks[person] + random.normal(0, noise, looks.shape[1])), visible_seconds)
    tracklets = list(dict.fromkeys(tracklet for _, tracklet, _ in boxes_seen))
    labels = cluster_tracklets(tracklets, Appearance(tracklets, looks.shape[1], 0.6, FITTED._replace(**changes)), 1)
    label_of = dict(zip(tracklets, labels.tolist(), strict=True))
    return [(number, label_of[tracklet], person) for number, tracklet, person in boxes_seen]


@pytest.mark.parametrize(("people", "visits"), [(1, 1), (1, 12), (2, 1), (3, 8), (100, 1), (1000, 2)])
def test_visitors_come_out_right_however_many(people, visits):
    def frames():
        for visit in range(people * visits):
            yield from (([10 * step, 0, 10 * step + 40, 100], [visit], [visit % people]) for step in range(12))
            yield [], [], []

    looks = np.random.default_rng(1).normal(size=(people, 128)) + 1  # All have much in common, as in real footage.
    pairs = {(label, person) for _, label, person in labelled(frames(), looks, 0.6)}
    assert len(pairs) == len({label for label, _ in pairs}) == people


def test_a_near_perfect_match_outweighs_any_number_of_candidates():
    """With so few dimensions, everyone has lookalikes. And each takes the last one's place at once."""
    frames = (([0, 0, 40, 100], [n // 6], [n // 6 % 500]) if n % 6 < 5 else ([], [], []) for n in range(6000))
    found = labelled(frames, np.random.default_rng(1).normal(size=(500, 24)), 0.02)
    assert len({(label, person) for _, label, person in found}) == len({label for _, label, _ in found}) == 500


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_no_frame_has_a_label_twice_whatever_the_tracks(seed):
    random = np.random.default_rng(seed)

    def frames():
        for _ in range(300):
            ids = np.flatnonzero(random.random(8) < 0.6)
            corners = 25.0 * ids[:, None] + random.normal(0, 8, (len(ids), 2))
            yield np.hstack([corners, corners + 60]), ids.tolist(), (ids + (random.random(len(ids)) < 0.2)) % 3

    found = labelled(frames(), random.normal(size=(3, 32)), 0.5)
    assert len({(number, label) for number, label, _ in found}) == len(found)


def test_what_is_left_when_the_rounds_run_out_does_not_count_as_people(monkeypatch):
    """Hours of footage use up the rounds. Here there is only the first, for four people of whom two look alike."""
    monkeypatch.setattr(clustering, "_MAX_RELEASING_ROUNDS", 0)
    random = np.random.default_rng(0)

    def frames():
        for visit in range(100):
            people = random.permutation(4)[:3]
            for step in range(12):
                boxes = [[10 * step + left, 0, 10 * step + left + 40, 100] for left in (0, 300, 600)]
                yield boxes, range(3 * visit, 3 * visit + 3), people
            yield [], [], []

    looks = np.random.default_rng(1).normal(size=(4, 128)) + 1
    looks[1] = 0.4 * looks[0] + 0.6 * looks[1]
    assert len({label for _, label, _ in labelled(frames(), looks, 0.8)}) == 4


def test_perfect_tracks_of_twins_stay_as_they_are():
    frames = (([[4 * n, 0, 4 * n + 40, 100], [400 - 4 * n, 30, 440 - 4 * n, 130]], [0, 1], [0, 1]) for n in range(100))
    pairs = {(label, person) for _, label, person in labelled(frames, np.ones((2, 64)), 0.3)}
    assert len(pairs) == len({label for label, _ in pairs}) == 2


def test_a_track_yields_to_crops_that_plainly_differ():
    frames = (([0, 0, 40, 100], [0], [number // 30]) for number in range(180))
    found = labelled(frames, np.random.default_rng(1).normal(size=(6, 128)) + 1, 0.3)
    assert len({(label, person) for _, label, person in found}) == len({label for _, label, _ in found}) == 6


def passers(people, steps, height=100, tracks=1):
    """People pass one by one. The tracker gives each so many ids."""
    for person in people:
        for step in range(steps):
            box = np.multiply([0.03 * step, 0, 0.03 * step + 0.4, 1], height)
            yield box, [person * tracks + step * tracks // steps], [person]
        yield from [([], [], [])] * 30


def looks_of_kinds(kinds, difference):
    """Sixty people, each of whom is like one of some kinds."""
    random = np.random.default_rng(1)
    return (random.normal(size=(kinds, 64)) + 1)[np.arange(60) % kinds] + difference * random.normal(size=(60, 64))


RULES = {
    "motion": (lambda: passers(range(20), 8, tracks=2), (60, 0), 1.5, 20, {"motion_link": 0}),
    "sharpness": (lambda: passers(range(20), 20, height=10), (6, 0.45), 0.3, 20, {"blurred_height": 0}),
    "the spread of strangers": (lambda: passers(range(60), 20), (6, 0.68), 0.3, 60, {"spread_power": 0}),
    "steadiness": (lambda: passers(range(7), 90), (6, 0.68), 0.1, 7, {"steady_cosine": 1}),
    "the rarity of returns": (lambda: passers(range(60), 20), (6, 0.68), 0.3, 60, {"rarity_weight": 0}),
}


@pytest.mark.parametrize("rule", RULES)
def test_the_count_needs_each_rule(rule):
    frames, kinds, noise, people, without = RULES[rule]
    looks = looks_of_kinds(*kinds)
    counts = [len({label for _, label, _ in labelled(frames(), looks, noise, **own)}) for own in ({}, without)]
    assert counts[0] == people != counts[1]


def sized(track, look, height, start=0):
    """Make a second of a track, with crops of this height."""
    place = Place(0, 0, height)
    return replace(lone_tracklet(None, start, unit_length(look), 1), track=track, entry=place, exit=place)


def evidence_between(first, second, footage, **changes):
    appearance = Appearance(footage, len(first.embedding_sum), 0.6, FITTED._replace(**changes))
    features = appearance.features(appearance.sums([first, second]))
    return appearance.evidence(features.at(0), features.at(1))


def test_what_smallness_does_to_a_look_is_learnt_from_those_who_come_nearer():
    *looks, small_look = np.random.default_rng(1).normal(size=(21, 128))
    far = [sized(track, look + 1 + 2 * small_look, 24) for track, look in enumerate(looks)]
    near = [sized(track, look + 1, 100, start=1) for track, look in enumerate(looks)]
    assert evidence_between(far[0], near[0], far + near) > 2
    assert evidence_between(far[0], far[1], far + near) < 0
    assert evidence_between(far[0], near[0], far + near, large_height=1) < 0


def test_the_difference_between_a_near_and_a_far_person_is_not_taken_for_that_of_their_sizes():
    looks = np.random.default_rng(1).normal(size=(2, 128)) + 1
    far, near = sized(0, looks[0], 20), sized(1, looks[1], 100, start=60)
    assert evidence_between(far, near, [far, near]) < -1


def test_a_near_and_a_far_view_need_less_likeness_than_two_of_one_size():
    looks = np.random.default_rng(1).normal(size=(21, 512))
    footage = [sized(track, look + 1, 200) for track, look in enumerate(looks[:20])]

    def evidence_at(height):
        views = sized(0, looks[0] + 1, 200), sized(20, 0.4 * looks[0] + 0.9 * looks[20] + 1, height)
        for view in views:
            view.add_crop(view.embedding_sum, 20)
        return evidence_between(*views, footage)

    assert evidence_at(80) > evidence_at(200) + 2
    # A photo has no known size, nor has someone whom a Linker has loaded. That must not pass for another size.
    assert evidence_at(UNKNOWN_HEIGHT) == pytest.approx(evidence_at(200), abs=0.01)


def test_a_few_tiny_passers_among_larger_ones_stay_apart():
    looks = np.random.default_rng(1).normal(size=(20, 128)) + 1
    looks[:4] = 0.6 * looks[0] + 0.4 * looks[:4]

    def count(**changes):
        frames = itertools.chain(passers(range(4), 20, height=20), passers(range(4, 20), 20))
        return len({label for _, label, _ in labelled(frames, looks, 0.3, **changes)})

    assert count() == 20 > count(blur_likeness=0)


@pytest.mark.parametrize(("height", "people"), [(12, 1), (100, 2)])
def test_only_large_crops_overrule_a_tracker_at_a_gap(height, people):
    box = [0, 0, 0.4 * height, height]
    frames = (([box], [0], [n // 30]) if n != 30 else ([], [], []) for n in range(60))
    found = labelled(frames, np.random.default_rng(1).normal(size=(2, 128)) + 1, 0.3)
    assert len({label for _, label, _ in found}) == people


@pytest.mark.parametrize(
    ("height", "changes", "is_overruled"), [(25, {}, False), (25, {"overruling_height": 0}, True), (100, {}, True)]
)
def test_motion_overrules_a_tracker_only_on_large_boxes(height, changes, is_overruled):
    """Twins stand apart. After a lost frame, the tracker has each in the other's place."""
    boxes = np.array([[0, 0, 0.4, 1], [3, 0, 3.4, 1]]) * height
    tracks = ([0, 1] if number < 20 else [1, 0] for number in range(40))
    frames = ((boxes, ids, ids) if number != 20 else ([], [], []) for number, ids in enumerate(tracks))
    pairs = {(label, track) for _, label, track in labelled(frames, np.ones((2, 64)), 0.3, **changes)}
    assert len({label for label, _ in pairs}) == 2
    assert len(pairs) == (4 if is_overruled else 2)


def test_people_who_return_do_not_pass_for_strangers_who_look_alike(monkeypatch):
    """Six come again and again, three at a time, and never look quite as before."""
    random = np.random.default_rng(0)
    looks = random.normal(size=(6, 128)) + 1
    tracklets = []
    for visit in range(100):
        for person in random.permutation(6)[:3]:
            tracklets.append(lone_tracklet(None, 10 * visit, unit_length(random.normal(looks[person], 0.9)), 1))
            tracklets[-1].end += 1

    def evidence_for_a_return():
        appearance = Appearance(tracklets, 128, 0.6)
        features = appearance.features(appearance.sums(tracklets))
        return np.sort(appearance.evidence(features.at(0), features))[-25]

    evidence = evidence_for_a_return()
    monkeypatch.setattr("reidrt.identity.appearance._ENOUGH_PAIRS", 10**9)
    assert evidence > evidence_for_a_return() + 1


def test_a_brief_piece_of_anothers_track_is_a_scrap_and_a_brief_track_is_none():
    cutter = TrackCutter(None)
    cut = (cutter.advance(n, n / 10, np.array([[9 * n, 0, 9 * n + 40, 100]]), [min(n // 17, 1)])[0] for n in range(24))
    _, piece, whole = dict.fromkeys(tracklet for own in cut for tracklet in own)
    piece.visible_seconds = whole.visible_seconds = 0.6
    assert clusters.is_scrap([piece], 0.5) and not clusters.is_scrap([whole], 0.5)


@pytest.mark.parametrize("has_whole_track", [False, True])
def test_pieces_of_several_tracks_are_a_scrap_unless_they_show_someone_clearly(has_whole_track):
    """The third may be a whole track, which stays hidden."""
    cutter = TrackCutter(None)
    boxes = np.array([[0, 0, 40, 100], [300, 0, 340, 100], [600, 0, 640, 100]])
    ids = [[0, 1, 2 + n // 9 if has_whole_track else 2] for n in range(30)]
    group = [cutter.advance(n, n / 10, boxes + np.array([9, 0, 9, 0]) * n, ids[n])[0] for n in range(30)][15]
    for visible_seconds, expected in (0.3, True), (0.9, False):
        for piece in group[:2] if has_whole_track else group:
            piece.visible_seconds = visible_seconds
        assert clusters.is_scrap(group, 0.5) == expected


def test_tracks_of_a_moment_do_not_add_up_to_a_person():
    cutter = TrackCutter(None)
    cut = (cutter.advance(n, n / 10, np.array([[30 * n, 0, 30 * n + 40, 100]]), [n // 3])[0] for n in range(9))
    tracklets = list(dict.fromkeys(tracklet for own in cut for tracklet in own))
    for tracklet in tracklets:
        tracklet.visible_seconds = 0.2
    assert clusters.is_scrap(tracklets, 0.5) and not clusters.is_scrap(tracklets, 0.3)


def test_a_fixed_thing_that_is_boxed_now_and_then_is_furniture_and_a_passer_is_none():
    def group(step):
        cutter = TrackCutter(None)
        frames = (
            ([[step * (n % 50), 0, step * (n % 50) + 40, 100]], [n // 50]) if n % 50 < 12 else ([], [])
            for n in range(200)
        )
        cut = (cutter.advance(n, n / 10, np.reshape(boxes, (-1, 4)), ids)[0] for n, (boxes, ids) in enumerate(frames))
        return list(dict.fromkeys(tracklet for own in cut for tracklet in own))

    assert is_furniture(group(0)) and not is_furniture(group(10))


# With trained weights, on real clips.


def clip_rows(data, clip, name):
    rows = np.loadtxt(data / "clips" / clip / f"{name}.txt", delimiter=",")
    return rows[rows[:, 6] != 0]


def linked_idf1(data, model, clip, name):
    rows = clip_rows(data, clip, name)
    rows[:, 1] = reidrt.link(model, data / "clips" / clip / "video.mp4", rows).ids
    return idf1(rows, clip_rows(data, clip, "gt"))


@pytest.mark.parametrize("clip", ["tud-campus", "kitti-17", pytest.param("eth-sunnyday", marks=pytest.mark.slow)])
def test_real_labels_given_as_tracks_are_kept(data, clip):
    assert linked_idf1(data, data / "checkpoints/osnet_x0_25_msmt17.pt", clip, "gt") >= 97


@pytest.mark.parametrize(("clip", "least"), [("tud-campus", 70), ("kitti-17", 73)])
def test_a_real_trackers_ids_get_better(data, zoo_mirror, clip, least):
    alone = idf1(clip_rows(data, clip, "bytetrack"), clip_rows(data, clip, "gt"))
    assert linked_idf1(data, "omz_0288", clip, "bytetrack") >= least > alone + 2


@pytest.mark.slow
def test_a_resolved_linker_comes_near_link_where_people_keep_coming_nearer(data, zoo_mirror):
    rows = clip_rows(data, "terrace-1", "bytetrack")
    video = Video(data / "clips/terrace-1/video.mp4")
    linker = reidrt.Linker(reidrt.ReIDModel("omz_0288"), box_format="ltwh")
    for position, _ in enumerate(video.times()):
        here = rows[:, 0] == position + 1
        rows[here, 1] = linker.update(video.frame(position), rows[here, 2:6], rows[here, 1])
    rows[:, 1] = linker.resolve(rows[:, 1])
    assert idf1(rows, clip_rows(data, "terrace-1", "gt")) >= 80  # `link` gives 83.


def change(monkeypatch, **changes):
    monkeypatch.setattr(clusters, "Appearance", partial(Appearance, parameters=FITTED._replace(**changes)))


def test_a_weak_model_overrules_a_perfect_tracker_unless_that_is_trusted(data, monkeypatch):
    change(monkeypatch, trust_weight=0)
    assert linked_idf1(data, data / "checkpoints/osnet_x0_25_msmt17.pt", "kitti-17", "gt") < 97


def test_nine_who_pass_alone_for_a_moment_stay_apart_under_a_weak_model(data):
    labels, runs, start = clip_rows(data, "kitti-17", "gt"), {}, 1
    while start < labels[:, 0].max():
        window = labels[(labels[:, 0] >= start) & (labels[:, 0] < start + 4) & ~np.isin(labels[:, 1], list(runs))]
        whole = [run for person in np.unique(window[:, 1]) if len(run := window[window[:, 1] == person]) == 4]
        if whole:
            tallest = max(whole, key=lambda run: np.median(run[:, 5]))
            runs[tallest[0, 1]] = tallest
        start += 6 if whole else 1
    osnet, video = data / "checkpoints/osnet_x0_25_msmt17.pt", data / "clips/kitti-17/video.mp4"
    assert len(runs) == 9 and len(set(reidrt.link(osnet, video, np.vstack(list(runs.values()))).ids)) >= 8


@pytest.mark.slow
def test_a_weak_model_does_tiny_people_no_harm_unless_it_takes_them_for_large(data, tmp_path, monkeypatch):
    video = Video(data / "clips/eth-sunnyday/video.mp4")
    frames = [cv2.resize(video.frame(n), (192, 144), interpolation=cv2.INTER_AREA) for n, _ in enumerate(video.times())]
    small = media.encoded(tmp_path / "small.mp4", frames, milliseconds=np.arange(len(frames)) * 1000 / 14, crf="8")
    rows, truth = (clip_rows(data, "eth-sunnyday", n)[:, :6] * [1, 1, *[0.3] * 4] for n in ("bytetrack", "gt"))

    def linked():
        ids = reidrt.link(data / "checkpoints/osnet_x0_25_msmt17.pt", small, rows).ids
        return idf1(np.c_[rows[:, 0], ids, rows[:, 2:]], truth)

    score = linked()
    change(monkeypatch, large_height=1, blurred_height=0, overruling_height=0)
    assert score >= idf1(rows, truth)
    assert linked() < idf1(rows, truth) - 2


@pytest.mark.slow
def test_terraces_two_cameras_give_nine_people_and_need_each_rule(data, zoo_mirror, monkeypatch):
    recordings = {}
    read = linking.read_recording
    monkeypatch.setattr(
        linking,
        "read_recording",
        lambda *given: recordings.get(given[1]) or recordings.setdefault(given[1], read(*given)),
    )
    tracks = {camera: clip_rows(data, f"terrace-{camera}", "bytetrack") for camera in (0, 1)}
    footage = {camera: (data / f"clips/terrace-{camera}/video.mp4", rows) for camera, rows in tracks.items()}
    truth = np.vstack([clip_rows(data, f"terrace-{n}", "gt")[:, :6] + np.eye(6)[0] * 5000 * n for n in tracks])

    def linked(**changes):
        change(monkeypatch, **changes)
        result = reidrt.link("omz_0288", footage, check_fit=False)
        rows = np.vstack([np.c_[own[:, 0] + 5000 * n, result.ids[n], own[:, 2:]] for n, own in tracks.items()])
        return len(result.people), idf1(rows, truth)

    people, score = linked()
    assert 9 <= people <= 12 and score >= 80
    for off in ({"candidates_weight": 1e3}, {"max_released_share": 0}):
        assert linked(**off)[1] < score - 1, off
    monkeypatch.setattr(clustering, "exchange_parts", lambda *_: False)
    assert linked()[1] < score - 1
