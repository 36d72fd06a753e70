"""`link` and `Linker`, scored by TrackEval. docs/linking.md has the method and the results.

pip install scipy && pip install --no-deps trackeval
python -m benchmarks.linking clips DATA MODEL      each tracker's results on each clip, the labels, and two cameras
python -m benchmarks.linking doorway MARKET MODEL  many visitors, made from Market-1501
python -m benchmarks.linking names DATA MODEL      how often one crop names or excludes its person, and another
python -m benchmarks.linking scale                 the core's time and memory on made-up vectors
"""

import functools
import itertools
import resource
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

import reidrt
from benchmarks.doorway import doorway
from reidrt.footage import Video
from reidrt.identity import Clusters, is_scrap, read_known
from reidrt.identity.appearance import Appearance
from reidrt.identity.clustering import cluster_tracklets
from reidrt.identity.recording import open_source, read_recording
from reidrt.identity.tracklets import TrackCutter
from reidrt.images import overlaps

CLIPS = ("pets09", "kitti-17", "tud-campus", "mot17-11", "eth-sunnyday", "terrace-0", "terrace-1")
DOORWAYS = [(20, 1, 3), (50, 2, 2), (100, 1, 3), (130, 3, 3), (60, 3, 5), (130, 2, 6)]  # People, at once, camera.
SCORES = [f"{who} {score}" for who in ("alone", "link") for score in ("IDF1", "HOTA")]
HEADERS = [*SCORES, "Linker IDF1", "resolved IDF1", "resolved HOTA", "true", "link", "Linker", "% embedded"]


def corners(rows):
    return np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])


def score(tracks, truth, ids):
    """Return IDF1 and HOTA. Each argument has an entry per camera, and the cameras count as one long sequence."""
    from trackeval.metrics import HOTA, Identity

    ours = np.unique(np.concatenate(ids), return_inverse=True)[1]
    theirs = np.unique(np.concatenate([rows[:, 1] for rows in truth]), return_inverse=True)[1]
    sequence = {"gt_ids": [], "tracker_ids": [], "similarity_scores": []}
    sequence |= {"num_gt_ids": theirs.max() + 1, "num_gt_dets": len(theirs)}
    sequence |= {"num_tracker_ids": ours.max() + 1, "num_tracker_dets": len(ours)}
    for found, true in zip(tracks, truth, strict=True):
        for frame in np.union1d(found[:, 0], true[:, 0]):
            here = np.flatnonzero(found[:, 0] == frame)
            labelled = np.flatnonzero(true[:, 0] == frame)
            sequence["tracker_ids"].append(ours[here])
            sequence["gt_ids"].append(theirs[labelled])
            sequence["similarity_scores"].append(overlaps(corners(true[labelled]), corners(found[here])))
        ours = ours[len(found) :]
        theirs = theirs[len(true) :]
    idf1 = Identity({"PRINT_CONFIG": False}).eval_sequence(sequence)["IDF1"]
    return 100 * idf1, 100 * HOTA().eval_sequence(sequence)["HOTA"].mean()


def live(model, videos, tracks):
    """Feed the cameras' frames in turn. Return the Linker, and the ids as it gave them."""
    linker = reidrt.Linker(model, box_format="ltwh")
    captures = [cv2.VideoCapture(str(video)) for video in videos]
    ids = [np.zeros(len(rows), int) for rows in tracks]
    for number in range(1, int(max(rows[:, 0].max() for rows in tracks)) + 1):
        for camera, (capture, rows) in enumerate(zip(captures, tracks, strict=True)):
            here = rows[:, 0] == number
            seconds = number / capture.get(cv2.CAP_PROP_FPS)
            ids[camera][here] = linker.update(capture.read()[1], rows[here, 2:6], rows[here, 1], camera, seconds)
    return linker, ids


def measure(model, name, videos, tracks, truth):
    """Print and return one line of the table."""
    result = reidrt.link(model, dict(enumerate(zip(videos, tracks, strict=True))))
    linker, given = live(model, videos, tracks)
    line = [
        *score(tracks, truth, [rows[:, 1] * len(tracks) + camera for camera, rows in enumerate(tracks)]),
        *score(tracks, truth, list(result.ids.values())),
        score(tracks, truth, given)[0],
        *score(tracks, truth, [linker.resolve(ids) for ids in given]),
        len(np.unique(np.concatenate([rows[:, 1] for rows in truth]))),
        len(result.people),
        len(linker.people),
        100 * result.embedded / result.boxes,
    ]
    show(name, line)
    return line


def show(name, cells):
    print(f"| {name} |", " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")
    sys.stdout.flush()


def clip_files(data, clip):
    """Return a clip's video, its labels, and each tracker's rows."""
    folder = Path(data, clip) if clip == "pets09" else Path(data, "clips", clip)
    truth = np.loadtxt(folder / ("people.txt" if clip == "pets09" else "gt.txt"), delimiter=",")
    files = [path for path in (folder / "bytetrack.txt", folder / "strongsort.txt") if path.exists()]
    trackers = {path.stem: np.loadtxt(path, delimiter=",")[:, :6] for path in files}
    return folder / ("vtest.avi" if clip == "pets09" else "video.mp4"), truth[truth[:, 6] != 0, :6], trackers


def clips(data, path):
    model = reidrt.ReIDModel(path)
    show("", HEADERS)
    per_clip = []
    given_labels = []
    for clip in CLIPS:
        video, truth, trackers = clip_files(data, clip)
        lines = [measure(model, f"{clip}, {name}", [video], [rows], [truth]) for name, rows in trackers.items()]
        per_clip.append(np.mean(lines, axis=0))
        given_labels.append(score([truth], [truth], [reidrt.link(model, video, truth).ids])[0])
    show("mean over the clips", np.mean(per_clip, axis=0).tolist())
    videos, truth, trackers = zip(*(clip_files(data, f"terrace-{camera}") for camera in (0, 1)), strict=True)
    measure(model, "terrace, both cameras", videos, [own["bytetrack"] for own in trackers], truth)
    print(f"With the labels as tracks, link's IDF1 is {np.round(given_labels, 1)}, mean {np.mean(given_labels):.1f}")
    folder = Path(data, "clips/one-by-one")
    print(f"one-by-one: {len(reidrt.link(model, folder / 'video.mp4', folder / 'bytetrack.txt').people)} people of 6")


def doorways(market, path):
    model = reidrt.ReIDModel(path)
    show("", HEADERS)
    with tempfile.TemporaryDirectory() as folder:
        for seed, (people, at_once, camera) in enumerate(DOORWAYS):
            tracks, truth = doorway(market, video := Path(folder, "door.avi"), people, at_once, camera, seed)
            measure(model, f"{at_once} at a time, camera {camera}", [video], [tracks], [truth])


@functools.lru_cache(2)
def frames_of(path):
    video = Video(path)
    return [video.frame(position) for position, _ in enumerate(video.times())]


def photo_of(video, labels, person):
    """Return a crop of someone, from the middle of the frames in which they overlap others least."""
    own = labels[labels[:, 1] == person]
    crowding = np.array([overlaps(corners(row[None]), corners(labels[labels[:, 0] == row[0]])).sum() for row in own])
    clearest = own[crowding <= np.median(crowding)]
    row = clearest[len(clearest) // 2]
    left, top, right, bottom = corners(row[None])[0].clip(0).astype(int)
    return frames_of(video)[int(row[0]) - 1][top:bottom, left:right]


def names(data, path):
    """Give one crop of each labelled person, with them in the tracks and with them left out."""
    model = reidrt.ReIDModel(path)
    trials = defaultdict(list)
    for clip in CLIPS:
        video, labels, _ = clip_files(data, clip)
        recording = read_recording(model, None, open_source((video, labels), None), None, lambda _: None)
        person_of = dict(zip(map(recording.tracklets.__getitem__, recording.owners), labels[:, 1], strict=True))
        sources = {"the same camera": (video, labels)}
        if clip.startswith("terrace"):
            sources["another camera"] = clip_files(data, f"terrace-{1 - int(clip[-1])}")[:2]
        everyone = Clusters(model, recording.tracklets, 1)
        for person in np.unique(labels[:, 1]):
            if not any(person_of[group[len(group) // 2]] == person for group in listed(everyone)):
                continue
            others = Clusters(model, [own for own in recording.tracklets if person_of[own] != person], 1)
            for source, footage in sources.items():
                known = read_known(model, {"name": [photo_of(*footage, person)]})
                for state, clusters in ("present", everyone), ("absent", others):
                    groups = listed(clusters)
                    given = zip(groups, clusters.names(groups, known), strict=True)
                    matched = zip(clusters.groups, clusters.all_matches(known), strict=True)
                    named, excluded = (
                        {person_of[group[len(group) // 2]] for group, name in pairs if name and group in groups}
                        for pairs in (given, matched)
                    )
                    outcome = person in named, bool(named - {person}), person in excluded, bool(excluded - {person})
                    trials[source, state].append(outcome)
    show("", ["trials", "% named", "% another named", "% excluded", "% another excluded"])
    for (source, state), outcomes in trials.items():
        show(f"a crop from {source}, {state}", [len(outcomes), *(100 * np.mean(outcomes, axis=0)).tolist()])


def listed(clusters):
    return [group for group in clusters.groups if not is_scrap(group, 1)]


def core_on(name, people, frames):
    """Run the core on (boxes, track ids, people) per frame, at 30 frames per second."""
    random = np.random.default_rng(0)
    looks = random.normal(size=(people, 512)).astype(np.float32)
    noise = random.normal(0, 0.7, (997, 512)).astype(np.float32)
    start = time.perf_counter()
    cutter = TrackCutter(None)
    truth = {}
    for number, (boxes, ids, who) in enumerate(frames):
        for tracklet, visible_seconds, person in zip(
            *cutter.advance(number, number / 30, boxes, ids), who, strict=True
        ):
            truth[tracklet] = person
            if visible_seconds:
                tracklet.add_crop((looks[person] + noise[(number + person) % 997]) / np.float32(27.6), visible_seconds)
    labels = cluster_tracklets(list(truth), Appearance(truth, 512, 1.0), 1.0)
    pairs = len(set(zip(labels.tolist(), truth.values(), strict=True)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    seconds = time.perf_counter() - start
    print(f"{name}: {len(set(labels))} ids, {pairs} (id, person) pairs, {seconds:.1f} s, peak so far {peak:.0f} MB")


def scale():
    def visitors(people):
        for visit, step in itertools.product(range(2 * people), range(60)):
            boxes = np.array([[5 * step, 0, 5 * step + 40, 100]] * (step < 45)).reshape(-1, 4)
            yield boxes, [visit] * len(boxes), [visit % people] * len(boxes)

    def crowd(frames):
        places = np.array([(x, y, x + 40, y + 100) for x in range(0, 1000, 50) for y in range(0, 1100, 110)])
        for number in range(frames):  # The tracker renumbers everyone every 20 s, each at another time.
            yield places, ((number + 3 * np.arange(200)) // 600 * 200 + np.arange(200)).tolist(), range(200)

    for people in (300, 3000):
        core_on(f"{people} people, twice each", people, visitors(people))
    for frames in (900, 9000):
        core_on(f"200 people per frame for {frames} frames", 200, crowd(frames))


if __name__ == "__main__":
    commands = {"clips": clips, "doorway": doorways, "names": names, "scale": scale}
    if sys.argv[1:2] and sys.argv[1] in commands:
        commands[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(__doc__)
